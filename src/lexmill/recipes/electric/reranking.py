"""Chooses among hypotheses with a weight that is tuned on the dev lists, and counts word errors."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from rapidfuzz.distance import Levenshtein

from lexmill.formats.writing import write_rows
from lexmill.recipes.electric.lists import condition_of
from lexmill.runtime import tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array

WEIGHTS = np.arange(1, 21) / 20
BONUSES = sorted(np.arange(-8, 25) / 4, key=abs)
RESAMPLES = 2000
_CHOSEN = pa.schema(dict.fromkeys(["id", "text"], pa.string()))


@dataclass(frozen=True)
class Lists:
    """Each array has a value for each hypothesis, and `starts` where each list's begin."""

    rows: list[Row]
    starts: Array
    recogniser: Array
    scorer: Array
    words: Array
    errors: Array

    @classmethod
    def of(cls, rows: list[Row]) -> "Lists":
        said = [(row, text.casefold().split()) for row in rows for text in row["texts"]]
        errors = [
            Levenshtein.distance((r["reference"] or "").casefold().split(), w) for r, w in said
        ]
        starts = np.cumsum([0, *(len(row["texts"]) for row in rows[:-1])])
        scores = (np.concatenate([row[key] for row in rows]) for key in ("scores", "scorer"))
        return cls(rows, starts, *scores, np.array([len(w) for _, w in said]), np.array(errors))  # type: ignore[call-arg]

    def chosen(self, weight: float, bonus: float) -> Array:
        """Of equals, the earlier."""
        scores = self.recogniser + weight * self.scorer + bonus * self.words
        sizes = np.diff(self.starts, append=len(scores))
        best = np.flatnonzero(scores == np.maximum.reduceat(scores, self.starts).repeat(sizes))
        return best[np.searchsorted(best, self.starts)]

    def wer(self, errors: Array) -> float:
        """In percent, from each list's errors."""
        return (
            100 * float(errors.sum()) / max(sum(len(r["reference"].split()) for r in self.rows), 1)
        )

    def tuned(
        self, weights: Sequence[float], bonuses: Sequence[float]
    ) -> dict[float, tuple[int, float]]:
        """For each weight, the fewest errors and the bonus that gives them."""
        return {
            weight: min(
                ((int(self.errors[self.chosen(weight, b)].sum()), b) for b in bonuses),
                key=lambda own: own[0],
            )
            for weight in weights
        }


@step(version=1)
def rerank(here: Step, name: str, sides: Sequence[Sequence[Step]], bonus: bool) -> Facts:
    """`sides` are dev and perhaps test: the lists, and a scorer's scores if there is a scorer."""
    dev, *tests = (_by_set(*own) for own in sides)
    weights, found = WEIGHTS.tolist() if len(sides[0]) > 1 else [0.0], {}
    for side, sets in zip(("dev", "test"), [dev, *tests], strict=False):
        for own, rows in sets.items():
            alike = [part for key, part in dev.items() if condition_of(key) == condition_of(own)]
            tuning = Lists.of([row for part in alike or dev.values() for row in part])
            tried = tuning.tuned(weights, BONUSES if bonus else [0.0])
            weight = min(tried, key=lambda weight: tried[weight][0])
            lists, key = Lists.of(rows), own if side in own.split("_") else f"{side}_{own}"
            chosen = lists.chosen(weight, tried[weight][1])
            texts = [text for row in rows for text in row["texts"]]
            best = ({"id": r["id"], "text": texts[n]} for r, n in zip(rows, chosen, strict=True))
            write_rows(here.path(f"files/{name}-{key}.tsv"), _CHOSEN, best)
            if all(row["reference"] is not None for row in rows):
                curve = [(w, tuning.wer(np.array(errors))) for w, (errors, _) in tried.items()]
                found[key] = _scores(lists, chosen) | {"weight": weight, "curve": curve}
                found[key]["bonus"] = float(tried[weight][1])
    return {"sets": found}


@step(version=1)
def judge_pairs(here: Step, pairs: Step, scores: Step) -> Facts:
    """How often the good sentence scores higher. A tie is half a win."""
    wins = {
        kind: [(np.sign(row["scorer"][0] - row["scorer"][1]) + 1) / 2 for row in rows]
        for kind, rows in _by_set(pairs, scores).items()
    }
    return {
        "accuracy": float(np.concatenate([*wins.values()]).mean()),
        "kinds": {kind: float(np.mean(own)) for kind, own in sorted(wins.items())},
    }


def _by_set(lists: Step, scores: Step | None = None) -> dict[str, list[Row]]:
    sets: dict[str, list[Row]] = defaultdict(list)
    scored = tables.read_rows(scores) if scores else None
    for row in tables.read_rows(lists):
        own = next(scored)["scores"] if scored else [0.0] * len(row["texts"])
        sets[row["set"]].append(row | {"scorer": own})
    return sets


def _scores(lists: Lists, chosen: Array) -> Facts:
    """The interval is of the change, over resampled utterances."""
    errors, before = lists.errors[chosen], lists.errors[lists.chosen(0, 0)]
    changes, counts = np.unique(errors - before, return_counts=True)
    drawn = np.random.default_rng(0).multinomial(len(errors), counts / len(errors), RESAMPLES)
    return {
        "wer": lists.wer(errors),
        "start": lists.wer(before),
        "oracle": lists.wer(np.minimum.reduceat(lists.errors, lists.starts)),
        "change": [lists.wer(end) for end in np.percentile(drawn @ changes, [2.5, 97.5])],
    }
