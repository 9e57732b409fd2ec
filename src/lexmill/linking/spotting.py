"""Finds the mentions in a text: the names that an index knows, or the spans of a tagger."""

import re
from collections.abc import Callable, Sequence

from lexmill.curate.words import stop_words
from lexmill.inference.trained import TrainedModel
from lexmill.retrieval.index import Index
from lexmill.retrieval.names import LETTER

MAX_WORDS = 8

Span = tuple[int, int]
Spotter = Callable[[Sequence[str]], list[list[Span]]]

_WORD = re.compile(rf"[\u3040-\u9fff]|(?:(?![\u3040-\u9fff])(?:{LETTER}))+(?:\+\+|#)?")
_BREAK = re.compile(r"[\n;!?]|(?<=\w{4})\.\s")  # a shorter word may be St. or Dr.


def known_names(index: Index, texts: Sequence[str]) -> list[list[Span]]:
    """From the left, the longest runs of words that are aliases."""
    found = []
    for text in texts:
        spans = _phrases(text)
        known = index.are_aliases([text[start:end] for start, end in spans])
        kept: list[Span] = []
        for span, is_known in zip(spans, known, strict=True):
            if is_known and (not kept or span[0] >= kept[-1][1]):
                kept.append(span)
        found.append(kept)
    return found


def tagged(tagger: TrainedModel, texts: Sequence[str]) -> list[list[Span]]:
    return [[(s["start"], s["end"]) for s in row["spans"] or ()] for row in tagger(texts)]


def _phrases(text: str) -> list[Span]:
    """By their starts, the longest first. Some word must be more than a stop word or a number."""
    words = list(_WORD.finditer(text))
    telling = [_is_telling(word[0]) for word in words]
    spans: list[Span] = []
    for first, word in enumerate(words):
        own = []
        for last in range(first, min(first + MAX_WORDS, len(words))):
            if last > first and _BREAK.search(text, words[last - 1].end(), words[last].start()):
                break
            if any(telling[first : last + 1]):
                own.append((word.start(), words[last].end()))
        spans += reversed(own)
    return spans


def _is_telling(word: str) -> bool:
    if len(word) > 1 and word.isupper():  # WHO, US
        return True
    return not (
        word.lower() in stop_words() or word.isdecimal() or (len(word) < 3 and word.isascii())
    )
