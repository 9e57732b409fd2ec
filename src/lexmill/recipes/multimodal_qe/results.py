"""What a finished `multimodal-qe` run shows: each system's scores, and which is better."""

from collections.abc import Sequence
from dataclasses import dataclass

from lexmill.recipes.multimodal_qe import p_value, scoring
from lexmill.recipes.multimodal_qe.documents import on_scale
from lexmill.recipes.multimodal_qe.settings import Settings
from lexmill.report import manifests
from lexmill.report.blocks import Block, Curves, Table
from lexmill.report.comparison import significance
from lexmill.running import Results, model_parts
from lexmill.runtime import tables
from lexmill.runtime.steps import Step

_MEASURES = ("pearson", "mae", "rmse")


@dataclass(frozen=True)
class Scored:
    side: str
    units: Step
    documents: Step
    found: Step
    baselines: tuple[Step, Step] | None


def collect_results(
    settings: Settings, sides: Sequence[Scored], model: Step, card: Step
) -> Results:
    is_neural, scores, outcome = settings.network != "features", {}, None
    metrics, blocks = manifests.training_metrics(model) if is_neural else {}, list[Block]()
    for one in sides:
        units = list(tables.read_rows(one.units, ["document", "pair", "label"]))
        gold, found = [row["label"] for row in units], _filled(scoring.column(one.found, "score"))
        scores[f"{one.side}_{settings.level}"] = scoring.measures(gold, found)
        whole = scoring.column(one.documents, "label")
        systems = {"model": found}
        if settings.level == "sentence":
            means = scoring.by_document(units, _filled(scoring.column(one.found, "mqm")))
            systems["model"] = [on_scale(mqm, settings.scale) for mqm in means]
        if one.baselines:
            systems |= {name: scoring.column(one.baselines[0], name) for name in scoring.SIMPLE}
            systems["features"] = _filled(scoring.column(one.baselines[1], "score"))
        for name, own in systems.items():
            scores[f"{name}_{one.side}_document".removeprefix("model_")] = scoring.measures(
                whole, own
            )
        if one is sides[-1]:
            p_values, tested = significance(
                {n: (whole, own) for n, own in systems.items()}, p_value
            )
            metrics |= {key[6:]: p for key, p in p_values.items() if key.startswith("model.")}
            dots = {one.side: tables.spread([*zip(gold, found, strict=True)], 1000)}
            blocks += [
                *tested,
                Curves(f"Each {settings.level}", "gold", "predicted", dots, dots=[*dots]),
            ]
            outcome = (gold, found) if one.side == "test" else None
    metrics |= {f"{name}_{k}": value for name, own in scores.items() for k, value in own.items()}
    rows = [[name, *(own.get(k, "") for k in _MEASURES)] for name, own in scores.items()]
    main = Table("Scores", ["Model and rows", *_MEASURES], rows)
    blocks += [manifests.loss_curves("Loss", {"model": model})] if is_neural else []
    folders = {"model": model_parts(model, card)}
    headline = [
        f"{n}_{k}" for n, own in scores.items() if n.startswith(("dev", "test")) for k in own
    ]
    return Results(metrics, [main, *blocks], folders, main.as_text(), headline, outcome)


def _filled(scores: list[float]) -> list[float]:
    """A segment without text, which the model refuses, counts as 0."""
    return [score or 0.0 for score in scores]
