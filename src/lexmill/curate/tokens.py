"""English text as spaCy's tokens, and runs of tokens as sentences."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from lexmill.curate.sentences import sentence_ends

# spaCy's time grows with the square of a word's length.
_LONG_WORD = re.compile(r"(\S{200,})")
# sentencex ends no sentence between brackets or quotes, and a stray one would hide hundreds.
_UNREAD, _CLOSING = re.compile(r"[^\w.!?,]"), tuple(")]”’")
_GLUED, _SPACED = (re.compile(rf"{before}[,.;:)](?:\s|$)") for before in (r"\w", " "))


def spacy_words(text: str) -> list[str]:
    words: list[str] = []
    for number, part in enumerate(_LONG_WORD.split(text)):
        words += [part] if number % 2 else [t.text for t in _tokenizer()(part) if not t.is_space]
    return words


def is_tokenised(text: str) -> bool:
    """Whether most of its punctuation stands apart."""
    return len(_SPACED.findall(text)) > len(_GLUED.findall(text))


def sentence_slices(words: Sequence[str]) -> Iterator[slice]:
    """They cover all words, in order."""
    bare = [_UNREAD.sub("_", word) or "_" for word in words]
    spaced = [" " * (word not in ".,!?") + word for word in bare]
    places = list(itertools.accumulate(map(len, spaced)))
    ends = (bisect.bisect_right(places, end) for end in sentence_ends("".join(spaced)))
    ends = (end + (end < len(words) and words[end] in _CLOSING) for end in ends)
    return itertools.starmap(slice, itertools.pairwise(sorted({0, *ends, len(words)})))


@cache
def _tokenizer() -> Any:
    import spacy

    return spacy.blank("en").tokenizer
