"""Blocks that any run can make from its steps' manifests."""

from collections.abc import Iterable, Mapping
from statistics import fmean

from lexmill.report.blocks import Curves, Stage, Table
from lexmill.runtime.steps import Step


def stage(name: str, table: Step) -> Stage:
    facts = table.facts()
    return Stage(name, facts["rows_kept"], facts["rejected"], facts["samples"])


def training_metrics(training: Step) -> dict[str, float]:
    """The training loss is the mean over the last tenth of the steps."""
    facts = training.facts()
    curve, kept = facts["curve"], facts.get("kept_step", facts["steps"])
    metrics = {"train_tokens_per_second": facts["tokens"] / facts["train_seconds"]}
    metrics["train_loss"] = fmean(point["loss"] for point in curve[len(curve) * 9 // 10 :])
    if losses := [point["loss"] for point in facts["dev_curve"] if point["step"] == kept]:
        metrics["dev_loss"] = losses[0]
    return metrics


def loss_curves(title: str, trainings: Mapping[str, Step]) -> Curves:
    lines = {}
    for name, training in trainings.items():
        facts = training.facts()
        for part, key in (("training", "curve"), ("held out", "dev_curve")):
            if facts[key]:
                lines[f"{name}, {part}"] = [(point["step"], point["loss"]) for point in facts[key]]
    return Curves(title, "step", "loss", lines)


def throughput(steps: Iterable[Step]) -> Table:
    rows: list[list[str | float]] = []
    for step in steps:
        facts = step.facts()
        seconds = max(facts["seconds"], 0.01)
        rate = ""
        if "train_seconds" in facts:
            engine = "DeepSpeed" if facts["engine"] == "DeepSpeedEngine" else "torch"
            rate = f"{facts['tokens'] / facts['train_seconds']:,.0f} tokens/s"
            rate += f" ({facts['workers']} × {engine})"
        elif "rows_read" in facts:
            rate = f"{facts['rows_read'] / seconds:,.1f} rows/s"
        rows.append([step.name, f"{seconds:,.1f} s", rate, step.relative])
    note = "Times include start-up. A step that was resumed shows its last attempt."
    return Table("Throughput", ["Step", "Time", "Rate", "Folder"], rows, note)
