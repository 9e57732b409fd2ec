"""Finds the aspects of an argument: by key phrases, by a BIO tagger, or by an n-gram ranker."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lexmill.curate.words import folded, stem, stems, stop_words
from lexmill.inference.predictor import Predictor
from lexmill.metrics.spans import tagged_spans
from lexmill.recipes.argctrl.topics import Topic, find_topic
from lexmill.runtime.models import Model
from lexmill.runtime.settings import Precision
from lexmill.tasks.base import Array
from lexmill.tasks.classify import Classify
from lexmill.tasks.embed import Embed
from lexmill.tasks.tag import Tag

Span = tuple[int, int]
"""Of characters."""

_TOKEN = re.compile(r"\w+(?:['’-]\w+)*|\S")
# Words that arguments on any subject are phrased with. They never carry the reason.
_VAGUE = frozenset(
    stems(
        """
        abolish according actually agree allow america american argue argument bad ban believe
        better big case cause claim come con country current day debate disagree especially evidence
        example fact far feel find found getting going good great help high higher important
        increase instead issue kind know large lead let like likely little long look lot low lower
        make matter mean need new number opponent oppose people percent person point pro probably
        problem proponent public question raise reason reduce report result said say show simply
        small source state study support sure system take tell thing think time today try united use
        want way world year
        """
    )
)


@dataclass(frozen=True)
class AspectModel:
    method: Literal["keyphrases", "tagger", "ranker"]
    model: Model
    top: int = 2
    precision: Precision = "auto"
    topics: tuple[Topic, ...] = ()
    """Key phrases leave out what names the topic, since that gives no reason."""


def tokens(text: str) -> list[Span]:
    return [match.span() for match in _TOKEN.finditer(text)]


def bio_tags(token_spans: Sequence[Span], aspects: Sequence[Sequence[int]]) -> list[str]:
    tags = ["O"] * len(token_spans)
    for start, end in aspects:
        inside = [i for i, token in enumerate(token_spans) if token[0] < end and token[1] > start]
        for index in inside:
            tags[index] = "B" if index == inside[0] else "I"
    return tags


def candidates(text: str, longest: int = 4) -> Iterator[Span]:
    """The n-grams without digits, punctuation, or a stop word at either end."""
    spans = tokens(text)
    lowered = [folded(text[start:end]) for start, end in spans]
    is_word = [re.fullmatch(r"[^\W\d_]+(?:['-][^\W\d_]+)*", word) for word in lowered]
    is_stop = [word.partition("'")[0] in stop_words() or word.endswith("n't") for word in lowered]
    for first in range(len(spans)):
        for last in range(first, min(first + longest, len(spans))):
            if is_stop[first] or not is_word[last]:
                break
            if not is_stop[last]:
                yield spans[first][0], spans[last][1]


class AspectFinder:
    def __init__(self, spec: AspectModel) -> None:
        self._spec = spec
        task = {"keyphrases": Embed, "tagger": Tag, "ranker": Classify}[spec.method]
        self._predictor = Predictor(task(spec.model), spec.precision)

    def find(self, topics: Sequence[str], texts: Sequence[str]) -> list[list[Span]]:
        if self._spec.method == "tagger":
            return self._tag(texts)
        return [best_apart(spans, self._spec.top) for spans in self.rank(topics, texts)]

    def rank(self, topics: Sequence[str], texts: Sequence[str]) -> list[list[Span]]:
        """Each text's candidates, best first."""
        trained = self._spec.method == "ranker"
        known = {name: find_topic(name, self._spec.topics) for name in set(topics)}
        found = [
            list(candidates(text) if trained else _key_phrases(known[topic], text))
            for topic, text in zip(topics, texts, strict=True)
        ]
        owners = [index for index, spans in enumerate(found) for _ in spans]
        phrases = [texts[index][start:end] for index, own in enumerate(found) for start, end in own]
        if not phrases:
            return found
        if trained:
            scores = self._predictor.matrix([texts[index] for index in owners], phrases)[:, 0]
        else:
            scores = self._relevance(topics, texts, owners, phrases)
        parts = np.split(scores, np.cumsum([len(spans) for spans in found]))
        return [
            [spans[index] for index in np.argsort(-own, kind="stable")]
            for spans, own in zip(found, parts, strict=False)
        ]

    def _relevance(
        self, topics: Sequence[str], texts: Sequence[str], owners: list[int], phrases: list[str]
    ) -> Array:
        """How near each phrase is to what its sentence says beyond naming the topic."""
        distinct = list(dict.fromkeys([*topics, *texts, *map(str.lower, phrases)]))
        vectors = dict(zip(distinct, self._predictor.matrix(distinct), strict=True))
        topic, text = (np.stack([vectors[key] for key in keys]) for keys in (topics, texts))
        beyond = text - (text * topic).sum(1, keepdims=True) * topic
        phrase = np.stack([vectors[phrase.lower()] for phrase in phrases])
        # A longer phrase is nearer to its sentence by nature, and recurs too rarely to be a code.
        extra_words = np.array([phrase.count(" ") for phrase in phrases])
        return np.asarray((phrase * beyond[owners]).sum(1) * 0.7**extra_words, np.float32)

    def _tag(self, texts: Sequence[str]) -> list[list[Span]]:
        spans = [tokens(text) for text in texts]
        rows = [{"words": [t[a:b] for a, b in own]} for t, own in zip(texts, spans, strict=True)]
        tags = ([Tag.labels[n] for n in logits.argmax(1)] for logits in self._predictor(rows))
        return [
            [(own[first][0], own[end - 1][1]) for first, end, _ in tagged_spans(found)]
            for own, found in zip(spans, tags, strict=True)
        ]


def _key_phrases(topic: Topic, text: str) -> Iterator[Span]:
    names = topic.naming_spans(text)
    for start, end in candidates(text, longest=2):
        last = stem(folded(text[start:end]).split()[-1].partition("'")[0])
        if end - start > 2 and last not in _VAGUE and _is_apart((start, end), names):
            yield start, end


def _is_apart(span: Span, others: Sequence[Span]) -> bool:
    return all(span[1] <= start or end <= span[0] for start, end in others)


def best_apart(ranked: Sequence[Span], top: int) -> list[Span]:
    """The best spans that do not overlap."""
    chosen: list[Span] = []
    for span in ranked:
        if len(chosen) < top and _is_apart(span, chosen):
            chosen.append(span)
    return chosen
