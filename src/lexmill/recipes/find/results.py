"""What a finished `find` run shows: scores before and after, and the features."""

from collections.abc import Mapping, Sequence

import numpy as np

from lexmill.formats.records import column_key
from lexmill.report import manifests
from lexmill.report.blocks import Block, Clouds, Dots, Table
from lexmill.running import Results
from lexmill.runtime.steps import Step

_MEASURES = {"accuracy": "accuracy", "macro_f1": "macro F1", "fped": "FPED", "fned": "FNED"}
SHOWN_PHRASES = 12


def collect_results(sides: Sequence[str], steps: Mapping[str, Step]) -> Results:
    models = {name: key for name, key in (("before", "train"), ("after", "tune")) if key in steps}
    scored = {
        (side, name): steps[f"{key}-{side}-scores"].facts()
        for side in sides
        for name, key in models.items()
        if f"{key}-{side}-scores" in steps
    }
    clouds, decided = steps["clouds"].facts(), steps["decide"].facts()["features"]
    off = [number + 1 for number, own in enumerate(decided) if own["reasons"]]
    metrics = manifests.training_metrics(steps["train"]) | {"features_off": len(off)}
    for (side, name), own in scored.items():  # with nothing off, the model after is the one before
        values = own["metrics"] | {f"f1 {label}": value for label, value in own["f1"].items()}
        for prefix in {"before": ["before", *[""] * (not off)], "after": [""]}[name]:
            metrics |= {
                column_key(f"{prefix} {side} {key}"): value for key, value in values.items()
            }
    rows = [[*key, *(own["metrics"].get(m, "") for m in _MEASURES)] for key, own in scored.items()]
    note = "FPED and FNED need two groups, each with rows of both classes."
    table = Table("Scores", ["Rows", "Model", *_MEASURES.values()], rows, note)
    blocks: list[Block] = [table]
    for side in dict.fromkeys(side for side, _ in scored):
        series = {
            name: {_MEASURES[key]: value for key, value in own["metrics"].items()}
            | {f"F1: {label}": value for label, value in own["f1"].items()}
            | own["rates"]
            for (rows_of, name), own in scored.items()
            if rows_of == side
        }
        blocks.append(Dots(f"Before and after: {side}", "", series))
    features, shown = [], {}
    for number, (own, fate) in enumerate(zip(clouds["features"], decided, strict=True), 1):
        favoured = clouds["labels"][np.argmax(own["weights"])]
        score = "" if fate["score"] is None else fate["score"]
        features.append(
            [
                number,
                favoured,
                float(np.ptp(own["weights"])),
                score,
                fate["rank"],
                ", ".join(fate["reasons"]),
            ]
        )
        title = f"{number}: for {favoured}" + ", switched off" * bool(fate["reasons"])
        shown[title] = dict([*own["clouds"]["positive"].items()][:SHOWN_PHRASES])
    blocks += [
        Clouds(
            "Features",
            shown,
            "Their highest phrases, which are training text. The pages in review/ have all.",
        ),
        Table("Decisions", ["Feature", "Favours", "By", "Score", "Rank", "Off for"], features),
        manifests.loss_curves("Loss", {name: steps[key] for name, key in models.items()}),
    ]
    folders = {
        "model": {steps[[*models.values()][-1]].path("model"): "", steps["card"].path("files"): ""},
        "review": {steps["clouds"].path("files"): ""},
    }
    state = f"Switched off: {', '.join(map(str, off))}" if off else "No feature is off."
    summary = (
        f"{table.as_text()}\n\n{state}\nTo judge the features, open the page in the run's review/."
    )
    headline = [key for key in metrics if key.endswith(("macro_f1", "fped", "fned", "_off"))]
    return Results(metrics, blocks, folders, summary, headline, gathered=["review"])
