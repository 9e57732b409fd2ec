"""What a finished `kalm` run shows: spans, perplexities, and what harm to the lists does."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from lexmill.recipes.kalm.settings import ABLATIONS, Settings
from lexmill.report import manifests
from lexmill.report.blocks import Block, Curves, Figures, Table
from lexmill.running import Results, model_parts
from lexmill.runtime.steps import Step
from lexmill.tagging import scores

_SYSTEMS = {"": "KALM", "prior-": "the prior alone", "lists-": "matching the lists"}


@dataclass(frozen=True)
class Tagger:
    start: Step
    training: Step
    card: Step
    found: Mapping[str, Step]
    """By set."""
    scored: Mapping[str, Step]
    """By system and set."""


def collect_results(
    settings: Settings,
    sets: Mapping[str, Step],
    taggers: Mapping[float, Tagger],
    losses: Mapping[str, tuple[Step, Step]],
) -> Results:
    """`taggers` are by the share of the lists that is harmed."""
    main, harm, tests = taggers[0], settings.damage.kind, [name for name in sets if name != "dev"]
    metrics = scores.metrics_of(main.scored) | manifests.training_metrics(main.training)
    shown = [scores.summary_table("Spans", main.scored)] if sets else []
    if perplexities := {name: math.exp(own.facts()["loss"]) for name, (_, own) in losses.items()}:
        metrics |= {f"{name}_perplexity": value for name, value in perplexities.items()}
        note = "Of one-way models with one vocabulary. Each line's end counts as a word."
        shown.append(Table("Perplexity", ["Model", "Perplexity"], [*perplexities.items()], note))
    for share, one in [*taggers.items()][1:]:
        own = scores.metrics_of(one.scored)
        metrics |= {f"{harm}_{100 * share:g}_{k}": v for k, v in own.items() if k.endswith("_f1")}
    blocks: list[Block] = [*shown]
    if len(taggers) > 1:
        blocks += [_harm_curves(harm, name, taggers) for name in tests or sets]
    for name in tests or sets:
        blocks += scores.detail_tables(name, main.scored[name], ["type"])
    sizes = {kind: f"{size:,}" for kind, size in main.start.facts()["sizes"].items()}
    trainings = {"tagger": main.training} | {name: own[0] for name, own in losses.items()}
    blocks += [Figures("Words in each vocabulary", sizes), manifests.loss_curves("Loss", trainings)]
    folders = {"model": model_parts(main.training, main.card)}
    if sets:
        folders["predictions"] = {main.scored[name].path("files"): "" for name in sets}
    summary = "\n\n".join(table.as_text() for table in shown)
    headline = [f"{name}_{key}".replace("-", "_") for name in sets for key in ("f1", "token_f1")]
    compared = tests if settings.asked_variants(ABLATIONS) else []
    counts = [one for n in compared for one in scores.sentence_counts(sets[n], main.found[n])]
    return Results(metrics, blocks, folders, summary, headline, counts or None)


def _harm_curves(harm: str, name: str, taggers: Mapping[float, Tagger]) -> Curves:
    lines = {
        text: [
            (share, one.scored[key + name].facts()["metrics"]["f1"])
            for share, one in taggers.items()
        ]
        for key, text in _SYSTEMS.items()
    }
    return Curves(f"Harm to the lists: {name}", f"share of the entries ({harm})", "span F1", lines)
