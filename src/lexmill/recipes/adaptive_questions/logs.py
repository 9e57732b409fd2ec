"""Learners and their responses in time order: from SLAM's files, from tables, or simulated."""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from lexmill.formats import cells, examples, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.columns import Columns, Layout
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Rejected, Row
from lexmill.tasks.plain import plain_words

SCHEMA = pa.schema(
    {"id": pa.string(), "questions": pa.list_(pa.string()), "answers": pa.list_(pa.bool_())}
)
"""A row for each learner."""
_LEARNER = ("learner", "learner_id", "user_id", "user", "student_id", "student")
_QUESTION = ("question", "prompt", "text", "item_id", "item", "question_id", "problem_id")
_CORRECT = ("correct", "is_correct")
_TIME = ("timestamp", "date", "time")
_ANSWERS = dict.fromkeys(["1", "1.0", "1,0", "true", "yes", "y", "right", "correct"], True)
_ANSWERS |= dict.fromkeys(["0", "0.0", "0,0", "false", "no", "n", "wrong", "incorrect"], False)


@dataclass(frozen=True)
class Response:
    id: str
    learner: str
    question: str
    is_right: bool | None
    time: float = 0
    target: str = ""
    """In place of a question: the chance that one is wanted for."""


@step(version=1)
def read_logs(here: Step, files: Sequence[InputFile]) -> Facts:
    answered, rejected = [], []
    for own in responses_in(files):
        if isinstance(own, Rejected):
            rejected.append(own)
        elif own.is_right is None or not own.question:
            rejected.append(Rejected("no answer" if own.question else "no question", own.id))
        else:
            answered.append(own)
    if not answered:
        raise UserError(f"{files[0]} has no question with a 1 or a 0 in a column `correct`.")
    rows = (
        {"id": name, "questions": [r.question for r in own], "answers": [r.is_right for r in own]}
        for name, own in by_learner(answered).items()
    )
    facts = tables.write_table(here, SCHEMA, [*rows, *rejected])
    has_text = any(" " in own.question for own in answered)
    return facts | {"has_text": has_text, "responses": len(answered)}


@step(version=1)
def simulate(
    here: Step, files: Sequence[InputFile], learners: int, responses: int, seed: int
) -> Facts:
    """P(right) = sigmoid(ability + practice - difficulty). Rare words make a question hard."""
    layout = Layout("masked_lm", False, Columns(), (Columns("question"),))
    read = each_member(lambda member: examples.member_rows(layout, member), files)
    texts = sorted({as_question(row["text"] or "") for row in read if isinstance(row, dict)} - {""})
    if len(texts) < 2:
        raise UserError(f"{files[0]} has no two questions.")
    words = [plain_words(own) for own in texts]
    counts = Counter(word for own in words for word in own)
    random = np.random.default_rng(seed)
    hardness = np.array([sum(counts[word] ** -0.25 for word in own) for own in words])
    hardness = 1.8 * (hardness - hardness.mean()) / (hardness.std() or 1)

    def learner(number: int) -> Row:
        ability, met, answers = random.normal(0, 0.7), set[str](), []
        for n in (asked := random.integers(len(texts), size=responses)):
            practice = 0.5 * len(met.intersection(words[n])) / max(len(words[n]), 1)
            answers.append(bool(random.logistic() < ability + practice - hardness[n]))
            met.update(words[n])
        return {
            "id": f"simulated-{number:06d}",
            "questions": [texts[n] for n in asked],
            "answers": answers,
        }

    facts = tables.write_table(here, SCHEMA, map(learner, range(learners)))
    return facts | {"has_text": True, "responses": learners * responses}


@step(version=1)
def take_learners(here: Step, rows: Step, every: int, is_taken: bool) -> Facts:
    """Every so-manyth by id, or the others."""
    names = sorted(
        (row["id"] for row in tables.read_rows(rows, ["id"])), key=lambda own: (len(own), own)
    )
    wanted = {name for n, name in enumerate(names, 1) if (n % every == 0) == is_taken}
    return shards.map_table(
        here, SCHEMA, rows, lambda own: (row for row in own if row["id"] in wanted)
    )


def as_question(text: str) -> str:
    """Markers in it would be read as the history's own."""
    return re.sub(r"<(?=/?\w+>)", "< ", " ".join(text.lower().split()))


