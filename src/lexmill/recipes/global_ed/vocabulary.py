"""The entities that the model has embeddings for, and the vectors of their descriptions."""

import heapq
import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lexmill.linking.steps import open_index
from lexmill.recipes.global_ed.network import SPECIAL
from lexmill.recipes.global_ed.titles import read_titles
from lexmill.retrieval.index import Index
from lexmill.retrieval.vectors import Array
from lexmill.runtime import storage, tables
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step

FILE = "entity_vocab.jsonl"
_SCHEMA = pa.schema({"title": pa.string(), "described": pa.list_(pa.float16())})


class Known(NamedTuple):
    numbers: dict[str, int]
    learnt: int
    """So many come first, and have rows of their own in the model."""
    described: Array


@step(version=1)
def choose_entities(
    here: Step,
    kb: Step,
    given: InputFile | None,
    size: int,
    described_by: Step | None,
    labelled: Sequence[Step],
) -> Facts:
    """The vocabulary. If there is an index to describe them, the other candidates follow it."""
    counts = _most_named(kb, tables.count_rows(kb) if given else size)
    titles = [*SPECIAL, *(title for title in read_titles(given) or counts if title not in SPECIAL)]
    titles = titles if given else titles[: max(size, len(SPECIAL) + 1)]
    lines = (
        json.dumps({"id": n, "entities": [[title, None]], "count": round(counts.get(title, 0))})
        for n, title in enumerate(titles)
    )
    storage.write_text(here.path(f"files/{FILE}"), "".join(f"{line}\n" for line in lines))
    learnt, described = len(titles), np.zeros((len(titles), 0), np.float16)
    if described_by:
        documents = (row for table in labelled for row in tables.read_rows(table, ["mentions"]))
        others = (id for row in documents for one in row["mentions"] for id in one["candidates"])
        titles = list(dict.fromkeys([*titles, *others]))
        described = describe(open_index(described_by), titles)
        described[: len(SPECIAL)] = 0
    rows = ({"title": t, "described": own} for t, own in zip(titles, described, strict=True))
    return tables.write_table(here, _SCHEMA, rows) | {"learnt": learnt}


def _most_named(kb: Step, most: int) -> dict[str, float]:
    """How often the most named entities are named, by falling count."""
    rows = tables.read_rows(kb, ["id", "aliases"])
    pairs = ((-sum(alias["count"] for alias in row["aliases"]), row["id"]) for row in rows)
    return {id: -n for n, id in heapq.nsmallest(most, pairs)}


def describe(index: Index, titles: Sequence[str]) -> Array:
    """The index's vector for each entity; for one that it lacks, the vector of its title."""
    found = index.entities(titles)
    lacking = [title for title, entity in zip(titles, found, strict=True) if entity is None]
    chunks = tables.batched(([{"name": "title", "value": title}] for title in lacking), 2048)
    made = (vector for chunk in chunks for vector in index.encoder.entities(chunk))
    return np.array([entity.vector if entity else next(made) for entity in found], np.float16)


def numbered(titles: Iterable[str]) -> dict[str, int]:
    """A title such as [MASK] names no entity."""
    return {title: n for n, title in enumerate(titles) if n >= len(SPECIAL)}


def read_vocabulary(folder: str) -> dict[str, int]:
    lines = storage.read_bytes(f"{folder}/{FILE}").splitlines()
    return numbered(json.loads(line)["entities"][0][0] for line in lines)


@lru_cache(maxsize=1)
def read_known(entities: Step) -> Known:
    table = tables.read_shard(*tables.shard_uris(entities))
    flat = table["described"].combine_chunks().flatten().to_numpy()
    described = flat.reshape(len(table), len(flat) // len(table)).copy()
    return Known(numbered(table["title"].to_pylist()), entities.facts()["learnt"], described)
