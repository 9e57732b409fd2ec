"""What a finished `narrative` run shows: effects, means, the flow's curve, matches and themes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from lexmill.formats.records import column_key
from lexmill.recipes.narrative.settings import Flow
from lexmill.report import manifests
from lexmill.report.blocks import Block, Clouds, Curves, Dots, Funnel, Table
from lexmill.running import Results, model_parts
from lexmill.runtime import tables
from lexmill.runtime.steps import Facts, Step

SAMPLES = 15


def collect_results(flow: Flow, steps: Mapping[str, Step]) -> Results:
    metrics: dict[str, float] = {}
    blocks: list[Block] = []
    folders = {}
    if "tests" in steps:
        facts = steps["tests"].facts()
        for name, own in facts["means"].items():
            metrics |= {column_key(f"{group} {name}"): mean for group, mean in own.items()}
        for own in facts["tests"]:
            key = column_key(f"{own['comparison']} {own['measure']}")
            metrics |= {
                f"{key}_effect": own["effect"][0],
                f"{key}_p": own["p"],
                f"{key}_holm": own["holm"],
            }
        blocks += [*_tests(facts), *_details(flow, steps)]
        folders["measures"] = {
            steps[n].path("files"): "" for n in ("measures", "commonsense") if n in steps
        }
    if "train" in steps:
        f1 = {
            name.removesuffix("-scores"): own.facts()["metrics"]["token_f1"]
            for name, own in steps.items()
            if name.endswith("-scores")
        }
        metrics |= {column_key(f"{name} f1"): value for name, value in f1.items()}
        metrics |= manifests.training_metrics(steps["train"])
        note = "Of words, in books that were not trained on. `lookup` is each word's commonest tag."
        if f1:
            blocks.append(Table("The tagger of events", ["Rows", "F1"], [*f1.items()], note))
        blocks.append(manifests.loss_curves("Loss", {"tagger": steps["train"]}))
        folders["model"] = model_parts(steps["train"], steps["card"])
    shown = (own.as_text() for own in blocks if isinstance(own, Table) and not own.folded)
    headline = [key for key in metrics if key.endswith(("_effect", "_f1"))]
    return Results(metrics, blocks, folders, "\n\n".join(shown), headline)


def _tests(facts: Facts) -> Iterator[Block]:
    effects: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for own in facts["tests"]:
        effects[own["comparison"]][own["measure"]] = own["effect"]
    if effects:
        note = (
            "Cohen's d between groups, or a standardised coefficient, with 95% intervals before "
            "Holm's correction."
        )
        yield Dots("Effects", "effect", effects, note, line=0)
    groups = [f"{group} ({size:,})" for group, size in facts["sizes"].items()]
    means = [
        [name, *(own.get(g, "") for g in facts["sizes"])] for name, own in facts["means"].items()
    ]
    yield Table("Means", ["Measure", *groups], means)
    rows = [
        [
            *map(own.get, ("comparison", "measure", "test", "n", "change")),
            own["effect"][0],
            *(f"{own[p]:.2g}" for p in ("p", "holm")),
        ]
        for own in sorted(facts["tests"], key=lambda own: own["comparison"])
    ]
    if rows:
        columns = ["Comparison", "Measure", "Test", "n", "Change", "Effect", "p", "Holm"]
        note = (
            f"Regressions hold the length equal. Holm's correction is over all {len(rows)} tests."
        )
        yield Table("Tests", columns, rows, note)


def _details(flow: Flow, steps: Mapping[str, Step]) -> Iterator[Block]:
    if "flow" in steps and flow.curve:
        curves = defaultdict(list)
        both = (
            tables.read_rows(steps["stories"], ["group"]),
            tables.read_rows(steps["flow"], ["curve"]),
        )
        for story, own in zip(*both, strict=True):
            curves[story["group"]].append(own["curve"][:-1])
        lines = {group: list(enumerate(np.mean(own, 0).tolist())) for group, own in curves.items()}
        yield Curves("Flow by the length of the history", "sentences before", "nats a token", lines)
    if themes := steps["themes"].facts()["themes"]:
        yield Clouds("Themes", themes, "RAKE's phrases in the summaries.")
    if "commonsense" in steps:
        matches = [
            own
            for row in tables.read_rows(steps["commonsense"], ["matches"])
            for own in row["matches"]
        ]
        rows = [[*own.values()][1:] for own in tables.spread(matches, SAMPLES)]
        columns = ["Sentence", "Event", "Relation", "Inference", "Nearby sentence"]
        note = f"Evenly spaced among all {len(matches):,}, which measures/matches.csv has."
        yield Table("Commonsense matches", columns, rows, note, folded=True)
    yield Funnel(
        "Data",
        [manifests.stage(n.capitalize(), steps[n]) for n in ("stories", "atomic") if n in steps],
    )
