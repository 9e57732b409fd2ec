"""Exact and near duplicates across all shards, found with two shuffles.

Each row has keys: one for its exact text, and with MinHash one for each band. A row is dropped if
an earlier row shares a key with it. "Earlier" is the order of the input, so the survivor does not
depend on the workers, and no step needs more than one bucket of keys in memory.
"""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.curate import hashing
from lexmill.runtime import shards, tables
from lexmill.runtime.steps import Facts, Step
from lexmill.runtime.tables import Aside, Output

BUCKET_KEYS = 4_000_000
# `check` extends an exact key to 128 bits, so that no two texts of a crawl collide. Bands have 0.
KEYS = pa.schema({"key": pa.int64(), "check": pa.int64(), "row": pa.int32()})
COPIES = pa.schema({"shard": pa.int32(), "row": pa.int32(), "exact": pa.bool_()})


def keys_of(rows: pa.Table, first_row: int, *, near: bool) -> Aside:
    """The keys of a shard's rows, which start at `first_row` in it."""
    texts = _whole_text(rows)
    digests = (
        hashlib.blake2b(t, digest_size=16).digest() for t in texts.cast(pa.binary()).to_pylist()
    )
    exact = np.frombuffer(b"".join(digests), np.int64).reshape(-1, 2)
    numbers = np.arange(first_row, first_row + len(rows), dtype=np.int32)
    columns = [[exact[:, 0]], [exact[:, 1] | 1], [numbers]]
    if near:
        signature, has_words = hashing.signatures(texts)
        bands = hashing.band_hashes(signature[has_words]).ravel()
        parts = (bands, np.zeros_like(bands), numbers[has_words].repeat(hashing.BANDS))
        for column, part in zip(columns, parts, strict=True):
            column.append(part)
    return Aside("keys", pa.table(list(map(np.concatenate, columns)), schema=KEYS))


def with_signatures(rows: pa.Table) -> pa.Table:
    signature, _ = hashing.signatures(_whole_text(rows))
    column = pa.FixedSizeListArray.from_arrays(signature.ravel(), signature.shape[1])
    return rows.append_column("signature", column)


def find_copies(here: Step, table: Step, *, near: bool, large: bool) -> Facts:
    """The places of the rows that repeat an earlier one."""
    sizes = table.facts()["shards"]
    count = math.ceil(sum(sizes.values()) * (1 + near * hashing.BANDS) / BUCKET_KEYS)
    sources = [(n, table.path(f"_keys/{name}")) for n, name in enumerate(sizes) if sizes[name]]

    def split(source: tuple[int, str]) -> tuple[pa.Table, Any]:
        keys = tables.read_shard(source[1])
        shard = pa.repeat(pa.scalar(source[0], pa.int32()), len(keys))
        return keys.append_column("shard", shard), keys["key"].to_numpy() % count

    return shards.map_shuffled(
        here, COPIES, sources, split, _copies, shards=count, large=large, few_rows=count == 1
    )


def drop_copies(
    here: Step,
    schema: pa.Schema,
    table: Step,
    copies: Step,
    finish: Callable[[pa.Table], Iterable[Output]],
    *,
    large: bool,
) -> Facts:
    """Writes `table` again without its copies. The counts take in what it had rejected before."""
    uris = [table.path(name) for name in table.facts()["shards"]]

    def split(uri: str) -> tuple[pa.Table, Any]:
        places = tables.read_shard(uri)
        return places, places["shard"].to_numpy()

    def write(number: int, places: pa.Table | None) -> Iterator[Output]:
        yield from tables.rejections(tables.shard_facts(uris[number]))
        found, first = places or COPIES.empty_table(), 0
        with tables.open_shard(uris[number]) as shard:
            is_exact, is_copy = np.zeros((2, shard.metadata.num_rows), bool)
            is_exact[found.filter(found["exact"])["row"].to_numpy()] = True
            is_copy[found["row"].to_numpy()] = True
            for rows in map(shard.read_row_group, range(shard.num_row_groups)):
                own, first = slice(first, first + len(rows)), first + len(rows)
                reasons = {"exact duplicate": is_exact[own], "near duplicate": is_copy[own]}
                yield from finish((yield from tables.sift(rows, reasons)))

    sources, few = tables.shard_uris(copies), len(copies.facts()["shards"]) == 1
    return shards.map_shuffled(
        here, schema, sources, split, write, shards=len(uris), large=large, few_rows=few
    )


def _whole_text(rows: pa.Table) -> pa.Array:
    if "text" in rows.column_names:
        return rows["text"].combine_chunks()
    return pc.binary_join_element_wise(rows["src"], rows["tgt"], "\n\t").combine_chunks()


def _copies(_: int, keys: pa.Table | None) -> Iterator[pa.Table]:
    if not keys:
        return
    # Most keys are one of a kind, and finding that out is far cheaper than the full sort.
    values = np.sort(keys["key"].to_numpy())
    keys = keys.filter(pc.is_in(keys["key"], pa.array(values[1:][values[1:] == values[:-1]])))
    keys = keys.sort_by([(name, "ascending") for name in ("key", "check", "shard", "row")])
    key, check = keys["key"].to_numpy(), keys["check"].to_numpy()
    later = keys.slice(1).filter((key[1:] == key[:-1]) & (check[1:] == check[:-1]))
    places = later.append_column("exact", pc.not_equal(later["check"], 0))
    yield places.group_by(COPIES.names, use_threads=False).aggregate([])
