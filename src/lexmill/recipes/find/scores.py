"""A classifier's scores on one set: accuracy, F1, and the differences between groups."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from lexmill.metrics.fairness import equality_differences, error_rates
from lexmill.metrics.labels import f1_by_label
from lexmill.recipes.find.rows import groups_of
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import Facts, Step, step

MOST_GROUPS = 100


@step(version=1)
def score_set(
    here: Step,
    rows: Step,
    results: Step,
    lists: Mapping[str, Sequence[str]],
    positives: Sequence[str],
    least: int,
) -> Facts:
    """With several `positives`, the differences are means over them. A group needs `least` rows."""
    gold, found = (
        [row["label"] for row in tables.read_rows(own, ["label"])] for own in (rows, results)
    )
    f1 = f1_by_label(gold, found, sorted({*gold, *found}))
    accuracy = fmean(a == b for a, b in zip(gold, found, strict=True))
    members = [groups_of(row, lists) for row in tables.read_rows(rows, ["text", "group"])]
    if len(names := sorted({name for own in members for name in own})) > MOST_GROUPS:
        raise UserError(
            f"There are {len(names):,} groups, and {MOST_GROUPS} is the most. Check "
            "data.group_column."
        )
    groups = {name: np.array([name in own for own in members]) for name in names}
    groups = {name: own for name, own in groups.items() if own.sum() >= least}
    sides = [(np.array(gold) == own, np.array(found) == own) for own in positives]
    each = [equality_differences(*own, groups) for own in sides]
    gaps = {
        key: fmean(own[key] for own in each) for key in each[0] if all(key in own for own in each)
    }
    rates = {
        f"{name}: {rate.upper()}": value
        for name, mask in (groups.items() if len(sides) == 1 else ())
        for rate, value in error_rates(*(own[mask] for own in sides[0])).items()
    }
    return {
        "metrics": {"accuracy": accuracy, "macro_f1": fmean(f1.values())} | gaps,
        "f1": f1,
        "rates": rates,
    }


@step(version=1)
def check_groups(here: Step, sets: Sequence[Step], column: str) -> Facts:
    if all(row["group"] is None for own in sets for row in tables.read_rows(own, ["group"])):
        raise UserError(f"data.group_column={column}: no file has such a column.")
    return {}
