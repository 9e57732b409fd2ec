"""What a finished `artifacts` run shows. It has no pair's text, unless that is asked for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import scipy.stats

from lexmill.formats.records import column_key
from lexmill.recipes.artifacts.classifier import VIEWS
from lexmill.recipes.artifacts.clues import EXPECTED
from lexmill.report import manifests
from lexmill.report.blocks import Block, Curves, Dots, Funnel, Table
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.steps import Facts, Step

Steps = Mapping[str, Step]
_PARTS = ("full", "easy", "difficult")


def collect_results(examples: int, sides: Sequence[str], steps: Steps) -> Results:
    metrics, rows, dots = manifests.training_metrics(steps["train"]), [], defaultdict(dict)  # type: ignore[var-annotated]
    for (side, system), parts in _hits(sides, steps).items():
        cells = []
        for part in _PARTS[: 1 + 2 * ("aflite" in steps)]:
            right, count = parts[part][True], parts[part].total()
            cells += [right / count, count] if count else ["", ""]
            if count:
                key = f"{side}_{system}" + f"_{part}" * (part != "full")
                metrics |= {f"{key}_accuracy": right / count, f"{key}_rows": count}
                ends = scipy.stats.binomtest(right, count).proportion_ci(method="wilson")
                dots[part][f"{side}, {system}"] = [right / count, *ends]
        rows.append([side, system, *cells])
    columns = ["Rows", "Classifier", "Full", "Pairs", "Easy", "Pairs", "Difficult", "Pairs"]
    note = (
        "Accuracy, which is micro F1. Each classifier has the parts that AFLite found for what "
        "it reads."
    )
    scores = Table("Scores", columns[: 4 + 4 * ("aflite" in steps)], rows, note)
    blocks: list[Block] = [Dots("Accuracy", "with 95% intervals", dots), scores] * bool(rows)
    shown = [scores]
    if "heuristics" in steps:
        facts = steps["heuristics"].facts()
        shown.append(_heuristics(facts))
        blocks += [_shares(facts), shown[-1]]
        for name, own in facts["heuristics"].items():
            values = own["counts"] | {key: v for key, v in own.items() if key != "counts"}
            metrics |= {column_key(f"{name} {key}"): value for key, value in values.items()}
    blocks += _tokens(steps["pmi"].facts()["top"])
    if "aflite" in steps:
        rounds = {
            view: [*enumerate(a for _, a in own)]
            for view, own in steps["aflite"].facts()["rounds"].items()
            if own
        }
        blocks.append(Curves("AFLite", "round", "accuracy on the pairs left", rounds))
    blocks += [*(_examples(examples, sides, steps) if examples else ())]
    stages = [
        manifests.stage(side, steps[f"read-{side}"]) for side in sides if f"read-{side}" in steps
    ]
    blocks.append(Funnel("Pairs read", stages))
    folders = {"model": {steps["train"].path("model"): "", steps["card"].path("files"): ""}}
    folders["tables"] = {
        steps[name].path("files"): "" for name in ("pmi", "aflite") if name in steps
    }
    headline = [key for key in metrics if key.endswith("_accuracy")]
    return Results(metrics, blocks, folders, "\n\n".join(own.as_text() for own in shown), headline)


def _hits(sides: Sequence[str], steps: Steps) -> dict[tuple[str, str], dict[str, Counter[bool]]]:
    """By side and classifier, and then by part, how often it is right and wrong."""
    usual = Counter(
        row["label"] for row in tables.read_rows(steps["train-rows"], ["label"])
    ).most_common(1)[0][0]
    hits: dict[tuple[str, str], dict[str, Counter[bool]]] = defaultdict(
        lambda: defaultdict(Counter)
    )
    for side in (side for side in sides if f"{side}-both-labels" in steps):
        found = [tables.read_rows(steps[f"{side}-{view}-labels"], ["label"]) for view in VIEWS]
        for (row, parts), *labels in zip(_with_parts(side, steps), *found, strict=True):
            hits[side, "majority"]["full"][row["label"] == usual] += 1
            for view, own in zip(VIEWS, labels, strict=True):
                for part in {"full", parts.get(view, "full")}:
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
        yield from [Dots(f"PMI: {label}", "bits", {label: named}, note, line=0)] * bool(own)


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
