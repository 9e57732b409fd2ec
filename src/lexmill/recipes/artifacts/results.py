"""What a finished `artifacts` run shows. It has no pair's text, unless that is asked for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import scipy.stats

from lexmill.formats.records import column_key
from lexmill.recipes.artifacts.classifier import VIEWS
from lexmill.recipes.artifacts.clues import EXPECTED
from lexmill.report import manifests
from lexmill.report.blocks import Block, Curves, Dots, Funnel, Table
from lexmill.running import Results, model_parts
from lexmill.runtime import tables
from lexmill.runtime.steps import Facts, Step

Steps = Mapping[str, Step]
Hits = dict[tuple[str, str], dict[str, Counter[bool]]]
"""By side and classifier, and then by part, how often it is right and wrong."""
_PARTS = ("full", "easy", "difficult")


def collect_results(examples: int, sides: Sequence[str], steps: Steps) -> Results:
    metrics = manifests.training_metrics(steps["train"])
    blocks: list[Block] = []
    if hits := _hits(sides, steps):
        metrics |= _accuracies(hits)
        blocks += [_intervals(hits), _scores(hits, _PARTS if "aflite" in steps else _PARTS[:1])]
    if "heuristics" in steps:
        facts = steps["heuristics"].facts()
        blocks += [_shares(facts), _heuristics(facts)]
        for name, own in facts["heuristics"].items():
            values = own["counts"] | {key: v for key, v in own.items() if key != "counts"}
            metrics |= {column_key(f"{name} {key}"): value for key, value in values.items()}
    summary = [own.as_text() for own in blocks if isinstance(own, Table)]
    if not hits:
        summary.append("No pair is held out. Give data.test to score the classifiers.")
    blocks += _tokens(steps["pmi"].facts()["top"])
    if "aflite" in steps:
        blocks.append(_rounds(steps["aflite"].facts()["rounds"]))
    if examples:
        blocks += _examples(examples, sides, steps)
    read = (side for side in sides if f"read-{side}" in steps)
    blocks.append(Funnel("Pairs read", [manifests.stage(s, steps[f"read-{s}"]) for s in read]))
    folders = {
        "model": model_parts(steps["train"], steps["card"]),
        "tables": {steps[name].path("files"): "" for name in ("pmi", "aflite") if name in steps},
    }
    headline = [key for key in metrics if key.endswith("_accuracy")]
    return Results(metrics, blocks, folders, "\n\n".join(summary), headline)


def _accuracies(hits: Hits) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for (side, system), parts in hits.items():
        for part, own in parts.items():
            key = f"{side}_{system}_{part}".removesuffix("_full")
            metrics |= {f"{key}_accuracy": own[True] / own.total(), f"{key}_rows": own.total()}
    return metrics


def _intervals(hits: Hits) -> Dots:
    series: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for (side, system), parts in hits.items():
        for part in filter(parts.__contains__, _PARTS):
            test = scipy.stats.binomtest(parts[part][True], parts[part].total())
            series[part][f"{side}, {system}"] = [
                test.k / test.n,
                *test.proportion_ci(method="wilson"),
            ]
    return Dots("Accuracy", "with 95% intervals", series)


def _scores(hits: Hits, shown: Sequence[str]) -> Table:
    rows = []
    for key, parts in hits.items():
        row: list[str | float] = [*key]
        for own in map(parts.get, shown):
            row += [own[True] / own.total(), own.total()] if own else ["", ""]
        rows.append(row)
    columns = [name for part in shown for name in (part.capitalize(), "Pairs")]
    note = (
        "Accuracy, which is micro F1. Each classifier has the parts that AFLite found for what "
        "it reads."
    )
    return Table("Scores", ["Rows", "Classifier", *columns], rows, note)


def _rounds(rounds: Facts) -> Curves:
    lines = {
        view: [(number, accuracy) for number, (_, accuracy) in enumerate(own, 1)]
        for view, own in rounds.items()
        if own
    }
    return Curves("AFLite", "round", "accuracy on the pairs left", lines)


def _hits(sides: Sequence[str], steps: Steps) -> Hits:
    trained = Counter(row["label"] for row in tables.read_rows(steps["train-rows"], ["label"]))
    usual = trained.most_common(1)[0][0]
    hits: Hits = defaultdict(lambda: defaultdict(Counter))
    for side in (side for side in sides if f"{side}-both-labels" in steps):
        found = [tables.read_rows(steps[f"{side}-{view}-labels"], ["label"]) for view in VIEWS]
        for (row, parts), *labels in zip(_with_parts(side, steps), *found, strict=True):
            hits[side, "majority"]["full"][row["label"] == usual] += 1
            for view, own in zip(VIEWS, labels, strict=True):
                for part in filter(None, ["full", parts.get(view)]):
                    hits[side, view][part][row["label"] == own["label"]] += 1
    return hits


def _with_parts(side: str, steps: Steps) -> Iterator[tuple[Facts, Facts]]:
    parts = (
        tables.read_rows(steps["aflite"], where=("split", side)) if "aflite" in steps else iter(())
    )
    return ((row, next(parts, {})) for row in tables.read_rows(steps[f"{side}-rows"]))


def _heuristics(facts: Facts) -> Table:
    rows = [
        [
            name,
            EXPECTED[name],
            *own["counts"].values(),
            own.get("chi2_uniform", ""),
            *(f"{own[p]:.2g}" if p in own else "" for p in ("p_uniform", "p_classes")),
        ]
        for name, own in facts["heuristics"].items()
    ]
    columns = [
        "Heuristic",
        "Expected",
        *facts["classes"],
        "Chi-square",
        "p, uniform",
        "p, the set's classes",
    ]
    note = (
        "Matching pairs of all splits. If the classes differ in size, read the last column. "
        "Under 5 pairs a class, read none."
    )
    return Table("Heuristics", columns, rows, note)


def _shares(facts: Facts) -> Dots:
    counts = {"all pairs": facts["classes"]} | {
        n: own["counts"] for n, own in facts["heuristics"].items()
    }
    series = {
        label: {
            name: own[label] / total for name, own in counts.items() if (total := sum(own.values()))
        }
        for label in facts["classes"]
    }
    return Dots("The classes of the pairs that match a heuristic", "share", series)


def _tokens(top: Facts) -> Iterator[Block]:
    for label, own in top.items():
        named = {f"{r['token']}  ({r['count']:,}, {r['share']:.0%})": r["pmi"] for r in own}
        note = "With each token's count in this class, and the share of its uses that this is."
        if own:
            yield Dots(f"PMI: {label}", "bits", {label: named}, note, line=0)


def _examples(count: int, sides: Sequence[str], steps: Steps) -> Iterator[Table]:
    kinds = defaultdict(list)
    for side in sides:
        linked = tables.read_rows(steps[f"{side}-linked"], ["heuristics"])
        for (row, parts), own in zip(_with_parts(side, steps), linked, strict=True):
            for kind in filter(None, [*own["heuristics"], parts.get("hypothesis")]):
                kinds[kind].append([row[key] for key in ("text", "pair", "label")])
    for kind, rows in kinds.items():
        yield Table(
            f"Examples: {kind}", ["Premise", "Hypothesis", "Label"], tables.spread(rows, count)
        )
