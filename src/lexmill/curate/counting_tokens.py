"""English tokens, cut nearly where spaCy's tokenizer cuts, in time linear in the text.

The quality rules' thresholds were set on such tokens: a comma is one, and "don't" is two.
"""

import functools
import string
import unicodedata
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.uint32]
Kinds = NDArray[np.uint16]
Hashes = NDArray[np.uint64]
Integers = NDArray[np.int64]
Cuts = NDArray[np.bool_]

TERMINALS = ".!?。！？．｡‼‽⁇⁈⁉।॥؟۔።"  # noqa: RUF001

# Kinds of character, as bits. OPENS and CLOSES split off a word's start and end, ICON anywhere.
SPACE, LETTER, UPPER, DIGIT, CONTENT, TERMINAL, OPENS, CLOSES, ICON, DASH, JOINS, SIGN = (
    1 << bit for bit in range(12)
)
_DOT, _COMMA, _HYPHEN, _BRACKET, _APOSTROPHE, _CURLY_APOSTROPHE = map(ord, ".,-]'’")


def _packed(words: str) -> Integers:
    return np.array([int.from_bytes(word.encode()) for word in words.split()])


_CLITICS = _packed("'s 'S 'm 'd n't 'll 're 've")
_ABBREVIATIONS = _packed(
    "Mr Mrs Ms Dr Prof St Jr Gen Gov Sen Rep Rev Inc Corp Co Ltd Bros Mt Calif Fla Ph.D "
    "Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec vs e.g i.e a.m p.m "
    + " ".join(string.ascii_lowercase)
)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, numba.njit(cache=True)(function))


@functools.cache
def character_kinds() -> Kinds:
    """The kind of every code point."""
    every = np.arange(0x110000, dtype=np.uint32).view("U1")
    kinds = np.full(len(every), CONTENT, np.uint16)
    kinds[np.strings.isalpha(every)] |= LETTER
    kinds[np.strings.isupper(every)] |= UPPER
    # Python's look-ups are slow, and no later plane has punctuation or symbols.
    for point in np.flatnonzero(kinds[:0x20000] == CONTENT).tolist():
        category = unicodedata.category(chr(point))
        if category[0] == "P" or category == "Cc" or chr(point) in string.punctuation:
            kinds[point] = 0
        if category == "So":
            kinds[point] |= OPENS | CLOSES | ICON
        elif category == "Sc":
            kinds[point] |= OPENS | SIGN
    for characters, kind in [
        (string.digits, DIGIT),
        (TERMINALS, TERMINAL),
        (",:;!?¿¡()[]{}<>_#*&·'\"`‘’“”„«»–—…。！？，、；：（）「」【】《》", OPENS | CLOSES),  # noqa: RUF001
        ("%=§", OPENS),
        ("%+", SIGN),
        ("…", ICON),
        ("-–—~", DASH),
        (":<>=/", JOINS),
    ]:
        kinds[[ord(character) for character in characters]] |= kind
    kinds[np.strings.isspace(every)] = SPACE
    return kinds


@kernel
def _is_one_of(points: Points, start: int, end: int, words: Integers) -> bool:
    if end - start > 7:
        return False
    packed = 0
    for at in range(start, end):
        point = _APOSTROPHE if points[at] == _CURLY_APOSTROPHE else int(points[at])
        packed = packed << 8 | min(point, 255)
    return packed in words


@kernel
def _dots(points: Points, start: int, stop: int, step: int) -> int:
    """The length of the run of full stops from `start` towards `stop`."""
    at = start
    while at != stop and points[at] == _DOT:
        at += step
    return abs(at - start)


@kernel
def _prefix(points: Points, kinds: Kinds, start: int, end: int) -> int:
    """The length of the token that splits off the start of a word, or 0."""
    if kinds[points[start]] & OPENS:
        return 1
    dots = _dots(points, start, end, 1)
    return dots if dots > 1 else 0


@kernel
def _is_abbreviation(points: Points, kinds: Kinds, start: int, end: int) -> bool:
    """Whether a word keeps the full stop after it: "Dr", "J" and "U.S" do, "NATO" does not."""
    if kinds[points[end - 1]] & UPPER:
        return end - start == 1 or not kinds[points[end - 2]] & UPPER
    return _is_one_of(points, start, end, _ABBREVIATIONS)


@kernel
def _suffix(points: Points, kinds: Kinds, start: int, end: int) -> int:
    """The length of the token that splits off the end of a word, or 0."""
    last = kinds[points[end - 1]]
    if last & CLOSES:
        return 1
    if end - start < 2:
        return 0
    dots = _dots(points, end - 1, start - 1, -1)
    if dots == 1 and _is_abbreviation(points, kinds, start, end - 1):
        return 0
    if dots:
        return dots
    for length in range(2, min(4, end - start)):
        if _is_one_of(points, end - length, end, _CLITICS):
            return length
    return 1 if last & SIGN and kinds[points[end - 2]] & DIGIT else 0


@kernel
def _infix(points: Points, kinds: Kinds, at: int, end: int) -> int:
    """The length of the token that splits a word at `at`, which is not its start, or 0."""
    point, kind, before = points[at], kinds[points[at]], kinds[points[at - 1]]
    if kind & ICON:
        return 1
    if at + 1 == end:
        return 0
    after = kinds[points[at + 1]]
    if point == _DOT:
        dots = _dots(points, at, end, 1)
        return dots if dots > 1 or (before & (LETTER | UPPER) == LETTER and after & UPPER) else 0
    if point == _HYPHEN and before & after & DIGIT:
        return 1
    if point == _COMMA and before & after & LETTER:
        return 1
    if kind & (DASH | JOINS) and before & (LETTER | DIGIT):
        for length in range(1, min(4, end - at)):
            if kinds[points[at + length]] & LETTER:
                return length
            if not kind & DASH or points[at + length] != point:
                break
    return 0


@kernel
def _is_address(points: Points, kinds: Kinds, start: int, end: int) -> bool:
    """Whether a word holds something like "a.org": web and mail addresses stay whole."""
    for at in range(start + 1, end - 2):
        if points[at] == _BRACKET:  # a Markdown link is more than its address
            break
        if points[at] == _DOT and kinds[points[at - 1]] & (LETTER | DIGIT):
            first, second = kinds[points[at + 1]], kinds[points[at + 2]]
            if first & second & LETTER and not first & UPPER:
                return True
    return False


@kernel
def _cut_word(points: Points, kinds: Kinds, start: int, end: int, cuts: Cuts) -> None:
    length = 1
    while length and start < end:
        length = _prefix(points, kinds, start, end)
        start += length
        cuts[start] = True
    length = 1
    while length and start < end:
        length = _suffix(points, kinds, start, end)
        end -= length
        cuts[end] = True
    if _is_address(points, kinds, start, end):
        return
    at = start + 1
    while at < end:
        length = 0 if kinds[points[at]] & LETTER else _infix(points, kinds, at, end)
        if length:
            cuts[at] = cuts[at + length] = True
        at += max(length, 1)


@kernel
def token_cuts(points: Points, kinds: Kinds) -> Cuts:
    """The places inside words where a token starts. White space divides tokens too."""
    cuts = np.zeros(len(points) + 1, np.bool_)
    done = 0
    for at, point in enumerate(points):
        if kinds[point] & (LETTER | SPACE) or at < done:  # most words are all letters
            continue
        start = done = at
        while start and not kinds[points[start - 1]] & SPACE:
            start -= 1
        while done < len(points) and not kinds[points[done]] & SPACE:
            done += 1
        _cut_word(points, kinds, start, done, cuts)
    return cuts