def by_learner(responses: Sequence[Response]) -> dict[str, list[Response]]:
    """Of equal times, the earlier row comes first."""
    found = defaultdict(list)
    for own in sorted(responses, key=lambda own: own.time):
        found[own.learner].append(own)
    return found


def responses_in(files: Sequence[InputFile]) -> Iterator[Response | Rejected]:
    keys = dict(each_member(_keys, files))

    def of_member(member: Member) -> Iterator[Response | Rejected]:
        if member.suffix == "key":
            return iter(())
        return _slam(member, keys) if re.match("# (prompt|user):", member.start) else _table(member)

    return each_member(of_member, files)


def _table(member: Member) -> Iterator[Response]:
    for record in records.sound_records(member, _LEARNER):
        if {*_QUESTION, "target"}.isdisjoint(records.keys_of(record)):
            raise record.error("a log needs the columns learner, question and correct.")
        answer = cells.as_text(record.get(*_CORRECT)).lower()
        if answer and answer not in _ANSWERS:
            raise record.error(f"{answer!r} is neither right nor wrong. Write 1 or 0.")
        # Not `as_text`, for which a question such as `N/A` would be missing.
        question = record.get(next((key for key in _QUESTION if key in record.fields), ""))
        yield Response(
            id=f"{member.name}:{record.line}",
            learner=record.text(*_LEARNER),
            question=as_question("" if question is None else str(question)),
            is_right=_ANSWERS.get(answer),
            time=_time(record),
            target=cells.as_text(record.get("target")),
        )


def _time(record: records.Record) -> float:
    """A row without a time comes after those that have one."""
    if not (given := cells.as_text(record.get(*_TIME))):
        return math.inf
    given = re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", given)
    clock = cells.as_text(record.get("time"))
    if re.fullmatch(r"\d{4}-\d\d-\d\d", given) and re.match(r"\d\d?:", clock):
        given = f"{given} {clock}"
    with suppress(ValueError, UserError):
        if not re.match(r"\d{4}-", given):
            return record.number(*_TIME)
        moment = datetime.fromisoformat(re.sub(r" (?=\d:)", " 0", given))  # as in 9:05
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise record.error(
        f"{given!r} is neither a number nor a date such as 2024-03-01 14:30, so its order is "
        "unclear."
    )


def _keys(member: Member) -> Iterator[tuple[str, str]]:
    for _, line in records.filled_lines(member) if member.suffix == "key" else ():
        yield line.split()[0], line.split()[-1]


def _slam(member: Member, keys: dict[str, str]) -> Iterator[Response | Rejected]:
    lines = enumerate(records.filled_lines(member))
    # Within a block, a line's number and its place among the filled lines rise together.
    for _, block in itertools.groupby(lines, lambda own: own[1][0] - own[0]):
        numbers, texts = zip(*(line for _, line in block), strict=True)
        yield _exercise(member, numbers[0], texts, keys)


def _exercise(
    member: Member, number: int, lines: Sequence[str], keys: dict[str, str]
) -> Response | Rejected:
    """A label of 1 is a mistake, and one mistake makes the answer wrong."""
    place = f"{member.place}, line {number}"
    prompt = next((own.partition(":")[2] for own in lines if own.startswith("# prompt:")), "")
    user = next((own for own in lines if own.startswith("# user:")), "")
    about = dict(re.findall(r"(\w+):(\S+)", user))
    tokens = [own.split() for own in lines if not own.startswith("#")]
    labels = {own[6] if len(own) > 6 else keys.get(own[0]) for own in tokens}
    has_days = re.fullmatch(r"\d+(\.\d+)?", about.get("days", ""))
    if not (tokens and has_days and about.keys() >= {"user", "format"}):
        raise UserError(f"{place}: expected `# user:` with days and format, and then tokens.")
    if about["format"] != "reverse_translate":
        return Rejected("another format than reverse_translate")
    if not prompt.strip():
        raise UserError(f"{place} has no prompt. Take SLAM's files of 2019.")
    if not labels <= {"0", "1"}:
        raise UserError(f"{place} has no labels. Name its .key file beside it.")
    return Response(
        id=f"{member.name}:{number}",
        learner=about["user"],
        question=as_question(prompt),
        is_right="1" not in labels,
        time=float(about["days"]),
    )
