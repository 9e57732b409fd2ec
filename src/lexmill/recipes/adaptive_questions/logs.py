"""Learners and their responses in time order: from SLAM's files, from tables, or simulated."""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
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
_CORRECT, _TIME = ("correct", "is_correct"), ("timestamp", "time", "date")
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
    read = list(responses_in(files))
    answered = [
        own
        for own in read
        if isinstance(own, Response) and own.is_right is not None and own.question
    ]
    if not answered:
        raise UserError(f"{files[0]} has no question with an answer.")
    rows = (
        {"id": name, "questions": [r.question for r in own], "answers": [r.is_right for r in own]}
        for name, own in by_learner(answered).items()
    )
    others = [own for own in read if isinstance(own, Rejected)]
    left = len(read) - len(others) - len(answered)
    facts = tables.write_table(
        here, SCHEMA, [*rows, *others, *[Rejected("no answer", count=left)] * bool(left)]
    )
    return facts | {
        "has_text": any(" " in own.question for own in answered),
        "responses": len(answered),
    }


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
    counts, random = Counter(word for own in words for word in own), np.random.default_rng(seed)
    hardness = np.array([sum(counts[word] ** -0.25 for word in own) for own in words])
    hardness = 1.8 * (hardness - hardness.mean()) / (hardness.std() or 1)

    def learner(number: int) -> Row:
        ability, met, answers = random.normal(0, 0.7), set[str](), []
        for n in (asked := random.integers(len(texts), size=responses)):
            practice = 0.5 * len(met.intersection(words[n])) / len(words[n])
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
        question = record.get(next((key for key in _QUESTION if key in record.fields), ""))
        own = (
            as_question("" if question is None else str(question)),
            _ANSWERS.get(answer),
            _time(record),
        )
        yield Response(
            f"{member.name}:{record.line}",
            record.text(*_LEARNER),
            *own,
            cells.as_text(record.get("target")),
        )


def _time(record: records.Record) -> float:
    """A row without a time comes after those that have one."""
    if (given := record.get(*_TIME)) is None:
        return math.inf
    try:
        moment = (
            datetime.fromisoformat(str(given).strip())
            if re.match(r"\s*\d{4}-", str(given))
            else None
        )
    except ValueError:
        moment = None
    if moment:
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    try:
        return record.number(*_TIME)
    except UserError:
        raise record.error(
            f"{given!r} is neither a number nor a date such as 2024-03-01 14:30, so its order is "
            "unclear."
        ) from None


def _keys(member: Member) -> Iterator[tuple[str, str]]:
    for _, line in records.filled_lines(member) if member.suffix == "key" else ():
        yield line.split()[0], line.split()[-1]


def _slam(member: Member, keys: dict[str, str]) -> Iterator[Response | Rejected]:
    """A label of 1 is a mistake, and one mistake makes the answer wrong."""
    lines = enumerate(records.filled_lines(member))
    for _, block in itertools.groupby(lines, lambda own: own[1][0] - own[0]):
        numbers, texts = zip(*(line for _, line in block), strict=True)
        prompt = next((own.partition(":")[2] for own in texts if own.startswith("# prompt:")), "")
        about = dict(
            re.findall(r"(\w+):(\S+)", "".join(own for own in texts if own.startswith("# user:")))
        )
        labels = [
            own[6] if len(own) > 6 else keys.get(own[0])
            for own in map(str.split, texts)
            if own[0] != "#"
        ]
        if not (
            labels
            and about.keys() >= {"user", "format"}
            and re.fullmatch(r"\d+(\.\d+)?", about.get("days", ""))
        ):
            raise UserError(
                f"{member.place}, line {numbers[0]}: expected `# user:` with days and format, and "
                "then tokens."
            )
        if about["format"] != "reverse_translate":
            yield Rejected("another format than reverse_translate")
        elif not prompt.strip():
            raise UserError(
                f"{member.place}, line {numbers[0]} has no prompt. Take SLAM's files of 2019."
            )
        elif not set(labels) <= {"0", "1"}:
            raise UserError(
                f"{member.place}, line {numbers[0]} has no labels. Name its .key file beside it."
            )
        else:
            yield Response(
                f"{member.name}:{numbers[0]}",
                about["user"],
                as_question(prompt),
                "1" not in labels,
                float(about["days"]),
            )
