"""What a finished `xlpe` run shows: BLEU, Kendall's tau, and alignments."""

from collections.abc import Mapping

from lexmill.formats.records import column_key
from lexmill.report import manifests
from lexmill.report.blocks import Block, Dots, Funnel, Table
from lexmill.report.translations import translation_blocks
from lexmill.running import Results
from lexmill.runtime.steps import Step

_STAGES = {
    "read-train": "Read to train on",
    "train-tokens": "Trained on",
    "read-dev": "Read as data.dev",
    "read-test": "Read as data.test",
}


def collect_results(steps: Mapping[str, Step]) -> Results:
    scored = {side: steps[name] for side in ("dev", "test") if (name := f"{side}-scores") in steps}
    metrics, blocks = translation_blocks(scored)
    folders = {"predictions": {own.path("files"): "" for own in scored.values()}} if scored else {}
    if "against-gold" in steps:
        facts = steps["against-gold"].facts()
        links = facts["links"] | (
            {"attention": steps["attention"].facts()["links"]} if "attention" in steps else {}
        )
        metrics |= {column_key(f"{name} tau"): value for name, value in facts["tau"].items()}
        metrics |= {f"{name}_{k}": value for name, own in links.items() for k, value in own.items()}
        note = (
            "Against the sure links. `cross-validated` has learnt from the other pairs' true "
            "links, `trained` from data.train."
        )
        more: list[Block] = [
            Table(
                "Links",
                ["System", "AER", "Precision", "Recall"],
                [[n, *own.values()] for n, own in links.items()],
            ),
            Table("Order", ["Reorderer", "Kendall's tau"], [*facts["tau"].items()], note),
            *[Dots("Nearness to the target's order", "Kendall's tau", {"mean": facts["tau"]})]
            * bool(facts["tau"]),
            Table(
                "Reordered", ["Source", "Cross-validated", "Target"], facts["samples"], folded=True
            ),
        ]
        blocks += more
    if "train" in steps:
        metrics |= manifests.training_metrics(steps["train"])
        blocks.append(manifests.loss_curves("Loss", {"translator": steps["train"]}))
        stages = [manifests.stage(text, steps[n]) for n, text in _STAGES.items() if n in steps]
        blocks.append(Funnel("Pairs", stages))
        parts = [steps[name].path("files") for name in ("card", "reorderer") if name in steps]
        folders["model"] = dict.fromkeys([steps["train"].path("model"), *parts], "")
    shown = (own.as_text() for own in blocks if isinstance(own, Table) and not own.folded)
    headline = [key for key in metrics if key.endswith(("_bleu", "_chrf1", "attention_aer"))]
    outcome = [*scored.values()][-1].facts()["counts"] if scored else None
    summary = "\n\n".join(shown) or "Nothing is scored, since no pair is held out."
    return Results(metrics, blocks, folders, summary, headline, outcome)
