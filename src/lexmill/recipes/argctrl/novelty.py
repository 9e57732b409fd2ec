"""Tells a copy of a training sentence from a new one, without keeping the sentences."""

import io
import zlib
from collections.abc import Iterable, Iterator

import numpy as np

from lexmill.curate.words import words
from lexmill.runtime import storage
from lexmill.tasks.base import Array

RUN_WORDS = 6


class TrainingText:
    """The sorted hashes of every run of six words in the training sentences."""

    def __init__(self, hashes: Array) -> None:
        self._hashes = hashes

    @classmethod
    def of(cls, sentences: Iterable[str]) -> "TrainingText":
        hashes = (value for sentence in sentences for value in _runs(sentence))
        return cls(np.unique(np.fromiter(hashes, np.uint32)))

    @classmethod
    def load(cls, uri: str) -> "TrainingText":
        return cls(np.load(io.BytesIO(storage.read_bytes(uri)), allow_pickle=False))

    def save(self, uri: str) -> None:
        with storage.write_atomically(uri) as stream:
            np.save(stream, self._hashes)

    def holds(self, sentence: str) -> bool:
        """Whether half of the sentence's runs are known, which one changed word does not hide."""
        runs = np.fromiter(_runs(sentence), np.uint32)
        places = np.searchsorted(self._hashes, runs) % len(self._hashes)
        return bool((self._hashes[places] == runs).mean() >= 0.5)


def _runs(sentence: str) -> Iterator[int]:
    parts = words(sentence)
    for start in range(max(len(parts) - RUN_WORDS + 1, 1)):
        yield zlib.crc32(" ".join(parts[start : start + RUN_WORDS]).encode())
