"""Hashes of words and of runs of words, straight from the bytes of an Arrow array.

Case, accents on Latin letters and punctuation do not count. In scripts that are written without
spaces, each character is a word.
"""

import unicodedata
from functools import cache
from typing import Any

import numba
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]

SHINGLE_WORDS, BANDS, BAND_HASHES = 5, 14, 8
"""FineWeb's settings: pairs with 75% of their shingles in common meet with a chance of 77%."""

_SEPARATOR, _SKIPPED, _ALONE = 0, 1, 1 << 31
_UNSPACED = [
    (0x0E00, 0x0EFF),
    (0x1000, 0x109F),
    (0x1780, 0x17FF),
    (0x3040, 0x9FFF),
    (0xF900, 0xFAFF),
]
_STEP = np.uint64(0x9E3779B97F4A7C15)


def word_hashes(texts: pa.Array) -> tuple[Array, Array]:
    """The hash of every word, and where each text's words start and end among them."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, texts.offset * 4)
    hashes, starts = _word_hashes(np.frombuffer(data or b"", np.uint8), bounds, _folding())
    return hashes, starts


def signatures(texts: pa.Array) -> tuple[Array, Array]:
    """Each text's MinHash signature, and whether it has a word to make one from."""
    hashes, starts = word_hashes(texts)
    count = BANDS * BAND_HASHES
    numbers = _mixed_range(2 * count).astype(np.uint32)
    return _minhash(hashes, starts, numbers[:count] | 1, numbers[count:]), np.diff(starts) > 0


def band_hashes(signature: Array) -> Array:
    """One number for each text and band. Texts that share one are near duplicates."""
    bands = signature.reshape(-1, BANDS, BAND_HASHES).astype(np.uint64)
    weights = _mixed_range(BANDS * BAND_HASHES).reshape(BANDS, BAND_HASHES) | np.uint64(1)
    return np.asarray((bands * weights).sum(2).view(np.int64))


@numba.njit(cache=True, inline="always")
def _mix(value: Any) -> Any:
    """The finaliser of SplitMix64."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@numba.njit(cache=True)
def _mixed_range(count: int) -> Array:
    """Fixed random numbers that no library's version can change."""
    return np.array([_mix(np.uint64(n + 1) * _STEP) for n in range(count)])


@numba.njit(cache=True, inline="always")
def run_hash(hashes: Array, start: int, size: int) -> Any:
    value = np.uint64(size)
    for index in range(start, start + size):
        value = value * _STEP + hashes[index]
    return _mix(value)


@cache
def _folding() -> Array:
    """For each character of the basic plane: how it counts, or the letter that it counts as."""
    table = np.zeros(0x10000, np.uint32)
    for code in (*range(0x3400), *range(0xA000, 0xAC00), *range(0xF900, 0x10000)):
        if unicodedata.category(character := chr(code))[0] in "LMN":
            is_latin = code < 0x250 or 0x1E00 <= code < 0x1F00
            plain = unicodedata.normalize("NFKD", character) if is_latin else character
            table[code] = ord(plain.lower()[0])
    for first, end in ((0x3400, 0xA000), (0xAC00, 0xD7A4)):
        table[first:end] = np.arange(first, end)
    for first, last in _UNSPACED:
        table[first : last + 1][table[first : last + 1] > 0] |= _ALONE
    table[0x300:0x370] = table[[0x27, 0xAD, 0x2019]] = _SKIPPED
    return table


@numba.njit(cache=True, inline="always")
def next_point(utf8: Array, at: int) -> tuple[int, int]:
    """The code point at a place in valid UTF-8, and the place after it."""
    point = int(utf8[at])
    if point < 0x80:
        return point, at + 1
    size = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
    point &= 0x7F >> size
    for step in range(1, size):
        point = point << 6 | int(utf8[at + step]) & 0x3F
    return point, at + size


@numba.njit(cache=True)
def _word_hashes(data: Array, bounds: Array, folding: Array) -> tuple[Array, Array]:
    hashes = np.empty((bounds[-1] - bounds[0]) // 2 + len(bounds), np.uint64)
    starts = np.zeros(len(bounds), np.int64)
    count = 0
    for text in range(len(bounds) - 1):
        position, word = int(bounds[text]), np.uint64(0)
        while position < bounds[text + 1]:
            code, position = next_point(data, position)
            letter = np.int64(folding[code]) if code < 0x10000 else code | _ALONE
            if _SKIPPED < letter < _ALONE:
                word = (word + np.uint64(letter)) * _STEP
            elif letter != _SKIPPED:
                if word:
                    hashes[count] = _mix(word)
                    count, word = count + 1, np.uint64(0)
                if letter != _SEPARATOR:
                    hashes[count] = _mix(np.uint64(letter))
                    count += 1
        if word:
            hashes[count] = _mix(word)
            count += 1
        starts[text + 1] = count
    return hashes[:count], starts


@numba.njit(cache=True)
def _minhash(hashes: Array, starts: Array, factors: Array, addends: Array) -> Array:
    result = np.empty((len(starts) - 1, len(factors)), np.uint32)
    for text in range(len(result)):
        size = min(SHINGLE_WORDS, starts[text + 1] - starts[text])
        shingles = np.empty(starts[text + 1] - starts[text] - size + 1, np.uint32)
        for index in range(len(shingles)):
            shingles[index] = run_hash(hashes, starts[text] + index, size) >> np.uint64(32)
        for number in range(len(factors)):
            factor, addend, least = factors[number], addends[number], np.uint32(0xFFFFFFFF)
            for index in range(len(shingles)):
                least = min(least, np.uint32(factor * shingles[index] + addend))
            result[text, number] = least
    return result
