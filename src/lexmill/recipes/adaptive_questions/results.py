"""What a finished `adaptive-questions` run shows: AUC, calibration, and the generator's control."""

from collections.abc import Iterator, Mapping

import numpy as np

from lexmill.formats.records import column_key
from lexmill.recipes.adaptive_questions.checks import TARGETS
from lexmill.recipes.adaptive_questions.tutor import GENERATOR
from lexmill.report import manifests
from lexmill.report.blocks import Block, Curves, Funnel, Table
from lexmill.running import Results, model_parts
from lexmill.runtime.steps import Facts, Step

_DIAGONAL = [(0.0, 0.0), (1.0, 1.0)]


def collect_results(is_simulated: bool, steps: Mapping[str, Step]) -> Results:
    who = "simulated learners" if is_simulated else "learners"
    metrics = manifests.training_metrics(steps["train"])
    scored = {
        side: steps[n].facts() for side in ("dev", "test") if (n := f"{side}-scores") in steps
    }
    for side, facts in scored.items():
        for system, parts in facts["auc"].items():
            for part, (auc, spread) in parts.items():
                key = column_key(f"{side} {system} {part}").removesuffix("_all")
                metrics |= {f"{key}_auc": auc, f"{key}_auc_spread": spread}
    blocks = [block for side in [*scored][-1:] for block in _tracers(f"{side} {who}", scored[side])]
    parts = model_parts(steps["train"], steps["card"])
    if "control" in steps:
        metrics |= steps["control"].facts()["metrics"]
        blocks += _control(who, steps["control"].facts())
    if "generator" in steps:
        parts[steps["generator"].path("model")] = GENERATOR
    trainings = {
        "LM-KT" if n == "train" else n: steps[n]
        for n in ("train", "dkt", "generator")
        if n in steps
    }
    blocks += [
        manifests.loss_curves("Loss", trainings),
        Funnel(who.capitalize(), [manifests.stage("Read", steps["read-train"])]),
    ]
    shown = [
        f"{own.title}\n{own.as_text()}"
        for own in blocks
        if isinstance(own, Table) and not own.folded
    ]
    headline = [
        key
        for key in metrics
        if key.endswith(("lm_kt_auc", "dkt_auc")) or key.startswith(("rmse", "novel"))
    ]
    summary = "\n\n".join(shown) or "There are too few learners to hold any out for scores."
    return Results(metrics, blocks, {"model": parts}, summary, headline)


def _tracers(who: str, facts: Facts) -> Iterator[Block]:
    sizes = facts["sizes"]
    rows = [
        [name, *("{:.3f} ± {:.3f}".format(*own[part]) if part in own else "" for part in sizes)]
        for name, own in facts["auc"].items()
    ]
    note = "With the deviation over resampled learners. A seen question is one of the training log."
    yield Table(
        f"AUC on the {who}",
        ["System", *(f"{n.capitalize()} ({c:,})" for n, c in sizes.items())],
        rows,
        note,
    )
    lines = {name: [(a, b) for a, b, _ in own] for name, own in facts["calibration"].items()}
    yield Curves("Calibration", "predicted chance", "share right", lines | {"ideal": _DIAGONAL})
    yield Table(
        "LM-KT's calibration",
        ["Predicted", "Right", "Responses"],
        facts["calibration"]["lm-kt"],
        folded=True,
    )


def _control(who: str, facts: Facts) -> Iterator[Block]:
    note = (
        "LM-KT both labels and judges, so control is only as good as its calibration. `rmse` is "
        "over the mean of each learner and target. Fluency is another model's perplexity."
    )
    yield Table(
        f"The generator, for unseen {who}", ["Measure", "Value"], [*facts["metrics"].items()], note
    )
    targets = TARGETS.tolist()
    lines = {
        "each learner": [
            point for own in facts["means"] for point in zip(targets, own, strict=True)
        ],
        "mean": [*zip(targets, np.mean(facts["means"], 0).tolist(), strict=True)],
        "ideal": _DIAGONAL,
    }
    yield Curves(
        "Control", "target", "LM-KT's chance for the questions", lines, dots=["each learner"]
    )
    written = zip(targets, facts["novel"], facts["samples"], strict=True)
    rows = [[target, new, *own] for target, new, own in written]
    header = ["Target", "New", *[""] * len(facts["samples"][0])]
    yield Table("Questions for one learner", header, rows, folded=True)
    rows = [[name, 1000 * seconds, rmse] for name, (seconds, rmse) in facts["race"].items()]
    yield Table("Against ranking a pool", ["Way", "ms a learner", "RMSE of single questions"], rows)
