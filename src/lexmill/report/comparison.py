"""Several runs of each variant as means and deviations."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from lexmill.report.blocks import Block, Curves, Table
from lexmill.report.page import number

OWN = ""
"""The name of the variant that changes nothing."""

Metrics = Mapping[str, float]


def merged_metrics(runs: Mapping[str, Sequence[Metrics]]) -> dict[str, float]:
    """`VARIANT.NAME` is a mean, and `VARIANT.NAME_deviation` the sample's standard deviation."""
    merged = {}
    for variant, own in runs.items():
        for name in dict.fromkeys(name for metrics in own for name in metrics):
            key, values = _key(variant, name), [one[name] for one in own if name in one]
            merged[key] = fmean(values)
            if len(values) > 1:
                merged[f"{key}_deviation"] = stdev(values)
    return merged


def comparison(runs: Mapping[str, Sequence[Metrics]], names: Sequence[str]) -> Table:
    merged = merged_metrics(runs)

    def cell(key: str) -> str:
        shown = (merged[own] for own in (key, f"{key}_deviation") if own in merged)
        return " ± ".join(f"{value:.3f}" if abs(value) < 100 else number(value) for value in shown)

    rows = [[name, *(cell(_key(variant, name)) for variant in runs)] for name in names]
    count = max(map(len, runs.values()))
    note = f"Means and standard deviations over {count} seeds. " * (count > 1)
    note += "The run's folders, and the report below the curves, are of the first run."
    return Table("Variants", ["Metric", *map(_shown, runs)], rows, note)


def significance(
    outcomes: Mapping[str, Any], p_value: Callable[[Any, Any], float]
) -> tuple[dict[str, float], list[Table]]:
    """`A.p_over_B` for each two systems that can be compared, and a table of those if any can."""
    tested = (
        (a, b, p_value(outcomes[a], outcomes[b])) for a, b in itertools.permutations(outcomes, 2)
    )
    found = {(a, b): p for a, b, p in tested if math.isfinite(p)}
    metrics = {_key(a, f"p_over_{b or 'given'}"): p for (a, b), p in found.items()}
    rows = [[_shown(a), *(found.get((a, b), "") for b in outcomes)] for a in outcomes]
    note = "The p-value that a row's system is no better than a column's, for the first seed."
    table = Table("Significance", ["System", *map(_shown, outcomes)], rows, note)
    return metrics, [table] * bool(found)


def merged_curves(runs: Mapping[str, Sequence[Sequence[Block]]]) -> Iterator[Curves]:
    """Curves of one title in one plot, each the mean over its variant's runs."""
    plots: dict[tuple[str, str, str], dict[str, dict[float, list[float]]]] = {}
    for variant, own in runs.items():
        for curves in (b for blocks in own for b in blocks if isinstance(b, Curves)):
            lines = plots.setdefault((curves.title, curves.x_label, curves.y_label), {})
            for name, points in curves.lines.items():
                line = lines.setdefault(f"{_shown(variant)}: {name}", {})
                for x, y in points:
                    line.setdefault(x, []).append(y)
    for (title, *labels), lines in plots.items():
        means = {name: [(x, fmean(line[x])) for x in sorted(line)] for name, line in lines.items()}
        yield Curves(title, labels[0], labels[1], means)


def _key(variant: str, name: str) -> str:
    return f"{variant}.{name}" if variant else name


def _shown(variant: str) -> str:
    return variant or "as given"
