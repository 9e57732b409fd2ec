"""Topics: what finds their documents, and what marks a sentence as being about them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from lexmill.curate.query import Query
from lexmill.curate.words import Phrase, stop_words, words
from lexmill.runtime.errors import UserError, suggest

T = TypeVar("T")

# The synonyms are the paper's. Of its queries only that for nuclear energy is known.
PAPER_TOPICS = {
    "abortion": ("abortion", "abort, termination, misbirth, birth control"),
    "cloning": (
        "cloning AND (human OR animal OR embryo OR cell OR genetic OR reproductive)",
        "clone, cloned, duplicate, copy, reproduct, asexual",
    ),
    "death penalty": (
        '"death penalty" OR "capital punishment"',
        "capital punishment, execution, electric chair, punishment, punish",
    ),
    "gun control": (
        '"gun control" OR "gun law" OR "second amendment" OR firearm OR handgun',
        "second amendment, ownership, arms reduction, arms limitation",
    ),
    "marijuana legalization": (
        "marijuana OR cannabis",
        "cannabis, legalization of marijuana, legal, illegal, law, weed, dope",
    ),
    "minimum wage": ('"minimum wage"', "living wage, base pay, average wage, low income"),
    "nuclear energy": (
        "nuclear AND (energy OR fission OR power OR plant)",
        "fission, fusion, atomic energy, nuclear power, atomic power, radioactive, radioactivity",
    ),
    "school uniforms": (
        "uniform AND (school OR student OR pupil)",
        "uniform, college, outfit, dress, suit, jacket, cloth",
    ),
}


@dataclass(frozen=True)
class Topic:
    name: str
    query: str
    terms: tuple[str, ...]
    """The topic's own words and its synonyms."""

    @cached_property
    def search(self) -> Query:
        return Query(self.query)

    def mentions(self, text: str) -> int:
        lowered = text.lower().replace("’", "'")
        return sum(phrase.count(lowered) for phrase in self._phrases)

    @cached_property
    def _phrases(self) -> list[Phrase]:
        return [Phrase(term) for term in self.terms]

    def __reduce__(self) -> Any:
        return Topic, (self.name, self.query, self.terms)


def topic_name(text: str) -> str:
    return " ".join(text.lower().replace("_", " ").split())


def make_topic(name: str, query: str = "", synonyms: Sequence[str] = ()) -> Topic:
    """One of the paper's topics, or a new one. A new one's documents must have all its words."""
    own = [word for word in words(name) if word not in stop_words()] or words(name)
    if not own or not all(map(words, synonyms)):
        raise UserError(f"The topic {name!r} and each of its synonyms must have a word in them.")
    if name in PAPER_TOPICS:
        usual_query, listed = PAPER_TOPICS[name]
        synonyms = synonyms or listed.split(", ")
    else:
        phrases = [f'"{" ".join(words(synonym))}"' for synonym in synonyms]
        usual_query = " OR ".join([" AND ".join(f'"{word}"' for word in own), *phrases])
    Query(query or usual_query)  # a mistake shows now, and not in a worker
    return Topic(name, query or usual_query, tuple(dict.fromkeys([*own, *synonyms])))


def choose_topics(
    names: Sequence[str], queries: Mapping[str, str], synonyms: Mapping[str, Sequence[str]]
) -> tuple[Topic, ...]:
    chosen = sorted({topic_name(name) for name in names} or PAPER_TOPICS)
    queries, synonyms = (
        _by_topic("queries", queries, chosen),
        _by_topic("synonyms", synonyms, chosen),
    )
    return tuple(make_topic(n, queries.get(n, ""), synonyms.get(n, ())) for n in chosen)


def claims(topic: str) -> tuple[str, str]:
    """What an argument for the topic implies, and one against it.

    Of nine wordings, these did best on ArgKP's training topics.
    """
    text = topic.strip().rstrip(".?!")
    opening = text[:1].upper() + text[1:]
    if re.search(r"\b(should|must|ought|is|are)\b", text.lower()):  # a motion, not a subject
        return f"{opening}.", f"It is wrong that {text.lower()}."
    return f"{opening} is good.", f"{opening} is bad."


def _by_topic(key: str, values: Mapping[str, T], topics: Sequence[str]) -> dict[str, T]:
    named = {topic_name(name): value for name, value in values.items()}
    for name in named.keys() - set(topics):
        raise UserError(f"{key}.{name} is for a topic that topics= lacks. {suggest(name, topics)}")
    return named
