"""What a finished `find` run shows: scores before and after, and the features."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lexmill.formats.records import column_key
from lexmill.report import manifests
from lexmill.report.blocks import Block, Clouds, Dots, Table
from lexmill.running import Results, model_parts
from lexmill.runtime.steps import Facts, Step

_MEASURES = {"accuracy": "accuracy", "macro_f1": "macro F1", "fped": "FPED", "fned": "FNED"}
SHOWN_PHRASES = 12


def collect_results(sides: Sequence[str], steps: Mapping[str, Step]) -> Results:
    models = {name: key for name, key in (("before", "train"), ("after", "tune")) if key in steps}
    final = [*models][-1]
    scored = {
        (side, name): steps[f"{key}-{side}-scores"].facts()
        for side in sides
        for name, key in models.items()
        if f"{key}-{side}-scores" in steps
    }
    clouds, decided = steps["clouds"].facts(), steps["decide"].facts()["features"]
    off = [number for number, own in enumerate(decided, 1) if own["reasons"]]
    metrics = manifests.training_metrics(steps["train"]) | {"features_off": len(off)}
    for (side, name), own in scored.items():
        values = own["metrics"] | {f"f1 {label}": value for label, value in own["f1"].items()}
        if name == "before":
            metrics |= {column_key(f"before {side} {key}"): v for key, v in values.items()}
        if name == final:
            metrics |= {column_key(f"{side} {key}"): v for key, v in values.items()}
    rows = [[*key, *(own["metrics"].get(m, "") for m in _MEASURES)] for key, own in scored.items()]
    note = "FPED and FNED need two groups, each with rows of both classes."
    table = Table("Scores", ["Rows", "Model", *_MEASURES.values()], rows, note)
    blocks = [
        table,
        *_before_and_after(scored),
        *_features(clouds, decided),
        manifests.loss_curves("Loss", {name: steps[key] for name, key in models.items()}),
    ]
    folders = {
        "model": model_parts(steps[models[final]], steps["card"]),
        "review": {steps["clouds"].path("files"): ""},
    }
    scores = table.as_text() if rows else "No row is held out. Give data.test to get scores."
    state = f"Switched off: {', '.join(map(str, off))}" if off else "No feature is off."
    summary = f"{scores}\n\n{state}\nTo judge the features, open the page in the run's review/."
    headline = [key for key in metrics if key.endswith(("macro_f1", "fped", "fned", "_off"))]
    return Results(metrics, blocks, folders, summary, headline, gathered=["review"])


def _before_and_after(scored: Mapping[tuple[str, str], Facts]) -> Iterator[Block]:
    series: dict[str, Facts] = defaultdict(dict)
    for (side, name), own in scored.items():
        values = {_MEASURES[key]: value for key, value in own["metrics"].items()}
        values |= {f"F1: {label}": value for label, value in own["f1"].items()}
        series[side][name] = values | own["rates"]
    return (Dots(f"Before and after: {side}", "", own) for side, own in series.items())


def _features(clouds: Facts, decided: Sequence[Facts]) -> Iterator[Block]:
    rows, shown = [], {}
    for number, (own, fate) in enumerate(zip(clouds["features"], decided, strict=True), 1):
        favoured, margin = clouds["labels"][np.argmax(own["weights"])], np.ptp(own["weights"])
        score, reasons = "" if fate["score"] is None else fate["score"], ", ".join(fate["reasons"])
        rows.append([number, favoured, float(margin), score, fate["rank"], reasons])
        title = f"{number}: for {favoured}{', switched off' if reasons else ''}"
        shown[title] = dict([*own["clouds"]["positive"].items()][:SHOWN_PHRASES])
    note = "Their highest phrases, which are training text. The pages in review/ have all."
    yield Clouds("Features", shown, note)
    yield Table("Decisions", ["Feature", "Favours", "By", "Score", "Rank", "Off for"], rows)
