"""What a finished `word-qe` run shows: its scores, the matrix of transfer and few-shot curves."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean

from lexmill.formats.records import column_key
from lexmill.recipes.word_qe.scoring import MEASURES, PARTS
from lexmill.report import manifests
from lexmill.report.blocks import Block, Curves, Table
from lexmill.running import Results, model_parts
from lexmill.runtime.steps import Step

ALL = "all"
MAIN = "word_f1_multi"
_STARTS = {"others": "from the other pairs' model", "scratch": "from scratch"}

Scores = Mapping[str, Mapping[str, float]]
"""By set and by measure."""


@dataclass(frozen=True)
class Trained:
    training: Step
    scores: Step

    def tested(self) -> Scores:
        return {name: own for name, own in self.scores.facts()["scores"].items() if name != "dev"}


def collect_results(
    models: Mapping[str, Trained],
    few_shot: Mapping[str, Mapping[str, Mapping[int, Trained]]],
    looked_up: Mapping[str, Step],
    card: Step,
) -> Results:
    main = models[ALL]
    scores = main.scores.facts()["scores"]
    known = {name: step.facts()["scores"] for name, step in looked_up.items()}
    metrics = manifests.training_metrics(main.training) | _flat("", scores) | _flat("lookup", known)
    if known:
        metrics[f"test_{MAIN}"] = fmean(scores[name][MAIN] for name in known)
        metrics[f"lookup_test_{MAIN}"] = fmean(own[MAIN] for own in known.values())
    rows = [
        [name + " (look-up)" * (side is known), *(side[name][f"{part}_f1_multi"] for part in PARTS)]
        for name in scores
        for side in (scores, known)
        if name in side
    ]
    note = "`target` is the translation's words and gaps together."
    shown = [Table("F1-multi", ["Set", *PARTS], rows, note)]
    if len(models) > 1:
        matrix: list[list[str | float]] = [
            [n, *(own[MAIN] for own in one.tested().values())] for n, one in models.items()
        ]
        note = "F1-multi of the translation's words. A row is a model, and a column a test set."
        shown.append(Table("Transfer", ["Trained on", *main.tested()], matrix, note))
    blocks: list[Block] = [*shown, *_curves(few_shot), _all_measures(scores)]
    others = {name: one.tested() for name, one in models.items() if name != ALL}
    for pair, starts in few_shot.items():
        for start, own in starts.items():
            others |= {f"{start} {n}-{pair}": one.tested() for n, one in own.items() if n}
    for name, tested in others.items():
        metrics |= {key: value for key, value in _flat(name, tested).items() if key.endswith(MAIN)}
    blocks.append(manifests.loss_curves("Loss", {"model": main.training}))
    folders = {"model": model_parts(main.training, card)}
    folders |= {"predictions": {main.scores.path("files"): ""}} if main.tested() else {}
    headline = [key for key in _flat("", scores) if key.endswith(MAIN)]
    return Results(metrics, blocks, folders, "\n\n".join(t.as_text() for t in shown), headline)


def _flat(model: str, scores: Scores) -> dict[str, float]:
    return {
        column_key(f"{model} {'test' * (name != 'dev')} {name} {measure}"): value
        for name, own in scores.items()
        for measure, value in own.items()
    }


def _all_measures(scores: Scores) -> Table:
    rows: list[list[str | float]] = [
        [name, part, *(own[f"{part}_{measure}"] for measure in MEASURES)]
        for name, own in scores.items()
        for part in PARTS
    ]
    return Table("All measures", ["Set", "Tags", *MEASURES], rows)


def _curves(few_shot: Mapping[str, Mapping[str, Mapping[int, Trained]]]) -> Iterator[Curves]:
    for starts in few_shot.values():
        for name in next(iter(starts["scratch"].values())).tested():
            lines = {
                _STARTS[start]: [(float(n), one.tested()[name][MAIN]) for n, one in own.items()]
                for start, own in starts.items()
            }
            yield Curves(f"Few-shot: {name}", "sentences", "F1-multi of words", lines)
