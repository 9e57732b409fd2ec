"""Topics: what finds their documents, and what marks a sentence as being about them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lexmill.curate.query import Query
from lexmill.curate.words import Phrase, folded, stop_words, words
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.tables import Row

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

# A stop list would also drop the first word of "first amendment" or "used cars".
_FUNCTION_WORDS = frozenset(
    words(
        "a an the of in on at to for from by with about and or than that this we you it they our "
        "be is are was were do does has have should must ought can could will would"
    )
)
_AUXILIARY = r"(should|must|ought|is|are|do|does|has|have)\b"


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
        lowered = folded(text)
        return sum(phrase.count(lowered) for phrase in self._phrases)

    def naming_spans(self, text: str) -> list[tuple[int, int]]:
        """Where a text names the topic: by its words, or by a term that alone meets its query."""
        lowered = "".join(folded(character)[0] for character in text)
        return [span for phrase in self._names for span in phrase.spans(lowered)]

    @cached_property
    def _names(self) -> list[Phrase]:
        own = [word for word in words(self.name) if word not in stop_words()]
        terms = [term.text for term in self.search.terms]
        alone = [term for term in terms if self.search.score(folded(term)) is not None]
        # "Power" is an aspect of nuclear energy, but not in "nuclear power".
        joined = [f"{a} {b}" for word in own for t in terms for a, b in ((word, t), (t, word))]
        return [Phrase(text) for text in (*own, *alone, *joined)]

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
        needed = [word for word in words(name) if word not in _FUNCTION_WORDS] or own
        phrases = [f'"{" ".join(words(s))}{"*" * s.endswith("*")}"' for s in synonyms]
        usual_query = " OR ".join([" AND ".join(f'"{word}"' for word in needed), *phrases])
    Query(query or usual_query)  # a mistake shows now, and not in a worker
    return Topic(name, query or usual_query, tuple(dict.fromkeys([*own, *synonyms])))


def find_topic(name: str, known: Sequence[Topic]) -> Topic:
    """Arguments that came labelled may be on a topic that no setting names."""
    return next((topic for topic in known if topic.name == name), None) or make_topic(name)


def choose_topics(
    names: Sequence[str], queries: Mapping[str, str], synonyms: Mapping[str, Sequence[str]]
) -> tuple[Topic, ...]:
    chosen = sorted({topic_name(name) for name in names} or PAPER_TOPICS)
    queries = _by_topic("queries", queries, chosen)
    synonyms = _by_topic("synonyms", synonyms, chosen)
    return tuple(make_topic(n, queries.get(n, ""), synonyms.get(n, ())) for n in chosen)


def choose_theses(given: Mapping[str, str], topics: Sequence[Topic]) -> dict[str, str]:
    """What PRO says, for the topics whose names do not show it."""
    theses = _by_topic("theses", given, [topic.name for topic in topics])
    for name in (topic.name for topic in topics if topic.name not in theses):
        if name.endswith("?") or re.match(_AUXILIARY, name):
            raise UserError(
                f"The topic {name!r} is a question. Name a subject or a statement, or say what "
                f'PRO holds with "theses.{name}=...".'
            )
    return theses


def claims(topic: str, thesis: str = "") -> tuple[str, str]:
    """What an argument for the topic implies, and one against it.

    Of nine wordings, these did best on ArgKP's training topics.
    """
    text = (thesis or topic).strip().rstrip(".?!")
    opening = text[:1].upper() + text[1:]
    if thesis or re.search(rf"\b{_AUXILIARY}", text.lower()):  # a motion, not a subject
        return f"{opening}.", f"It is wrong that {text.lower()}."
    return f"{opening} is good.", f"{opening} is bad."


def with_claim(row: Row, theses: Mapping[str, str]) -> Row:
    """The row, with what PRO says on its topic as the `pair`."""
    return row | {"pair": claims(row["topic"], theses.get(topic_name(row["topic"]), ""))[0]}


def _by_topic[T](key: str, values: Mapping[str, T], topics: Sequence[str]) -> dict[str, T]:
    named = {topic_name(name): value for name, value in values.items()}
    for name in named.keys() - set(topics):
        raise UserError(f"{key}.{name} is for a topic that topics= lacks. {suggest(name, topics)}")
    return named
