"""What a finished `finetune` run shows: its metrics, its report and its printed summary."""

import math
from collections.abc import Mapping

from lexmill.formats.columns import Kind
from lexmill.report import manifests
from lexmill.report.blocks import Block, Figures, Funnel, Table
from lexmill.running import Results, model_parts
from lexmill.runtime import tables
from lexmill.runtime.steps import Step

_TRAININGS = {"train-frozen": "frozen stage", "train": "model"}
_STAGES = {
    "read-train": "Rows read",
    "train-rows": "Rows that are not held out",
    "train-tokens": "Windows to train on",
}


def collect_results(kind: Kind, steps: Mapping[str, Step]) -> Results:
    training, scores = steps["train"].facts(), _scores(kind, steps)
    metrics = scores | manifests.training_metrics(steps["train"])
    metrics |= {
        f"{s}_rows": tables.count_rows(steps[f"{s}-rows"])
        for s in ("train", "dev", "test")
        if f"{s}-rows" in steps
    }
    figures = {name.replace("_", " "): f"{value:.3f}" for name, value in scores.items()}
    note = f"The model is that of step {training['kept_step']:,} of {training['steps']:,}."
    trainings = {text: steps[name] for name, text in _TRAININGS.items() if name in steps}
    blocks: list[Block] = [
        Figures("Scores", figures, note),
        manifests.loss_curves("Loss", trainings),
        Funnel(
            "Training data", [manifests.stage(text, steps[name]) for name, text in _STAGES.items()]
        ),
    ]
    if scored := steps.get("test-scores") or steps.get("dev-scores"):
        side, facts = scored.name.partition("-")[0], scored.facts()
        if by_label := facts.get("f1"):
            title, rows = f"F1 by label, on {side}", [*by_label.items()]
            blocks.append(Table(title, ["Label", "F1"], rows, folded=len(rows) > 20))
        if samples := facts.get("samples"):
            blocks.append(
                Table(f"Samples from {side}", ["Input", "Expected", "Predicted"], samples)
            )
    dropped = steps["train-tokens"].facts()["rejected"]
    lines = [f"Left out of training, {count:,} rows: {why}" for why, count in dropped.items()]
    lines += [f"{name:20}{value:.3f}" for name, value in scores.items()] or [
        "No rows are held out, so there are no scores."
    ]
    folders = {"model": model_parts(steps["train"], steps["card"])}
    return Results(metrics, blocks, folders, "\n".join(lines), list(scores))


def _scores(kind: Kind, steps: Mapping[str, Step]) -> dict[str, float]:
    losses = {"dev": manifests.training_metrics(steps["train"]).get("dev_loss")}
    losses["test"] = steps["test-loss"].facts()["loss"] if "test-loss" in steps else None
    scores: dict[str, float] = {}
    for side, loss in losses.items():
        if scored := steps.get(f"{side}-scores"):
            scores |= {f"{side}_{name}": value for name, value in scored.facts()["metrics"].items()}
        elif loss is not None and kind in ("causal_lm", "masked_lm"):
            scores |= {f"{side}_loss": loss, f"{side}_perplexity": math.exp(min(loss, 100))}
    return scores
