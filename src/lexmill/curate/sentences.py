"""Sentence splitting, and what makes two sentences the same."""

import itertools
import re
import textwrap
from collections.abc import Iterator

import sentencex

from lexmill.curate.words import words

_QUOTES = '"“”'
# sentencex never splits inside quotes, and whole passages are often quoted.
_UNQUOTED = str.maketrans(dict.fromkeys(_QUOTES, " "))
_OMISSION = re.compile(r"(?:\.{3,4}|…)(?= [A-Z\[]|$)")
_LINE_CHARS = 100_000


def split_sentences(text: str) -> Iterator[str]:
    """The sentences of an English text. A line end always ends one."""
    for line in text.splitlines():
        spaced = _OMISSION.sub(".", " ".join(line.split()))
        for piece in [spaced] if len(spaced) <= _LINE_CHARS else textwrap.wrap(spaced, _LINE_CHARS):
            yield from filter(None, map(_without_stray_quotes, _segments(piece)))


def sentence_ends(line: str) -> Iterator[int]:
    """The place after each sentence of a line, and after the spaces that follow it."""
    for at in range(0, len(line), _LINE_CHARS):
        sizes = map(len, _segments(line[at : at + _LINE_CHARS]))
        yield from (at + end for end in itertools.accumulate(sizes))


def is_finished(sentence: str) -> bool:
    return bool(re.search(r"[.!?]\W?$", sentence))


def sentence_key(sentence: str) -> str:
    """Equal for sentences that differ only in case, spacing and punctuation."""
    return " ".join(words(sentence))


def _segments(line: str) -> list[str]:
    sizes = map(len, sentencex.segment("en", line.translate(_UNQUOTED)))
    # An opening quote looked like a space, and so went with the sentence before.
    ends = [end - (line[end - 2 : end] in (' "', " “")) for end in itertools.accumulate(sizes)]
    return [line[start:end] for start, end in itertools.pairwise([0, *ends[:-1], len(line)])]


def _without_stray_quotes(sentence: str) -> str:
    """Drops the quotes of a sentence that is, opens or ends a longer quotation."""
    sentence = sentence.strip()
    quotes = sum(map(sentence.count, _QUOTES))
    if quotes % 2 or (quotes == 2 and sentence[0] in _QUOTES and sentence[-1] in _QUOTES):
        return re.sub(f"[{_QUOTES}]", "", sentence).strip()
    return sentence
