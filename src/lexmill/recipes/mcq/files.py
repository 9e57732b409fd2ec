"""Multiple-choice questions in the layouts of SciQ and of CommonsenseQA, which QASC shares."""

import string
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from lexmill.formats import records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.writing import write_rows
from lexmill.runtime import shards, storage, tables
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

CHOICES = pa.schema(
    dict.fromkeys(["id", "text", "answer", "kind", "sentence"], pa.string())
    | {"choices": pa.list_(pa.string())}
)


@step(version=1)
def read_questions(here: Step, files: Sequence[InputFile]) -> Facts:
    """A `support` is kept as the `sentence`, which no model is shown."""
    return read_table(here, CHOICES, partial(each_member, _questions), [(file,) for file in files])


@step(version=1)
def export(here: Step, rows: Step, name: str) -> Facts:
    wrong = max((len(row["choices"]) for row in tables.read_rows(rows, ["choices"])), default=1) - 1
    names = ["question", "correct_answer", *(f"distractor{n + 1}" for n in range(wrong)), "support"]

    def sciq() -> Iterator[Row]:
        for row in tables.read_rows(rows):
            others = [own for own in row["choices"] if own != row["answer"]]
            yield dict(
                zip(names, [row["text"], row["answer"], *others, row["sentence"]], strict=True)
            )

    storage.write_json(here.path(f"files/{name}.sciq.json"), [*sciq()])
    write_rows(here.path(f"files/{name}.csv"), pa.schema(dict.fromkeys(names, pa.string())), sciq())
    with storage.write_atomically(here.path(f"files/{name}.csqa.jsonl")) as stream:
        for row in tables.read_rows(rows):
            choices = [
                {"label": a, "text": b}
                for a, b in zip(string.ascii_uppercase, row["choices"], strict=False)
            ]
            own = {
                "answerKey": choices[row["choices"].index(row["answer"])]["label"],
                "id": row["id"],
            }
            stream.write(
                msgspec.json.encode(own | {"question": {"stem": row["text"], "choices": choices}})
                + b"\n"
            )
    return {}


def with_choices(row: Row, wrong: Sequence[str]) -> Row:
    """In an order that follows from the question alone."""
    choices = sorted([row["answer"], *wrong])
    order = np.random.default_rng(shards.stable_hash(row["text"])).permutation(len(choices))
    return row | {"choices": [choices[n] for n in order]}


def _questions(member: Member) -> Iterator[Row]:
    for record in records.sound_records(member, ["question"]):
        row: Row = {
            "id": str(record.get("id") or f"{member.name}:{record.line}"),
            "sentence": str(record.get("support") or ""),
        }
        if not isinstance(asked := record.get("question"), dict):
            wrong = [
                record.text(key)
                for key in record.fields
                if key.startswith("distractor") and record.get(key) is not None
            ]
            row = with_choices(
                row
                | {
                    "text": record.text("question"),
                    "answer": record.text("correct_answer", "answer"),
                },
                wrong,
            )
        else:
            try:
                choices = {own["label"]: str(own["text"]) for own in asked["choices"]}
                row |= {
                    "text": str(asked["stem"]),
                    "answer": choices[record.text("answerkey")],
                    "choices": [*choices.values()],
                }
            except (LookupError, TypeError):
                raise record.error(
                    "expected a stem, choices with labels, and an answerKey among those."
                ) from None
        if not 1 < len(row["choices"]) <= len(string.ascii_lowercase):
            raise record.error(
                "a question needs 2 to 26 choices: an answer, and distractor1 and so on."
            )
        yield row
