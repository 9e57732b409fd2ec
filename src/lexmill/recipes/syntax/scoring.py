"""A model's predictions for a set, and the scores of predictions, in the paper's files."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from lexmill.formats import records
from lexmill.formats.archives import Member, each_member
from lexmill.inference.decoding import Decoding
from lexmill.inference.generator import Generator, Request
from lexmill.recipes.syntax.metrics import judge
from lexmill.runtime import reading, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.seq2seq import Seq2Seq

ALL = "all"
SAMPLES = 6
# An untrained model never stops, and no measure looks so far past the longest source.
_LONGER = 2


@step(version=1, uses_model=True)
def predict_sets(here: Step, task: Seq2Seq, sets: Mapping[str, Step], limit: int) -> Facts:
    """Of each set the first `limit` rows, or all."""
    write, facts = Generator(task), {}
    for name, table in sets.items():
        rows = list(itertools.islice(tables.read_rows(table), limit or None))
        if long := next((row for row in rows if task.refusal(row)), None):
            raise UserError(f"{long['text'][:60]!r}... is {task.refusal(long)}. Raise max_length.")
        longest = max(map(len, task.encode_prompts([row["text"] for row in rows])))
        decoding = Decoding(max_tokens=_LONGER * longest, repetition_penalty=1)
        found = write([Request(row["text"], language=row["language"]) for row in rows], decoding)
        facts[name] = _score(here, name, rows, [" ".join(one.text.split()) for one in found])
    return {"sets": facts}


@step(version=1)
def score_file(here: Step, table: Step, file: InputFile) -> Facts:
    """An empty line is an empty prediction."""
    rows = list(tables.read_rows(table))
    lines = list(each_member(_predictions, [file]))
    if len(lines) < len(rows) or any(lines[len(rows) :]):
        raise UserError(
            f"{file} has {len(lines):,} lines, and data.test has {len(rows):,}. Each needs its own."
        )
    return {"sets": {"test": _score(here, "test", rows, lines[: len(rows)])}}


def _predictions(member: Member) -> Iterator[str]:
    """Lines, or the column `output` of what `lexmill predict` wrote."""
    if records.holds_records(member):
        for record in records.sound_records(member, ["output"]):
            if "output" not in records.keys_of(record):
                raise record.error("there is no column `output`.")
            yield str(record.get("output") or "")
        return
    with reading.as_text(member.stream, member.place) as text:
        for number, line in enumerate(records.bounded_lines(text, member.place), 1):
            if "\t" in line.strip():
                raise UserError(
                    f"{member.place}, line {number}: expected one sentence, and no tab."
                )
            yield line.strip()


def _score(here: Step, name: str, rows: Sequence[Row], predictions: Sequence[str]) -> Facts:
    """`scores` has each measure's mean over all rows, and over those of each prefix."""
    sums: dict[str, Counter[str]] = {}
    counts, wrong = Counter[str](), []
    for row, predicted in zip(rows, predictions, strict=True):
        verdicts = judge(row["source"], row["label"], predicted)
        for part in (ALL, row["prefix"].rstrip(":")):
            sums.setdefault(part, Counter()).update(verdicts)
            counts[part] += 1
        if not verdicts["exact_match"]:
            wrong.append([row["text"], row["label"], predicted])
    scores = {part: {k: n / counts[part] for k, n in own.items()} for part, own in sums.items()}
    results = [f"{measure} = {value}" for measure, value in scores[ALL].items()]
    for kind, lines in (("preds", predictions), ("results", results)):
        text = "".join(f"{line}\n" for line in lines)
        storage.write_text(here.path(f"files/{name}.eval_{kind}_seq2seq.txt"), text)
    return {"scores": scores, "wrong": tables.spread(wrong, SAMPLES)}
