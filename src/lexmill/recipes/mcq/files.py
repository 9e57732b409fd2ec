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
    most = max(len(row["choices"]) for row in tables.read_rows(rows, ["choices"]))
    schema, listed = sciq_schema(most), [*map(as_sciq, tables.read_rows(rows))]
    storage.write_json(here.path(f"files/{name}.sciq.json"), listed)
    write_rows(here.path(f"files/{name}.csv"), schema, listed)
    with storage.write_atomically(here.path(f"files/{name}.csqa.jsonl")) as stream:
        for row in tables.read_rows(rows):
            stream.write(msgspec.json.encode(_as_csqa(row)) + b"\n")
    return {}


def sciq_schema(choices: int) -> pa.Schema:
    names = ["question", "correct_answer", *(f"distractor{n}" for n in range(1, choices))]
    return pa.schema(dict.fromkeys([*names, "support"], pa.string()))


def as_sciq(row: Row) -> Row:
    wrong = (own for own in row["choices"] if own != row["answer"])
    return {
        "question": row["text"],
        "correct_answer": row["answer"],
        **{f"distractor{number}": own for number, own in enumerate(wrong, 1)},
        "support": row["sentence"],
    }


def _as_csqa(row: Row) -> Row:
    labelled = zip(string.ascii_uppercase, row["choices"], strict=False)
    choices = [{"label": label, "text": text} for label, text in labelled]
    return {
        "answerKey": choices[row["choices"].index(row["answer"])]["label"],
        "id": row["id"],
        "question": {"stem": row["text"], "choices": choices},
    }


def with_choices(row: Row, wrong: Sequence[str]) -> Row:
    """In an order that follows from the question alone."""
    choices = sorted([row["answer"], *wrong])
    order = np.random.default_rng(shards.stable_hash(row["text"])).permutation(len(choices))
    return row | {"choices": [choices[n] for n in order]}


def _questions(member: Member) -> Iterator[Row]:
    for record in records.sound_records(member, ["question"]):
        is_nested = isinstance(record.get("question"), dict)
        row = _from_csqa(record) if is_nested else _from_sciq(record)
        if not 1 < len(row["choices"]) <= len(string.ascii_lowercase):
            raise record.error(
                "a question needs 2 to 26 choices: an answer, and distractor1 and so on."
            )
        yield row | {
            "id": str(record.get("id") or f"{member.name}:{record.line}"),
            "sentence": str(record.get("support") or ""),
        }


def _from_sciq(record: records.Record) -> Row:
    row = {"text": record.text("question"), "answer": record.text("correct_answer", "answer")}
    cells = (record.get(key) for key in record.fields if key.startswith("distractor"))
    wrong = [text for own in cells if own is not None and (text := str(own).strip())]
    return with_choices(row, wrong)


def _from_csqa(record: records.Record) -> Row:
    asked = record.get("question")
    try:
        choices = {own["label"]: str(own["text"]) for own in asked["choices"]}
        answer = choices[record.text("answerkey")]
        return {"text": str(asked["stem"]), "answer": answer, "choices": [*choices.values()]}
    except (LookupError, TypeError):
        raise record.error(
            "expected a stem, choices with labels, and an answerKey among those."
        ) from None
