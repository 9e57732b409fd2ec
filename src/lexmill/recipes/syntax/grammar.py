"""Draws sentences and their transformations.

A subject's telling modifier is a relative clause for questions, and a prepositional phrase for
passives. Transformed training sentences never have it, and those of `gen` always do.
"""

import random
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from lexmill.recipes.syntax import lexicon
from lexmill.recipes.syntax.settings import Transformation
from lexmill.runtime.shards import stable_hash
from lexmill.runtime.tables import Row

Words = list[str]
Modifier = Literal["", "phrase", "clause"]
Split = Literal["train", "dev", "test", "gen", "gen_o"]

DECLARATIVE = "decl:"
PREFIXES: dict[Transformation, str] = {"question": "quest:", "passive": "passiv:"}
_NOMINATIVE, _ACCUSATIVE, _DATIVE = range(3)


class _Phrase(NamedTuple):
    plural: bool
    words: Callable[[int], Words]
    """In a case."""
    auxiliary: str = ""
    """Of its relative clause."""


class _Sentence(NamedTuple):
    declarative: Words
    transformed: Words
    is_telling: bool = True
    """Whether the linear rule would give something else than the right one."""


class Grammar:
    def __init__(self, language: str, transformation: Transformation, seed: str) -> None:
        self._language, self._transformation = language, transformation
        self._is_german, self._random = language == "de", random.Random(seed)
        self._pick = self._random.choice

    def rows(self, split: Split, *, transforms: bool = True) -> Iterator[Row]:
        """Without end. A sentence's hash gives it to `train`, to `dev`, or to the other splits.

        `gen_o` has transformations alone, with the telling modifier on the object.
        """
        is_question = self._transformation == "question"
        modifiers: list[Modifier] = ["", "phrase", "clause"] if is_question else ["", "phrase"]
        telling, draw = modifiers[-1], self._question if is_question else self._passive
        while True:
            subject = {"gen": telling, "gen_o": self._pick(modifiers[:-1])}.get(split)
            subject = self._pick(modifiers) if subject is None else subject
            sentence = draw(subject, telling if split == "gen_o" else self._pick(modifiers))
            source, is_gen = " ".join([*sentence.declarative, "."]), split.startswith("gen")
            owner = {0: "dev", 1: "test"}.get(stable_hash(source) % 10, "train")
            if owner == ("test" if is_gen else split) and (sentence.is_telling or split != "gen"):
                changes = is_gen or (
                    transforms and subject != telling and self._random.random() < 0.5
                )
                yield {
                    "prefix": PREFIXES[self._transformation] if changes else DECLARATIVE,
                    "source": source,
                    "label": " ".join(sentence.transformed) if changes else source,
                    "language": self._language,
                }

    def _question(self, on_subject: Modifier, on_object: Modifier) -> _Sentence:
        subject = self._phrase(on_subject)
        has_object = bool(on_object) or self._random.random() < 0.5
        auxiliary, verb = self._verb(subject.plural, has_object)
        patient = self._phrase(on_object).words(_ACCUSATIVE) if has_object else []
        start = subject.words(_NOMINATIVE)
        rest = [*patient, verb] if self._is_german else [verb, *patient]
        question = [auxiliary, *start, *rest, "?"]
        return _Sentence([*start, auxiliary, *rest], question, subject.auxiliary != auxiliary)

    def _passive(self, on_subject: Modifier, on_object: Modifier) -> _Sentence:
        agent, patient = self._phrase(on_subject), self._phrase(on_object)
        if self._is_german:
            verb = self._pick(lexicon.GERMAN_TRANSITIVE)
            past = verb.past_of(agent.plural)
            rest = ["wurden" if patient.plural else "wurde", "von", *agent.words(_DATIVE)]
            rest.append(verb.participle)
        else:
            past = self._pick(lexicon.ENGLISH_TRANSITIVE)
            rest = ["were" if patient.plural else "was", past, "by", *agent.words(_DATIVE)]
        active = [*agent.words(_NOMINATIVE), past, *patient.words(_ACCUSATIVE)]
        return _Sentence(active, [*patient.words(_NOMINATIVE), *rest, "."])

    def _phrase(self, modifier: Modifier = "") -> _Phrase:
        plural, auxiliary, tail = self._random.random() < 0.5, "", list[str]()
        if modifier == "clause":
            auxiliary, tail = self._clause(plural)
        elif modifier == "phrase":
            known = lexicon.GERMAN_PREPOSITIONS if self._is_german else lexicon.ENGLISH_PREPOSITIONS
            tail = [self._pick(known), *self._phrase().words(_DATIVE)]
        if self._is_german:
            determiners = self._pick(lexicon.GERMAN_DETERMINERS)[3 * plural :]
            one, oblique, many, dative = self._pick(lexicon.GERMAN_NOUNS)
            nouns = (many, many, dative) if plural else (one, oblique, oblique)
        else:
            determiners = (self._pick(lexicon.ENGLISH_DETERMINERS),) * 3
            noun = self._pick(lexicon.ENGLISH_NOUNS)
            nouns = (noun + ("es" if noun.endswith("s") else "s") * plural,) * 3
        return _Phrase(plural, lambda case: [determiners[case], nouns[case], *tail], auxiliary)

    def _clause(self, plural: bool) -> tuple[str, Words]:
        """A relative clause, and its auxiliary."""
        shape = self._pick(["intransitive", "has an object", "is the object"])
        other, is_object = self._phrase(), shape == "is the object"
        auxiliary, verb = self._verb(other.plural if is_object else plural, shape != "intransitive")
        agent = other.words(_NOMINATIVE) * is_object
        patient = other.words(_ACCUSATIVE) * (shape == "has an object")
        if not self._is_german:
            return auxiliary, [self._pick(["that", "who"]), *agent, auxiliary, verb, *patient]
        pronoun = "die" if plural else "den" if is_object else "der"
        return auxiliary, [",", pronoun, *agent, *patient, verb, auxiliary, ","]

    def _verb(self, plural: bool, transitive: bool) -> tuple[str, str]:
        """An auxiliary, and a verb in the form that it takes."""
        if not self._is_german:
            verbs = lexicon.ENGLISH_TRANSITIVE if transitive else lexicon.ENGLISH_INTRANSITIVE
            return ("have" if plural else "has") + self._pick(["", "n't"]), self._pick(verbs)
        verb = self._pick(lexicon.GERMAN_TRANSITIVE if transitive else lexicon.GERMAN_INTRANSITIVE)
        perfect = "haben" if plural else "hat", verb.participle
        return self._pick([perfect, ("können" if plural else "kann", verb.infinitive)])
