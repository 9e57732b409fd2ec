"""The vocabulary of each type, and the prior P(type | word), from plain text and lists of names."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Step, read_versioned, step, write_versioned
from lexmill.tasks import table
from lexmill.tasks.base import Array

FILE = "lexicon.json"
SMOOTHING = 0.01
# A word belongs to each type that has this share of its prior.
MEMBER = 0.02
# What a word counts for in a longer name, and what each type gets beside its lists' evidence.
PART, UNLISTED = 0.1, 0.05
_OPENERS = {".", "!", "?", '"', "“", ":", "="}


@dataclass
class Lexicon:
    """Type 0 is the general one."""

    types: list[str]
    listed: dict[str, list[float]]
    """For each word of the lists in lower case, its weight in each type."""
    general: dict[str, float]
    """P(general | word) for the text's words that may be names. Others follow their capitals."""
    members: list[list[int]] = field(default_factory=list)
    """Each type's vocabulary."""

    def __post_init__(self) -> None:
        self.prior = lru_cache(maxsize=1 << 17)(self._prior)

    def _prior(self, word: str) -> Array:
        """Nothing is known of the text's own mark for an unknown word."""
        if word == table.UNKNOWN:
            return np.zeros(len(self.types) + 1, np.float32)
        general = self.general.get(word, float(not word[:1].isupper()))
        weights = np.add(self.listed.get(word.lower(), [0] * len(self.types)), UNLISTED)
        shares = np.array([general, *(1 - general) * weights / weights.sum()], np.float32)
        return (1 - SMOOTHING) * shares + SMOOTHING / len(shares)

    def write(self, folder: str) -> None:
        write_versioned(f"{folder}/{FILE}", {k: v for k, v in vars(self).items() if k != "prior"})


@lru_cache(maxsize=4)
def lexicon_of(model: Model) -> Lexicon:
    stored = read_versioned(f"{model.location}/{FILE}")
    return Lexicon(**{key: value for key, value in stored.items() if key != "format"})


@step(version=1)
def make_lexicon(
    here: Step,
    text: Step,
    entries: list[Step],
    types: Sequence[str],
    most: int,
    size: int,
    seed: int,
) -> Facts:
    """A model to start from. Without `types`, all words are general."""
    counts, opening = Counter[str](), Counter[str]()
    for row in tables.read_rows(text, ["words"]):
        counts.update(row["words"])
        opening.update(
            w for before, w in itertools.pairwise([".", *row["words"]]) if before in _OPENERS
        )
    listed = _listed(entries, types)
    lexicon = Lexicon(list(types), listed, _general(counts, opening, listed))
    words = list(dict.fromkeys([*table.SPECIAL, *(word for word, _ in counts.most_common(most))]))
    is_member = (
        np.array([lexicon.prior(word) >= MEMBER for word in words])
        if types
        else np.ones((len(words), 1), bool)
    )
    is_member[words.index(table.UNKNOWN)] = True
    if types and not is_member[len(table.SPECIAL) :, 1:].any():
        raise UserError("No word of the text has a capital, or is in the lists.")
    lexicon.members = [np.flatnonzero(own).tolist() for own in is_member.T]
    table.save_new_table(here, table.word_tokenizer(words), size, seed)
    lexicon.write(here.path("model"))
    return {"sizes": dict(zip(["general", *types], map(len, lexicon.members), strict=True))}


def _listed(entries: Sequence[Step], types: Sequence[str]) -> dict[str, list[float]]:
    """Roots, since a long list holds a word often only for being long."""
    weights: dict[str, Array] = defaultdict(lambda: np.zeros(len(types)))
    for row in (row for own in entries for row in tables.read_rows(own)):
        for word in row["words"]:
            share = 1 if len(row["words"]) == 1 else PART / len(row["words"])
            weights[word.lower()][types.index(row["type"])] += share * row["count"]
    return {word: np.sqrt(own).round(3).tolist() for word, own in weights.items()}


def _general(
    counts: Counter[str], opening: Counter[str], listed: dict[str, list[float]]
) -> dict[str, float]:
    """A capital marks a name, unless it opens a sentence. There, the word's other uses decide.

    In text with hardly any capitals, a listed word is a name as far as it is rare.
    """
    total = counts.total()
    if 100 * sum(n for word, n in counts.items() if word[:1].isupper() and word[1:]) < total:
        rates = {word: 1e4 * counts[word] / total for word in listed}
        return {word: own / (own + sum(listed[word]) + 1e-9) for word, own in rates.items()}
    general = {}
    for word in {*counts, *(word.capitalize() for word in counts)}:
        if word[:1].isupper():
            inside = counts[word] - opening[word]
            common = counts[word.lower()] + opening[word] / 2 + 0.5
            opens = (opening[word] + 0.5) / (counts[word] + 1)
            general[word] = round(opens * common / (common + inside + 0.5), 3)
    return dict(sorted(general.items()))
