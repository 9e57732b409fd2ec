"""What a finished `cast` run shows: BLEU and exact match, for seen and unseen headers."""

from collections.abc import Mapping
from typing import Any

from lexmill.formats.records import column_key
from lexmill.report import manifests
from lexmill.report.blocks import Block, Dots, Figures, Table
from lexmill.report.translations import translation_blocks
from lexmill.running import Results, model_parts
from lexmill.runtime.steps import Step


def collect_results(steps: Mapping[str, Step]) -> Results:
    scored = {side: steps[name] for side in ("dev", "test") if (name := f"{side}-scores") in steps}
    parts = {
        n.removesuffix("-parts"): own.facts()["parts"]
        for n, own in steps.items()
        if n.endswith("-parts")
    }
    metrics, shown = translation_blocks(scored)
    rows: list[list[Any]] = [
        [name, part, *scores.values()]
        for name, own in parts.items()
        for part, scores in own.items()
    ]
    for name, part, _, bleu, exact in rows:
        key = column_key(name if part == "all" else f"{name} {part}")
        metrics |= {f"{key}_bleu": bleu, f"{key}_exact": exact}
    note = (
        "A seen header is also in a training table. `lookup` is its commonest translation there, "
        "or else a copy."
    )
    table = Table("Scores", ["Rows", "Headers", "Count", "BLEU", "Exact"], rows, note)
    read = steps["read-train"].facts()
    series = {
        name: {part: scores["bleu"] for part, scores in own.items()} for name, own in parts.items()
    }
    blocks: list[Block] = [
        table,
        *[Dots("Seen and unseen headers", "BLEU", series)] * bool(rows),
        *shown[1:],
    ]
    blocks.append(
        Figures(
            "Data", {"headers": f"{read['rows_kept']:,}", "with values": f"{read['with_values']:,}"}
        )
    )
    folders = {"predictions": {own.path("files"): "" for own in scored.values()}} if scored else {}
    if "train" in steps:
        metrics |= manifests.training_metrics(steps["train"])
        blocks.append(
            manifests.loss_curves("Loss", {n: steps[n] for n in ("first", "train") if n in steps})
        )
        folders["model"] = model_parts(steps["train"], steps["card"])
    headline = [
        k for k in metrics if k.endswith(("_bleu", "_exact")) and not k.startswith("lookup")
    ]
    outcome = [*scored.values()][-1].facts()["counts"] if scored else None
    summary = table.as_text() if rows else "Nothing is scored, since no table is held out for it."
    return Results(metrics, blocks, folders, summary, headline, outcome)
