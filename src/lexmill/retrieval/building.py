"""The steps that make an index from a knowledge base."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from lexmill.retrieval import kb, names, parts, vectors
from lexmill.retrieval.encoder import Encoder, store_encoder
from lexmill.retrieval.listing import Listing
from lexmill.retrieval.parts import Listed
from lexmill.retrieval.settings import Indexing
from lexmill.retrieval.vectors import Array
from lexmill.runtime import shards, storage, tables, workers
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Row

PART_ENTITIES = 2_000_000
_WEIGHTS = "trigrams.npy"
_EMBEDDED = pa.schema([*kb.SCHEMA, ("vector", pa.list_(pa.float16()))])


def plan_index(plan: Plan, name: str, entities: Step, model: Model, settings: Indexing) -> Step:
    """The last step holds an `index.json`, whose paths are relative to the plan's folder."""
    encoder = plan.add("encoder", store_encoder, model, settings.max_length, settings.context)
    weights = plan.add(f"{name}-trigrams", weigh_trigrams, entities)
    attributes = plan.add(f"{name}-attributes", kb.count_attributes, [entities])
    built = plan_parts(plan, name, entities, Model.trained_by(encoder), weights.relative, settings)
    return plan.add(name, write_listing, encoder, weights, attributes, built)


def plan_parts(
    plan: Plan, name: str, entities: Step, encoder: Model, weights: str, settings: Indexing
) -> Step:
    embedded = plan.add(f"{name}-vectors", embed_entities, entities, encoder)
    return plan.add(f"{name}-parts", build_parts, embedded, weights, settings.kind, settings.parts)


def listed_parts(built: Step) -> tuple[Listed, ...]:
    own = built.facts()["parts"]
    return tuple(Listed(f"{built.relative}/{n}", *part) for n, part in enumerate(own))


def listing_of(index: Step) -> tuple[str, Listing]:
    """The root and the listing of an index that `plan_index` made."""
    return _root(index), Listing.read(index.path("files"))


def folders_of(index: Step) -> dict[str, str]:
    """The folders that such an index is made of, and their places in a copy of it."""
    root, listing = listing_of(index)
    return {f"{root}/{folder}": folder for folder in listing.paths()} | {index.path("files"): ""}


def read_weights(folder: str) -> Array:
    return parts.read_array(f"{folder}/{_WEIGHTS}")


@step(version=1)
def weigh_trigrams(here: Step, entities: Step) -> Facts:
    with storage.writing_folder(here.folder) as local:
        np.save(local / _WEIGHTS, names.rarities(kb.sample(entities, ["attributes", "aliases"])))
    return {}


@step(version=1)
def embed_entities(here: Step, entities: Step, model: Model) -> Facts:
    embed = partial(_embed, Encoder(model))
    return shards.map_table(here, _EMBEDDED, entities, embed, uses_model=True)


@step(version=1)
def build_parts(here: Step, embedded: Step, weights: str, kind: str, count: int) -> Facts:
    rows = tables.count_rows(embedded)
    count = min(count or math.ceil(rows / PART_ENTITIES), rows)
    cuts = list(itertools.pairwise(rows * n // count for n in range(count + 1)))
    kinds = [vectors.kind_for(end - start, kind) for start, end in cuts]
    jobs = [
        (here.path(str(n)), *cut, kinds[n])
        for n, cut in enumerate(cuts)
        if not storage.exists(here.path(f"{n}/_done"))
    ]
    work = partial(_build_part, embedded, f"{_root(here)}/{weights}")
    for _ in workers.each(work, jobs, large=rows > shards.RAY_ROWS, uses_model=True):
        pass
    return {"parts": [[end - start, own] for (start, end), own in zip(cuts, kinds, strict=True)]}


@step(version=1)
def write_listing(here: Step, encoder: Step, weights: Step, attributes: Step, built: Step) -> Facts:
    commonest = tuple(attributes.facts()["attributes"])
    own = listed_parts(built)
    listing = Listing(encoder.relative, weights.relative, commonest, own, here.digest)
    listing.write(here.path("files"))
    return {}


def _root(planned: Step) -> str:
    return planned.folder.removesuffix(f"/{planned.relative}")


def _embed(encoder: Encoder, entities: Iterator[Row]) -> Iterator[Row]:
    for chunk in tables.batched(entities, 2048):
        found = encoder.entities([entity["attributes"] for entity in chunk]).astype(np.float16)
        yield from (entity | {"vector": own} for entity, own in zip(chunk, found, strict=True))


def _build_part(embedded: Step, weights: str, job: tuple[str, int, int, vectors.Kind]) -> int:
    folder, start, end, kind = job
    with storage.writing_folder(folder) as local:
        pieces = _slices(embedded, start, end)
        parts.write_part(local, pieces, end - start, kind, read_weights(weights))
    storage.write_text(f"{folder}/_done", "")
    return 1


def _slices(table: Step, start: int, end: int) -> Iterator[pa.Table]:
    at = 0
    for name, rows in table.facts()["shards"].items():
        first, last = max(start - at, 0), min(end - at, rows)
        if first < last:
            yield tables.read_shard(table.path(name)).slice(first, last - first)
        at += rows
