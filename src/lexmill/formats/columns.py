"""Which of a table's columns hold a task's text, its second text and its label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from lexmill.formats.records import Record, column_key, keys_of
from lexmill.runtime.errors import UserError

Kind = Literal["classify", "regress", "tag", "qa", "causal_lm", "masked_lm", "seq2seq", "embed"]

ROLES = ("text", "pair", "label")
_TEXT = "text sentence sentence1 sentence_a premise review content body src source input"
_PAIR = "pair text_pair sentence2 sentence_b hypothesis"
_WRITTEN = "tgt completion response output answer summary translation target"
# For each kind, the usual names of each role's column. The first that a file has is taken.
_USUAL: dict[Kind, tuple[str, str, str]] = {
    "classify": (_TEXT, _PAIR, "label labels gold_label class sentiment category target"),
    "regress": (_TEXT, _PAIR, "label score rating target"),
    "tag": (f"words tokens {_TEXT}", "", "tags ner_tags label labels"),
    "qa": (f"context {_TEXT}", "question pair", "answers answer label"),
    "causal_lm": (f"prompt {_TEXT}", "", f"{_WRITTEN} label text"),
    "masked_lm": (_TEXT, "", ""),
    "seq2seq": (f"prompt {_TEXT}", "", f"label {_WRITTEN}"),
    "embed": (f"query anchor {_TEXT}", f"{_PAIR} positive tgt text", "label score"),
}
# These often mean something else, so they are taken only if no other column is left.
_VAGUE = {"source", "input", "target", "category"}


@dataclass(frozen=True)
class Columns:
    """Names, or numbers from 1. An empty one is looked for under its usual names."""

    text: str = ""
    pair: str = ""
    label: str = ""


@dataclass(frozen=True)
class Layout:
    """The `known` names, such as those that a model was trained on, go before the usual ones.

    Of those, the layouts come first whose text and pair a file has both.
    """

    kind: Kind
    labelled: bool
    columns: Columns
    known: Sequence[Columns] = ()
    where: str = "data."
    """What the keys of the columns' settings start with, for labelled rows."""

    @cached_property
    def given(self) -> list[str]:
        return [column_key(name) for name in vars(self.columns).values()]

    @cached_property
    def names(self) -> list[list[str]]:
        """What each role's column may be called."""
        known = (" ".join(column_key(vars(own)[role]) for own in self.known) for role in ROLES)
        roles = zip(self.given, known, _USUAL[self.kind], strict=True)
        return [[key] if key else f"{old} {usual}".split() for key, old, usual in roles]

    @property
    def numbered(self) -> int:
        """The last column that is asked for by number, or 0."""
        return max((int(n) for names in self.names for n in names if n.isdecimal()), default=0)

    @property
    def header(self) -> list[str]:
        """The names that show a line to be the header."""
        usual = " ".join(_USUAL[self.kind]).split() if self.numbered else []
        return [name for names in self.names for name in names if not name.isdecimal()] + usual

    def keys(self, record: Record) -> list[str]:
        """Each role's key in a record; empty for a role that it lacks and can do without."""
        present, keys = keys_of(record), list[str]()
        places = {str(number): key for number, key in enumerate(present, 1)}

        def is_partial(own: Columns) -> bool:
            return any(name and column_key(name) not in present for name in (own.text, own.pair))

        ranked = replace(self, known=sorted(self.known, key=is_partial))
        for given, names in zip(self.given, ranked.names, strict=True):
            found = [places[given]] if given in places else [n for n in names if n in present]
            keys.append(next((key for key in found if key not in keys), ""))
        is_plain_text = self.kind == "causal_lm" and keys[0] in ("text", "content", "body")
        if not self.labelled or (is_plain_text and not self.given[2]):
            keys[2] = ""
        for role, key, given, is_needed in zip(
            ROLES, keys, self.given, self._needed(keys), strict=True
        ):
            if not key and (is_needed or given):
                raise UserError(
                    f"{record.file} has no {given or role} column among "
                    f"{', '.join(present)[:300]}. {self.remedy(role)}"
                )
            rivals = self.labelled and not given and key in _VAGUE and self.unused(record, keys)
            if rivals:
                raise UserError(
                    f"{record.file}: the {role} may be in {key!r}, or in "
                    f"{', '.join(map(repr, rivals))[:300]}. {self.remedy(role)}"
                )
        return keys

    def unused(self, record: Record, keys: list[str]) -> list[str]:
        rest = (key for key in keys_of(record) if key not in keys)
        return [key for key in rest if key.rpartition("_")[2] not in ("", "id", "idx", "index")]

    def remedy(self, role: str) -> str:
        return f"Set {self.where * self.labelled}{role}_column to its name, or its number from 1."

    def _needed(self, keys: list[str]) -> tuple[bool, bool, bool]:
        learns_from_text = self.kind.endswith("_lm") and keys[0] != "prompt"
        does_without = learns_from_text or (self.kind == "embed" and bool(keys[1]))
        return True, self.kind == "qa", self.labelled and not does_without
