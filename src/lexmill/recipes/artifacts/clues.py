"""What gives a label away: single tokens, by PMI, and three heuristics that annotators follow."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import scipy.stats

from lexmill.formats.writing import write_rows
from lexmill.recipes.artifacts.ontology import Ontology, merged
from lexmill.recipes.artifacts.settings import Heuristics, Pmi
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.plain import plain_words

EXPECTED = {
    "hypernym": "entailment",
    "probable cause": "neutral",
    "everything is fine": "contradiction",
}
_TOKENS = pa.list_(pa.string())
_LINKED = pa.schema(
    dict.fromkeys(["id", "label"], pa.string())
    | dict.fromkeys(["premise", "hypothesis", "heuristics"], _TOKENS)
)
_PMI = pa.schema(
    {
        "token": pa.string(),
        "label": pa.string(),
        "pmi": pa.float64(),
        "count": pa.int64(),
        "share": pa.float64(),
    }
)


@dataclass(frozen=True)
class Linker:
    files: Sequence[InputFile]
    rules: Heuristics
    merge: bool

    def __call__(self, rows: Iterator[Row]) -> Iterator[Row]:
        for row in rows:
            sides = [plain_words(row[key]) for key in ("text", "pair")]
            spans = [self._ontology.link(words) if self.files else [] for words in sides]
            named, repeated = ({heading for _, _, heading in own} for own in spans)
            found = self._heuristics(named, repeated, sides[1])
            premise, hypothesis = map(merged, sides, spans) if self.merge else sides
            yield row | {"premise": premise, "hypothesis": hypothesis, "heuristics": found}

    def _heuristics(self, premise: set[str], hypothesis: set[str], words: list[str]) -> list[str]:
        trees, (causes, everywhere) = self._ontology.trees, self._concepts
        of_premise = {tree for concept in premise for tree in trees[concept]}
        of_hypothesis = {tree for concept in hypothesis for tree in trees[concept]}
        above_premise = {tree[:end] for tree in of_premise for end in range(1, len(tree))}
        conditions = tuple(start.upper() for start in self.rules.conditions)
        has_condition = any(tree[0].startswith(conditions) for tree in of_premise)
        text = f" {' '.join(words)} "
        says_fine = any(phrase in text for phrase in self._phrases)
        holds = {
            "hypernym": of_hypothesis & above_premise,
            "probable cause": has_condition and hypothesis & causes,
            "everything is fine": says_fine and (premise & hypothesis) - everywhere,
        }
        return [name for name in EXPECTED if holds[name]]

    @cached_property
    def _ontology(self) -> Ontology:
        return Ontology(self.files)

    @cached_property
    def _concepts(self) -> list[set[str | None]]:
        return [
            set(map(self._ontology.heading, own))
            for own in (self.rules.causes, self.rules.everywhere)
        ]

    @cached_property
    def _phrases(self) -> list[str]:
        return [f" {' '.join(plain_words(own))} " for own in self.rules.fine]


@step(version=1)
def link(here: Step, linker: Linker, rows: Step) -> Facts:
    return shards.map_table(here, _LINKED, rows, linker)


@step(version=1)
def rank_tokens(here: Step, linked: Step, how: Pmi) -> Facts:
    """log2 p(token, label) / (p(token) p(label)), over the hypotheses."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row in tables.read_rows(linked, ["hypothesis", "label"]):
        counts[row["label"]].update(row["hypothesis"])
    if not counts:
        raise UserError("No pair is left to train on. Lower data.held_out, or give data.dev.")
    totals, labels = sum(counts.values(), Counter()), sorted(counts)
    tokens = sorted(token for token, count in totals.items() if count >= how.least)
    raw = np.array([[counts[label][token] for token in tokens] for label in labels])
    joint, rows = raw + how.smoothing, []
    with np.errstate(divide="ignore", invalid="ignore"):
        pmi = np.log2(joint * joint.sum() / joint.sum(0) / joint.sum(1, keepdims=True))
    for label, scores, own in zip(labels, pmi, raw.tolist(), strict=True):
        ranked = [n for n in np.argsort(-scores, kind="stable") if own[n]]
        values = (
            (tokens[n], label, float(scores[n]), own[n], own[n] / totals[tokens[n]]) for n in ranked
        )
        rows.append([dict(zip(_PMI.names, one, strict=True)) for one in values])
    write_rows(here.path("files/pmi.csv"), _PMI, (row for own in rows for row in own))
    return {"top": {label: own[: how.top] for label, own in zip(labels, rows, strict=True)}}


@step(version=1)
def count_heuristics(here: Step, linked: Sequence[Step]) -> Facts:
    """Chi-square tests against equal classes, as in the paper, and against those of all pairs."""
    everyone, counts = Counter[str](), {name: Counter[str]() for name in EXPECTED}
    for row in (row for own in linked for row in tables.read_rows(own, ["label", "heuristics"])):
        everyone[row["label"]] += 1
        for name in row["heuristics"]:
            counts[name][row["label"]] += 1
    classes = dict(sorted(everyone.items()))
    return {
        "classes": classes,
        "heuristics": {n: _tested(own, classes) for n, own in counts.items()},
    }


def _tested(counts: Counter[str], classes: Mapping[str, int]) -> Facts:
    seen, shares = np.array([counts[c] for c in classes]), np.array([*classes.values()])
    found: Facts = {"counts": dict(zip(classes, seen.tolist(), strict=True))}
    if not seen.any():
        return found
    nulls = {"uniform": None, "classes": shares * seen.sum() / shares.sum()}
    for name, expected in nulls.items():
        test = scipy.stats.chisquare(seen, expected)
        found |= {f"chi2_{name}": float(test.statistic), f"p_{name}": float(test.pvalue)}
    return found
