"""Finds training text that overlaps a test set.

A text overlaps if it shares 13 words in a row with a test item, holds all of an item of 8 to 12
words, or equals a shorter one. Words count as in `hashing`.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np
import pyarrow as pa

from lexmill.curate.hashing import Array, run_hash, word_hashes
from lexmill.formats.archives import open_members
from lexmill.formats.records import bounded_lines, holds_records, sound_records
from lexmill.runtime import reading, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile

SHORTEST_RUN, LONGEST_RUN = 8, 13
_FIELD_WORDS = 3
_HEADERS = ("text", "sentence", "sentence1", "question", "premise", "context", "prompt", "src")


@dataclass(frozen=True)
class TestSets:
    """The sorted hashes of the items' runs of words, and the lengths of those runs."""

    runs: Array
    sizes: Array

    @classmethod
    def read(cls, files: Sequence[InputFile]) -> "TestSets":
        return cls.of(item for file in files for item in _some_items(file))

    @classmethod
    def of(cls, texts: Iterable[str]) -> "TestSets":
        """There must be one at least."""
        runs: list[Array] = []
        sizes = set()
        for items in tables.batched(texts, 10_000):
            hashes, starts = word_hashes(pa.array(items, pa.string()))
            runs.append(_item_runs(hashes, starts))
            sizes |= set(np.minimum(np.diff(starts), LONGEST_RUN).tolist())
        long_enough = sorted(size for size in sizes if size >= SHORTEST_RUN)
        return cls(np.unique(np.concatenate(runs)), np.array(long_enough, np.int64))

    def overlap(self, texts: pa.Array) -> Array:
        return np.asarray(_overlap(*word_hashes(texts), self.runs, self._maybe, self.sizes))

    @cached_property
    def _maybe(self) -> Array:
        """Most runs are told apart by one look at this table, without a search."""
        maybe = np.zeros(1 << 24, bool)
        maybe[self.runs >> np.uint64(40)] = True
        return maybe


def _some_items(file: InputFile) -> Iterator[str]:
    items = _items(file)
    if (first := next(items, None)) is None:
        raise UserError(f"The test set {file} holds no text.")
    yield first
    yield from items


def _items(file: InputFile) -> Iterator[str]:
    """The lines, or tab-separated sides, of a text file.

    Of a table, each field that is more than a label or an id."""
    with open_members(file) as members:
        for member in members:
            if member.suffix in ("tmx", "xml", "sgm"):
                raise UserError(
                    f"The test set {member.place} is XML. Give its text, or a table from "
                    "`lexmill ingest opus`."
                )
            if not holds_records(member):
                with reading.as_text(member.stream, member.place) as text:
                    lines = bounded_lines(text, member.place)
                    yield from filter(
                        str.strip, (cell for line in lines for cell in line.split("\t"))
                    )
                continue
            for record in sound_records(member, _HEADERS, numbered=1):
                for name, value in record.fields.items():
                    is_text = name in (*_HEADERS, "tgt", "translation")
                    yield from (s for s in _strings(value) if is_text or _is_sentence(s))


def _is_sentence(text: str) -> bool:
    return len(text.split()) >= _FIELD_WORDS or (len(text) >= _FIELD_WORDS and not text.isascii())


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


@numba.njit(cache=True)
def _item_runs(hashes: Array, starts: Array) -> Array:
    runs, count = np.empty(len(hashes), np.uint64), 0
    for item in range(len(starts) - 1):
        size = min(starts[item + 1] - starts[item], LONGEST_RUN)
        for start in range(starts[item], starts[item + 1] - size + 1 if size else 0):
            runs[count] = run_hash(hashes, start, size)
            count += 1
    return runs[:count]


@numba.njit(cache=True)
def _overlap(hashes: Array, starts: Array, runs: Array, maybe: Array, sizes: Array) -> Array:
    found = np.zeros(len(starts) - 1, np.bool_)
    for text in range(len(found)):
        words = starts[text + 1] - starts[text]
        for size in np.array([words]) if 0 < words < SHORTEST_RUN else sizes:
            for start in range(starts[text], starts[text + 1] - size + 1):
                run = run_hash(hashes, start, size)
                if maybe[run >> np.uint64(40)]:
                    found[text] |= runs[np.searchsorted(runs, run) % len(runs)] == run
    return found
