"""Rules that reject bad sentence pairs, after the filters of OpusFilter (Aulamo et al., 2020).

The thresholds are OpusFilter's. They were made for languages with spaces, Latin letters and Western
digits, so other text is measured in its own terms: words are estimated from characters where
spaces do not mark them, and the digits and sentence ends of every script count.
"""

import difflib
import sys
import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.curate.hashing import next_point
from lexmill.runtime.errors import UserError
from lexmill.runtime.settings import Amount, Count, Positive, Share

# Characters that say about as much as an English word. Korean has spaces, but between phrases.
_CHARACTERS_A_WORD = {
    r"\p{Han}\p{Yi}": 1.5,
    r"\p{Hangul}": 2.0,
    r"\p{Hiragana}\p{Katakana}\p{Bopomofo}\x{30fc}": 3.0,
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}": 4.5,
}
_ESTIMATE_SLACK = 1.5
_MAINLY_LATIN = 0.9
_TAG = r"<[A-Za-z][^>]*>"

_SPACE, _WORDLIKE, _STOP, _LETTER, _IN_SCRIPT = 1, 2, 4, 8, 16
_CHARACTER = np.dtype([("flags", "u1"), ("digit", "u1"), ("words", "f4")], align=True)
_COUNTS = ("longest", "stops", "letters", "in_script", "digits", "number")
_MEASURES = np.dtype([("words", "f8"), ("estimated", "?"), *((name, "i8") for name in _COUNTS)])
_EXACT_DIGITS = 18  # as many as `number` holds

Records = npt.NDArray[np.void]
Mask = npt.NDArray[np.bool_]


@dataclass(frozen=True)
class PairRules:
    min_words: Count = 1
    max_words: Positive = 100
    length_ratio: Amount = 3.0
    """A side with this many times the other's words is too long for it."""
    long_word: Positive = 40
    """A word of this many characters is too long."""
    reject_html: bool = True
    max_punctuation_penalty: Amount = 2.0
    """The log of 1 + the sentence ends that are unmatched or beyond a side's first."""
    min_numeral_match: Share = 0.5
    """How alike the two sides' sequences of non-zero digits must be."""
    src_scripts: tuple[str, ...] = ()
    """Unicode scripts, such as Han and Hiragana. With none, only a mainly Latin side is judged."""
    tgt_scripts: tuple[str, ...] = ()
    min_script_share: Share = 1.0
    reject_identical: bool = False
    """Finds untranslated text, but also code and names: a seventh of a software manual."""

    def __post_init__(self) -> None:
        for script in (*self.src_scripts, *self.tgt_scripts):
            try:
                pc.match_substring_regex(pa.array([""]), _script_class((script,)))
            except pa.ArrowInvalid:
                raise UserError(
                    f"{script!r} is not a Unicode script, such as Latin, Cyrillic, Arabic or Han."
                ) from None


def judge(src: pa.StringArray, tgt: pa.StringArray, rules: PairRules) -> pa.StringArray:
    """The first reason that rejects each pair, or null if it is kept."""
    src, tgt = _plain(src), _plain(tgt)
    a, b = _measure(src, rules.src_scripts), _measure(tgt, rules.tgt_scripts)
    fewer, more = np.minimum(a["words"], b["words"]), np.maximum(a["words"], b["words"])
    ratio = rules.length_ratio * np.where(a["estimated"] | b["estimated"], _ESTIMATE_SLACK, 1)
    failed = {
        "too short": fewer < rules.min_words,
        "too long": more > rules.max_words,
        "length ratio": (more > 0) & (more >= ratio * fewer),
        "long word": np.maximum(a["longest"], b["longest"]) >= rules.long_word,
        "html tag": rules.reject_html & (_has_tag(src) | _has_tag(tgt)),
        "terminal punctuation": _punctuation_penalty(a, b) > rules.max_punctuation_penalty,
    }
    undecided = ~np.any(list(failed.values()), axis=0)
    failed |= {
        "numerals": _numeral_match(src, tgt, a, b, undecided) < rules.min_numeral_match,
        "script": _off_script(a, rules.src_scripts, rules.min_script_share)
        | _off_script(b, rules.tgt_scripts, rules.min_script_share),
        "identical sides": rules.reject_identical & _as_mask(pc.equal(src, tgt)),
    }
    first = np.select(list(failed.values()), range(len(failed)), -1)
    return pa.array(list(failed)).take(pa.array(first, mask=first < 0))


def _plain(texts: Any) -> pa.LargeStringArray:
    texts = texts.cast(pa.large_string()).fill_null("")
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts


def _as_mask(booleans: pa.BooleanArray) -> Mask:
    return np.asarray(booleans, dtype=bool)


def _has_tag(texts: pa.LargeStringArray) -> Mask:
    return _as_mask(pc.match_substring_regex(texts, _TAG))


def _punctuation_penalty(a: Records, b: Records) -> npt.NDArray[np.float64]:
    surplus = np.maximum(a["stops"] - 1, 0) + np.maximum(b["stops"] - 1, 0)
    # Thai and Lao end a sentence with a space.
    unmarked = (a["estimated"] & (a["stops"] == 0)) | (b["estimated"] & (b["stops"] == 0))
    return np.where(unmarked, 0.0, np.log1p(np.abs(a["stops"] - b["stops"]) + surplus))


