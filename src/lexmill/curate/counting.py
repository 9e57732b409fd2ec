"""What the quality rules count in a text: tokens, repeated n-grams, sentences, repeated lines.

Tokens are counted by compiled loops. Lines are few, and Python's own string methods suffice.
Tokens and n-grams are taken as equal when their 64-bit hashes are.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from lexmill.curate.counting_tokens import (
    CONTENT,
    LETTER,
    SPACE,
    TERMINAL,
    Cuts,
    Hashes,
    Integers,
    Kinds,
    Points,
    character_kinds,
    kernel,
    token_cuts,
)

_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio


class Tokens:
    def __init__(self, text: str) -> None:
        self._text = text
        points, kinds = np.frombuffer(text.encode("utf-32-le"), np.uint32), character_kinds()
        self._hashes, self._kinds, self._offsets = _scan(points, kinds, token_cuts(points, kinds))
        self.count = len(self._hashes)

    def __iter__(self) -> Iterator[str]:
        unspaced = "".join(self._text.split())
        return (unspaced[start:end] for start, end in pairwise(self._offsets))

    def words(self) -> tuple[int, int]:
        """How many tokens are more than punctuation, and their characters."""
        return _having(self._kinds, self._offsets, CONTENT)

    def with_letters(self) -> int:
        return _having(self._kinds, self._offsets, LETTER)[0]

    def found_in(self, other: "Tokens") -> int:
        """How many of these few tokens the other text has."""
        return _found(self._hashes, other._hashes)

    def sentences(self) -> int:
        return _sentences(self._kinds, self._offsets)

    def top_ngram_characters(self, n: int) -> int:
        """Count times length, with spaces, of the commonest n-gram; of equals, the first."""
        return _top_ngram(self._hashes, self._offsets, n)

    def repeated_ngram_characters(self, n: int) -> int:
        """Characters, without spaces, in n-grams seen before. None is counted twice."""
        return _repeated_ngrams(self._hashes, self._offsets, n)

    def covered_by_repeats(self, n: int) -> int:
        """Characters in any n-gram seen before: a bound on the above, for this and larger n."""
        return _covered(self._hashes, self._offsets, n)


def repeats(parts: Sequence[str]) -> tuple[int, int]:
    """How many of the parts were seen before, and their characters."""
    distinct = set(parts)
    return len(parts) - len(distinct), sum(map(len, parts)) - sum(map(len, distinct))


@kernel
def _mix(state: np.uint64, value: np.uint64) -> np.uint64:
    product = (state ^ value) * _ODD
    return product ^ (product >> np.uint64(32))


@kernel
def _scan(points: Points, kinds: Kinds, cuts: Cuts) -> tuple[Hashes, Kinds, Integers]:
    """Each token's hash, the kinds of its characters, and the length of the tokens before it.

    Word ends defeat branch prediction, so every character writes to its token's place, and white
    space to the place that the next token will overwrite.
    """
    size = len(points) + 1
    hashes, merged = np.empty(size, np.uint64), np.empty(size, np.uint16)
    offsets = np.zeros(size + 1, np.int64)
    state, seen, count, length, inside = _ODD, 0, 0, 0, False
    for at, point in enumerate(points):
        kind = kinds[point]
        solid = not kind & SPACE
        ended = inside & (cuts[at] | (not solid))
        fresh = ended | (not inside)
        count += ended
        length += solid
        state = _mix(_ODD if fresh else state, np.uint64(point))
        seen = (0 if fresh else seen) | kind
        hashes[count], merged[count], offsets[count + 1] = state, seen, length
        inside = solid
    count += inside
    return hashes[:count], merged[:count], offsets[: count + 1]


@kernel
def _having(kinds: Kinds, offsets: Integers, kind: int) -> tuple[int, int]:
    count = characters = 0
    for token in range(len(kinds)):
        has = kinds[token] & kind != 0
        count += has
        characters += has * (offsets[token + 1] - offsets[token])
    return count, characters


@kernel
def _found(wanted: Hashes, hashes: Hashes) -> int:
    count = 0
    for token in wanted:
        count += token in hashes
    return count


@kernel
def _sentences(kinds: Kinds, offsets: Integers) -> int:
    """A sentence starts at the first word after a lone full stop or its like."""
    count, ended = min(len(kinds), 1), False
    for token in range(len(kinds)):
        if kinds[token] & CONTENT:
            count += ended
            ended = False
        elif kinds[token] & TERMINAL and offsets[token + 1] - offsets[token] == 1:
            ended = True
    return count


@kernel
def _ngrams(hashes: Hashes, n: int) -> Hashes:
    grams = np.zeros(max(len(hashes) - n + 1, 0), np.uint64)
    for shift in range(n):
        shifted = hashes[shift:]
        for at in range(len(grams)):
            grams[at] = _mix(grams[at], shifted[at])
    return grams


@kernel
def _table(entries: int) -> Points:
    """An empty hash table that holds positions in an array of n-grams, plus one."""
    size = 1
    while size < 4 * entries:
        size *= 2
    return np.zeros(size, np.uint32)


@kernel
def _first_seen(table: Points, grams: Hashes, at: int) -> int:
    """Where the table first saw the n-gram at `at`, entering it if it is new."""
    mask = len(table) - 1
    slot = np.int64(grams[at]) & mask
    while table[slot] and grams[table[slot] - 1] != grams[at]:
        slot = (slot + 1) & mask
    if not table[slot]:
        table[slot] = at + 1
    return int(table[slot] - 1)


@kernel
def _top_ngram(hashes: Hashes, offsets: Integers, n: int) -> int:
    grams = _ngrams(hashes, n)
    if not len(grams):
        return 0
    table, counts = _table(len(grams)), np.zeros(len(grams), np.int64)
    for at in range(len(grams)):
        counts[_first_seen(table, grams, at)] += 1
    top = counts.argmax()
    return int(counts[top] * (offsets[top + n] - offsets[top] + n - 1))


@kernel
def _repeated_ngrams(hashes: Hashes, offsets: Integers, n: int) -> int:
    grams = _ngrams(hashes, n)
    table = _table(len(grams))
    characters = at = 0
    while at < len(grams):
        if _first_seen(table, grams, at) == at:
            at += 1
        else:
            characters += offsets[at + n] - offsets[at]
            at += n
    return characters


@kernel
def _covered(hashes: Hashes, offsets: Integers, n: int) -> int:
    grams = _ngrams(hashes, n)
    table = _table(len(grams))
    characters = end = 0
    for at in range(len(grams)):
        if _first_seen(table, grams, at) != at:
            characters += offsets[at + n] - offsets[max(at, end)]
            end = at + n
    return characters
