"""Translation as steps: a table's texts through a task's model, and their scores."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from lexmill.formats.writing import write_rows
from lexmill.inference.decoding import Decoding
from lexmill.inference.generator import Completion, Generator, Request
from lexmill.metrics.translation import translation_scores
from lexmill.runtime import shards, tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.seq2seq import Seq2Seq

SAMPLES = 12
_PAIRS = pa.schema(dict.fromkeys(["id", "text", "label"], pa.string()))
_WRITTEN = pa.schema(dict.fromkeys(["text", "reference", "output"], pa.string()))


@step(version=1)
def directed(here: Step, pairs: Step, source: str, target: str) -> Facts:
    """Two columns of parallel text as `text` and `label`."""
    return shards.map_table(here, _PAIRS, pairs, partial(_directed, source, target))


@step(version=1)
def translate(here: Step, task: Seq2Seq, beams: int, rows: Step) -> Facts:
    """For a task that encodes more of a row than its text. One that it refuses has no `output`."""
    write = partial(
        _translated, Generator(task), Decoding(task.max_length, repetition_penalty=1, beams=beams)
    )
    return shards.map_table(here, _WRITTEN, rows, write, uses_model=True)


@step(version=1)
def score_translations(
    here: Step, rows: Step, results: Step | None, name: str, language: str, lower: bool
) -> Facts:
    """Without `results`, each text is its own translation. A refused row is an empty one."""
    given = list(tables.read_rows(rows, ["text", "label"]))
    found = (
        [own["output"] or "" for own in tables.read_rows(results)]
        if results
        else [own["text"] for own in given]
    )
    metrics, counts = translation_scores(
        found, [own["label"] for own in given], language, lower=lower
    )
    lines = [[row["text"], row["label"], own] for row, own in zip(given, found, strict=True)]
    written = (dict(zip(_WRITTEN.names, own, strict=True)) for own in lines)
    write_rows(here.path(f"files/{name}.tsv"), _WRITTEN, written)
    return {"metrics": metrics, "counts": counts, "samples": tables.spread(lines, SAMPLES)}


def outputs(generate: Generator, decoding: Decoding, rows: Sequence[Row]) -> list[Completion]:
    examples = generate.task.sources(rows) if rows else []
    return generate(
        [Request(r["text"], example=own) for r, own in zip(rows, examples, strict=True)], decoding
    )


def _translated(generate: Generator, decoding: Decoding, rows: Iterator[Row]) -> Iterator[Row]:
    for chunk in tables.batched(rows, 2048):
        fits = [not generate.task.refusal(row | {"label": ""}) for row in chunk]
        found = iter(outputs(generate, decoding, list(itertools.compress(chunk, fits))))
        yield from ({"output": next(found).text if own else None} for own in fits)


def _directed(source: str, target: str, rows: Iterator[Row]) -> Iterator[Row]:
    for number, row in enumerate(rows, 1):
        yield {"id": row.get("id") or str(number), "text": row[source], "label": row[target]}
