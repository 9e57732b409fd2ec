"""Tests of each measure: between groups of stories, and against numbers such as a story's age."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import scipy.stats
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.multitest import multipletests

from lexmill.formats.labels import label_key
from lexmill.recipes.narrative.measures import COUNTS, LENGTH, measured_stories
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

MOST_GROUPS = 30
_KEPT = ("group", "pairs", "numbers", "measures")


@step(version=1)
def choose_reference(here: Step, stories: Step, given: str) -> Facts:
    groups = list(dict.fromkeys(row["group"] for row in tables.read_rows(stories, ["group"])))
    if len(groups) > MOST_GROUPS:
        raise UserError(
            f"The stories are in {len(groups):,} groups, and {MOST_GROUPS} is the most. Set "
            "columns.group."
        )
    reference = label_key(given).casefold() or ("recalled" if "recalled" in groups else groups[0])
    if reference not in groups:
        raise UserError(f"No story is in the group {given!r}. {suggest(reference, groups)}")
    return {"reference": reference}


@step(version=1)
def analyse(here: Step, stories: Step, measures: Sequence[Step], reference: Step) -> Facts:
    groups: dict[str, list[Row]] = {(first := reference.facts()["reference"]): []}
    for story in measured_stories(stories, measures):
        groups.setdefault(story["group"], []).append({key: story[key] for key in _KEPT})
    names = dict.fromkeys(
        name for own in groups.values() for one in own for name in one["measures"]
    )
    means: dict[str, dict[str, float]] = defaultdict(dict)
    tests: list[Row] = []
    for name in names:
        having = {group: [s for s in own if name in s["measures"]] for group, own in groups.items()}
        for group, own in having.items():
            if own:
                means[name][group] = fmean(one["measures"][name] for one in own)
            found = {f"{group}, by {key}": test for key, test in _against_numbers(name, own)}
            if group != first:
                found = {f"{group} - {first}": _between(name, own, having[first])} | found
            tests += [{"measure": name, "comparison": k} | t for k, t in found.items() if t]
    corrected = multipletests([own["p"] for own in tests], method="holm")[1] if tests else []
    tests = [own | {"holm": float(p)} for own, p in zip(tests, corrected, strict=True)]
    return {"sizes": {g: len(own) for g, own in groups.items()}, "means": means, "tests": tests}


def _between(name: str, ours: list[Row], theirs: list[Row]) -> Row | None:
    """They count as paired if half of the smaller group is, by the column that pairs the most."""
    if min(len(ours), len(theirs)) < 3:
        return None
    left, right = (_by_pair(name, own) for own in (ours, theirs))
    gaps = defaultdict(list)
    for key in (key for key in left if key in right):
        gaps[key.partition(" ")[0]].append(left[key] - right[key])
    best = max(gaps.values(), key=len, default=[])
    is_count, having = name in COUNTS, sum(not right.keys().isdisjoint(s["pairs"]) for s in ours)
    if len(best) > 2 and 2 * having >= min(len(ours), len(theirs)):
        return _paired(is_count, *np.array(best).T)
    return _unpaired(is_count, _values(name, ours), _values(name, theirs))


def _paired(is_count: bool, gaps: Any, lengths: Any) -> Row | None:
    """The effect is Cohen's d of the differences."""
    if not (spread := gaps.std(ddof=1)):
        return None
    if is_count:
        return _fitted("paired regression", gaps, np.ones(len(gaps)), lengths, spread)
    test = scipy.stats.ttest_1samp(gaps, 0)
    return _test(
        "paired t", len(gaps), gaps.mean(), test.confidence_interval(), test.pvalue, spread
    )


def _unpaired(is_count: bool, ours: Any, theirs: Any) -> Row | None:
    """The effect is Cohen's d with the pooled deviation."""
    (values, lengths), a, b = np.vstack([ours, theirs]).T, ours[:, 0], theirs[:, 0]
    if not (spread := np.sqrt((len(a) * a.var() + len(b) * b.var()) / (len(values) - 2))):
        return None
    if is_count:
        others = np.c_[np.ones(len(values)), lengths]
        return _fitted("regression", values, np.arange(len(values)) < len(a), others, spread)
    test, change = scipy.stats.ttest_ind(a, b, equal_var=False), a.mean() - b.mean()
    return _test("Welch's t", len(values), change, test.confidence_interval(), test.pvalue, spread)


def _against_numbers(name: str, stories: list[Row]) -> Iterator[tuple[str, Row | None]]:
    """The effect is the standardised coefficient, at equal length."""
    for key in dict.fromkeys(key for story in stories for key, _ in story["numbers"]):
        having = [story for story in stories if key in dict(story["numbers"])]
        numbers = np.array([dict(story["numbers"])[key] for story in having])
        values, lengths = _values(name, having).T
        others = np.c_[np.ones(len(having)), lengths * (name != LENGTH)]
        if np.ptp(numbers):
            yield key, _fitted("regression", values, numbers, others, values.std() / numbers.std())


def _fitted(kind: str, values: Any, tested: Any, others: Any, spread: float) -> Row | None:
    """The coefficient of `tested`. Of `others`, those that say nothing new are left out."""
    others = np.c_[others]
    others = others[
        :, [n for n in range(others.shape[1]) if _rank(others[:, : n + 1]) > _rank(others[:, :n])]
    ]
    design = np.c_[tested, others].astype(float)
    if len(values) < design.shape[1] + 2 or not spread or _rank(design) < design.shape[1]:
        return None
    fit = OLS(values, design).fit()
    return _test(kind, len(values), fit.params[0], fit.conf_int()[0], fit.pvalues[0], spread)


def _rank(matrix: Any) -> int:
    return int(np.linalg.matrix_rank(matrix)) if matrix.size else 0


def _test(kind: str, n: int, change: float, ends: Any, p: float, spread: float) -> Row | None:
    effect = [float(own / spread) for own in (change, *ends)]
    found = {"test": kind, "n": n, "change": float(change), "effect": effect, "p": float(p)}
    return found if np.isfinite([*effect, p]).all() else None


def _values(name: str, stories: list[Row]) -> Any:
    """Of shape (stories, 2): the measure and the length."""
    return np.array([[own["measures"][name], own["measures"][LENGTH]] for own in stories], float)


def _by_pair(name: str, stories: list[Row]) -> dict[str, Any]:
    """Stories of one group and one pair count as their mean."""
    paired = defaultdict(list)
    for story in stories:
        for key in story["pairs"]:
            paired[key].append(story)
    return {key: _values(name, own).mean(0) for key, own in paired.items()}
