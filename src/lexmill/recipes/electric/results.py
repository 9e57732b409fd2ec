"""What a finished `electric` run shows: word errors, minimal pairs, speed and the loss."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lexmill.report import manifests
from lexmill.report.blocks import Block, Curves, Dots, Table
from lexmill.running import Results, model_parts
from lexmill.runtime import tables
from lexmill.runtime.steps import Facts, Step

BONUS = "bonus"
"""The name of re-ranking by length alone."""


@dataclass(frozen=True)
class Scored:
    scores: Sequence[Step]
    reranked: Step | None
    pairs: Step | None


def collect_results(trained: tuple[Step, Step] | None, scored: Mapping[str, Scored]) -> Results:
    reranked = {name: own.reranked for name, own in scored.items() if own.reranked}
    lists = {name: own.facts()["sets"] for name, own in reranked.items()}
    pairs = {name: own.pairs.facts() for name, own in scored.items() if own.pairs}
    metrics: dict[str, float] = {}
    for name, sets in lists.items():
        for key, own in sets.items():
            metrics |= {f"{key}_{what}_wer": own[what] for what in ("start", "oracle")}
            metrics |= {f"{name}_{key}_{what}": own[what] for what in ("wer", "weight")}
    metrics |= {f"{name}_pairs_accuracy": own["accuracy"] for name, own in pairs.items()}
    headline = [key for key in metrics if key.endswith(("_wer", "_accuracy"))]
    blocks = [*_about_lists(lists), *_about_pairs(pairs)]
    speeds = {name: _speed(own.scores) for name, own in scored.items() if own.scores}
    metrics |= {f"{name}_tokens_per_second": own for name, own in speeds.items()}
    folders = {"predictions": {own.path("files"): "" for own in reranked.values()}} if lists else {}
    if trained:
        metrics |= manifests.training_metrics(trained[0])
        blocks.append(manifests.loss_curves("Loss", {"model": trained[0]}))
        folders["model"] = model_parts(trained[0], trained[1])
    shown = [own.as_text() for own in blocks if isinstance(own, Table)]
    summary = "\n\n".join(shown) or f"training loss {metrics['train_loss']:.3f}"
    return Results(metrics, blocks, folders, summary, headline)


def _about_lists(lists: Mapping[str, Facts]) -> Iterator[Block]:
    if not lists:
        return
    first = next(iter(lists.values()))
    rows = [[what, *(own[what] for own in first.values()), ""] for what in ("start", "oracle")]
    for name, sets in lists.items():
        tuned = dict.fromkeys(f"{own['weight']:g}, {own['bonus']:g}" for own in sets.values())
        rows.insert(-1, [name, *(own["wer"] for own in sets.values()), "; ".join(tuned)])
    note = "`start` is the recogniser's choice, `own` the pretrained model's, `oracle` the best."
    yield Table("Word errors, in percent", ["Scorer", *first, "Weight, bonus"], rows, note)
    changes = {
        key: {n: [s[key]["wer"] - s[key]["start"], *s[key]["change"]] for n, s in lists.items()}
        for key in first
    }
    note = "With 95% intervals over resampled utterances. The dev lists chose the weights."
    yield Dots("What re-ranking changes", "word errors, in points", changes, note, line=0)
    curves = {
        f"{name}, {key}": [(weight, wer) for weight, wer in own["curve"]]
        for name, sets in lists.items()
        for key, own in sets.items()
        if name != BONUS and "dev" in key.split("_")
    }
    if curves:
        yield Curves("The scorer's weight", "weight", "word errors on dev, %", curves)


def _about_pairs(pairs: Mapping[str, Facts]) -> Iterator[Block]:
    if pairs:
        rows = [[name, own["accuracy"]] for name, own in pairs.items()]
        yield Table("Minimal pairs", ["Scorer", "Accuracy"], rows)
        kinds = {name: own["kinds"] for name, own in pairs.items()}
        yield Dots("Minimal pairs, by kind", "accuracy", kinds, line=0.5)


def _speed(scores: Sequence[Step]) -> float:
    tokens = sum(row["tokens"] for own in scores for row in tables.read_rows(own, ["tokens"]))
    return float(tokens / max(sum(own.facts()["seconds"] for own in scores), 0.01))
