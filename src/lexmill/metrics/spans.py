"""Spans from tags, and scores of spans and of short answers."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from statistics import fmean
from typing import NamedTuple

Span = tuple[int, int, str]
"""The first word, the word after the last, and the label."""


_TAG = re.compile(r"([BIESLU])(?:[-_](.+))?")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ANSWER_WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3000-\u9fff]+")
_ARTICLES = {
    "en": r"\b(an?|the)\b",
    "es": r"\b(un|una|unos|unas|el|la|los|las)\b",
    "de": r"\b(ein|eine|einen|einem|eines|einer|der|die|das|den|dem|des)\b",
    "vi": r"\b(của|là|cái|chiếc|những)\b",
    "ar": "\u0627\u0644",  # MLQA's scorer removes these two letters inside words too
}


def tagged_spans(tags: Sequence[str], *, bare: bool = False) -> list[Span]:
    """Reads IO, BIO, BIOES and BILOU as conlleval does: a stray `I` opens a span.

    With `bare`, any other tag but `O` is read as if `I-` stood before it.
    """
    spans: list[Span] = []
    is_open = False
    for at, tag in enumerate(tags):
        match = _TAG.fullmatch(tag) or (bare and tag != "O" and _TAG.fullmatch(f"I-{tag}"))
        if not match:
            is_open = False
            continue
        mark, label = match[1], match[2] or ""
        if is_open and mark in "IEL" and spans[-1][2] == label:
            spans[-1] = (spans[-1][0], at + 1, label)
        else:
            spans.append((at, at + 1, label))
        is_open = mark in "BI"
    return spans


def bio_tags(spans: Iterable[Span], words: int) -> list[str]:
    tags = ["O"] * words
    for first, end, label in spans:
        tags[first:end] = [f"B-{label}", *[f"I-{label}"] * (end - first - 1)]
    return tags


def as_bio(tags: Sequence[str]) -> list[str]:
    return bio_tags(tagged_spans(tags), len(tags))


class Counts(NamedTuple):
    right: int
    found: int
    gold: int

    @classmethod
    def of[S](cls, gold: Set[S], found: Set[S]) -> "Counts":
        return cls(len(gold & found), len(found), len(gold))

    @property
    def f1(self) -> float:
        return 2 * self.right / max(self.found + self.gold, 1)

    def scores(self) -> dict[str, float]:
        precision, recall = (self.right / max(count, 1) for count in (self.found, self.gold))
        return {"precision": precision, "recall": recall, "f1": self.f1}


def counts_by[S](group: Callable[[S], str], gold: Set[S], found: Set[S]) -> dict[str, Counts]:
    sides = [Counter(map(group, spans)) for spans in (gold & found, found, gold)]
    return {name: Counts(*(side[name] for side in sides)) for name in sorted(sides[1] | sides[2])}


def span_scores[S](label: Callable[[S], str], gold: Set[S], found: Set[S]) -> dict[str, float]:
    """Micro precision, recall and F1, and the mean F1 of the labels that either side has."""
    by_label = [own.f1 for own in counts_by(label, gold, found).values()]
    return Counts.of(gold, found).scores() | {"macro_f1": fmean(by_label or [0])}


def answer_scores(answer: str, accepted: Sequence[str], language: str = "") -> tuple[float, float]:
    """SQuAD's exact match and F1. In Chinese and Japanese, each character is a word.

    With a `language`, they are MLQA's: its articles go, and the punctuation of all scripts.
    """
    found, scores = _answer_words(answer, language), []
    for wanted in (_answer_words(text, language) for text in accepted or [""]):
        shared = (Counter(found) & Counter(wanted)).total()
        f1 = 2 * shared / (len(found) + len(wanted)) if found or wanted else 1.0
        scores.append((float(found == wanted), f1))
    return max(exact for exact, _ in scores), max(f1 for _, f1 in scores)


def _answer_words(text: str, language: str) -> list[str]:
    text = text.lower().translate(_NO_PUNCTUATION)
    if language:
        text = "".join(c for c in text if not unicodedata.category(c).startswith("P"))
    if articles := _ARTICLES.get(language or "en"):
        text = re.sub(articles, " ", text)
    return _ANSWER_WORD.findall(text)