def _numeral_match(
    src: pa.LargeStringArray, tgt: pa.LargeStringArray, a: Records, b: Records, wanted: Mask
) -> npt.NDArray[np.float64]:
    """From 0 to 1. Only the `wanted` rows are sure to be right."""
    one_sided = (a["digits"] == 0) != (b["digits"] == 0)
    # Chinese and Japanese write months with digits, and many numbers with letters.
    match = np.where(one_sided & ~a["estimated"] & ~b["estimated"], 0.0, 1.0)
    may_differ = (a["number"] != b["number"]) | (a["digits"] + b["digits"] > 2 * _EXACT_DIGITS)
    rows = np.flatnonzero(wanted & ~one_sided & may_differ)
    texts = zip(src.take(rows).to_pylist(), tgt.take(rows).to_pylist(), strict=True)
    match[rows] = [difflib.SequenceMatcher(None, _digits(s), _digits(t)).ratio() for s, t in texts]
    return match


def _digits(text: str) -> list[int]:
    return [digit for digit in map(int, filter(str.isdecimal, text)) if digit]


def _off_script(side: Records, scripts: tuple[str, ...], min_share: float) -> Mask:
    share = np.divide(
        side["in_script"], side["letters"], out=np.ones(len(side)), where=side["letters"] > 0
    )
    # Text in other scripts quotes Latin names freely, so its mixture says nothing.
    is_judged = bool(scripts) | ((share >= _MAINLY_LATIN) & ~side["estimated"])
    return np.asarray(is_judged & (share < min_share))


def _measure(texts: pa.LargeStringArray, scripts: tuple[str, ...]) -> Records:
    measures = np.zeros(len(texts), _MEASURES)
    if len(texts):
        _, offsets, data = texts.buffers()
        starts = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
        utf8 = np.frombuffer(data or b"", np.uint8)
        # One compiled version serves both kinds of buffer if neither is writable.
        starts.flags.writeable = utf8.flags.writeable = False
        _scan(utf8, starts, _characters(scripts), measures)
    return measures


def _script_class(scripts: tuple[str, ...]) -> str:
    return "".join(rf"\p{{{script.title()}}}" for script in scripts)


@cache
def _characters(scripts: tuple[str, ...]) -> Records:
    """What each code point is. Python knows no scripts, so Arrow's regular expressions tell."""
    # The higher planes hold no letters.
    every = np.r_[0:0xD800, 0xE000:0x40000].astype("<u4").tobytes().decode("utf-32-le")
    haystack = pa.array([every])

    def members(character_class: str) -> npt.NDArray[np.uint32]:
        found = pc.replace_substring_regex(haystack, f"[^{character_class}]+", "")[0].as_py()
        return np.frombuffer(found.encode("utf-32-le"), "<u4")

    table = np.zeros(sys.maxunicode + 1, _CHARACTER)
    flags = table["flags"]
    flags[members(r"\p{Z}\t-\r\x1c-\x1f\x85")] |= _SPACE
    flags[members(r"\p{L}\p{N}")] |= _WORDLIKE
    flags[members(r".?!…。｡\x{ff0e}\x{ff1f}\x{ff01}\x{61f}\x{6d4}।॥።፧\x{589}။។")] |= _STOP
    # Letters of no one script, such as the okina and the Japanese long vowel, fit any.
    letters = np.setdiff1d(members(r"\p{L}"), members(r"\p{Common}"), assume_unique=True)
    flags[letters] |= _LETTER
    # Science, and the usual spelling of Kabyle, put Greek letters among Latin ones.
    flags[members(_script_class(scripts or ("Latin", "Greek")))] |= _IN_SCRIPT
    for character_class, characters in _CHARACTERS_A_WORD.items():
        table["words"][members(character_class)] = 1 / characters
    for point in members(r"\p{Nd}"):
        table["digit"][point] = unicodedata.decimal(chr(point), 0)
    return table


@numba.njit(cache=True)
def _scan(
    utf8: npt.NDArray[np.uint8], starts: npt.NDArray[np.int64], table: Records, measures: Records
) -> None:
    """Takes every measure of every text in one pass over the bytes."""
    for row in range(len(measures)):
        tokens = words = length = longest = stops = letters = in_script = digits = number = 0
        estimate, in_word, at = 0.0, False, starts[row]
        while at < starts[row + 1]:
            point, at = next_point(utf8, at)
            character = table[point]
            flags = character["flags"]
            if flags & _SPACE or character["words"]:
                estimate += character["words"]
                length, in_word = 0, False
            else:
                tokens += length == 0
                length += 1
                longest = max(longest, length)
                if flags & _WORDLIKE and not in_word:
                    words, in_word = words + 1, True
            stops += flags & _STOP != 0
            letters += flags & _LETTER != 0
            in_script += flags & (_LETTER | _IN_SCRIPT) == _LETTER | _IN_SCRIPT
            if character["digit"]:
                digits += 1
                number = number * 10 + character["digit"] if digits <= _EXACT_DIGITS else -digits
        out = measures[row]
        # Between characters that need no spaces, a run of punctuation is no word.
        out["words"] = max(words + estimate, 1.0) if estimate else tokens
        out["estimated"] = estimate > 0
        out["longest"], out["stops"] = longest, stops
        out["letters"], out["in_script"] = letters, in_script
        out["digits"], out["number"] = digits, number
