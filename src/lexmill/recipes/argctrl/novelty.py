"""Tells a copy of a training sentence from a new one, without keeping the sentences."""

import io
from collections.abc import Iterable, Iterator

import numpy as np

from lexmill.curate.words import words
from lexmill.runtime import storage
from lexmill.runtime.shards import stable_hash
from lexmill.tasks.base import Array

RUN_WORDS = 6
# In a shorter sentence, one changed word can spoil more than half of the runs.
SHORT_WORDS = 3 * RUN_WORDS


class TrainingText:
    """The sorted hashes of the sentences' runs of words, and of the short ones' variants."""

    def __init__(self, hashes: Array) -> None:
        self._hashes = hashes

    @classmethod
    def of(cls, sentences: Iterable[str]) -> "TrainingText":
        parts = (part for one in map(words, sentences) for part in (*_runs(one), *_variants(one)))
        return cls(np.unique(_hashes(parts)))

    @classmethod
    def load(cls, uri: str) -> "TrainingText":
        return cls(np.load(io.BytesIO(storage.read_bytes(uri)), allow_pickle=False))

    def save(self, uri: str) -> None:
        with storage.write_atomically(uri) as stream:
            np.save(stream, self._hashes)

    def holds(self, sentence: str) -> bool:
        """Whether half of its runs are known, or it is one word away from a known sentence."""
        parts = words(sentence)
        return bool(self._known(_runs(parts)).mean() >= 0.5 or self._known(_variants(parts)).any())

    def _known(self, texts: Iterable[str]) -> Array:
        wanted = _hashes(texts)
        places = np.searchsorted(self._hashes, wanted) % len(self._hashes)
        return np.asarray(self._hashes[places] == wanted)


def _hashes(texts: Iterable[str]) -> Array:
    return np.fromiter(map(stable_hash, texts), np.int64)


def _runs(parts: list[str]) -> Iterator[str]:
    for start in range(max(len(parts) - RUN_WORDS + 1, 1)):
        yield " ".join(parts[start : start + RUN_WORDS])


def _variants(parts: list[str]) -> Iterator[str]:
    """The sentence, whole and less each word. Two that differ in one word share a variant."""
    for gap in range(len(parts) + 1) if len(parts) <= SHORT_WORDS else ():
        yield "+".join(parts[:gap] + parts[gap + 1 :])
