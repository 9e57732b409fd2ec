"""The main clause of a parsed English sentence, from spaCy's labels or Universal Dependencies'."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lexmill.formats.treebank import Word

FINITE = ("VBZ", "VBP", "VBD", "MD")
_AUXILIARIES = ("aux", "auxpass", "aux:pass", "cop")
_SUBJECTS = ("nsubj", "nsubjpass", "nsubj:pass")
_APART = ("conj", "cc", "parataxis", "discourse", "intj", "dep", "meta", "vocative")
_UNFIT = ("expl", "csubj", "csubjpass", "mark")


def words_of(doc: Any) -> list[Word]:
    """A spaCy token's `features` are its type of entity."""
    return [
        Word(
            t.text,
            t.lemma_,
            t.tag_,
            t.pos_,
            t.ent_type_,
            -1 if t.head == t else t.head.i,
            t.dep_,
            bool(t.whitespace_),
        )
        for t in doc
    ]


@dataclass(frozen=True)
class Clause:
    """Each part is the place of its head word."""

    words: Sequence[Word]
    root: int
    subject: int
    finite: int

    @classmethod
    def of(cls, words: Sequence[Word]) -> "Clause | None":
        """If it is a plain statement, whose subject comes before its verb."""
        roots = [at for at, word in enumerate(words) if word.head < 0]
        if len(roots) != 1 or any(word.form in '?:;"“”' for word in words):
            return None
        under = [(at, word.relation) for at, word in enumerate(words) if word.head == roots[0]]
        subjects = [at for at, relation in under if relation in _SUBJECTS]
        finite = min([at for at, relation in under if relation in _AUXILIARIES] + roots)
        if len(subjects) != 1 or subjects[0] > finite or words[finite].pos not in FINITE:
            return None
        if any(own in _UNFIT or (own == "ccomp" and at < finite) for at, own in under):
            return None
        return cls(words, roots[0], subjects[0], finite)

    def under(self, head: int, *relations: str) -> list[int]:
        return [
            at
            for at in self._children[head]
            if not relations or self.words[at].relation in relations
        ]

    def phrase(self, head: int) -> set[int]:
        found = [head]
        for at in found:
            found += self._children[at]
        return set(found)

    @cached_property
    def opening(self) -> list[int]:
        """The heads of what comes before the subject."""
        return [at for at in self.under(self.root) if at < self.subject]

    @cached_property
    def kept(self) -> set[int]:
        """Without what opens it, without a second clause, and without what a comma sets off."""
        dropped = {*self.opening, *self.under(self.root, *_APART)}
        kept = set(range(len(self.words))).difference(*map(self.phrase, dropped))
        starts = (min(self.phrase(at)) for at in self.under(self.root) if at > self.root)
        commas = [at for start in starts for at in (start, start - 1) if self.words[at].form == ","]
        return {at for at in kept if at < min(commas, default=len(self.words))}

    @cached_property
    def complement(self) -> set[int]:
        """Of `be`: what the subject is said to be. In Universal Dependencies it is the root."""
        if not self.under(self.root, "cop"):
            return set().union(*map(self.phrase, self.under(self.root, "attr")))
        is_noun = self.words[self.root].pos.startswith("NN") and not self.under(self.root, "case")
        verb = max(self.under(self.root, *_AUXILIARIES))
        return {at for at in self.kept if at > verb} if is_noun else set()

    def prepositional(self) -> list[tuple[int, int, int]]:
        """The verb's phrases in order: each one's head, its preposition and its noun."""
        found = [
            (at, at, noun)
            for at in self.under(self.root, "prep")
            for noun in self.under(at, "pobj")[:1]
        ]
        found += [
            (at, case, at)
            for at in self.under(self.root, "obl")
            for case in self.under(at, "case")[:1]
        ]
        return sorted(found)

    def text(self, places: Iterable[int], forms: dict[int, str] | None = None) -> str:
        """Those words in that order, without commas and stops at their ends."""
        text, before = "", -2
        for at in places:
            word = self.words[at]
            form = (forms or {}).get(at, word.form)
            is_common = (
                at == 0
                and not word.pos.startswith("NNP")
                and form[1:] == form[1:].lower()
                and form != "I"
            )
            is_glued = (before == at - 1 and not self.words[before].is_spaced) or form in ",."
            text, before = text + " " * (not is_glued) + (form.lower() if is_common else form), at
        return text.strip(" ,.!-–")

    @cached_property
    def _children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in range(len(self.words) + 1)]
        for at, word in enumerate(self.words):
            children[word.head].append(at)
        return children
