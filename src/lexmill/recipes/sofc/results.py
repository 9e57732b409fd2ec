"""What a finished `sofc` run shows: each model's scores, as means over the folds."""

from collections.abc import Iterator, Mapping, Sequence

from lexmill.recipes.sofc.corpus import LAYERS
from lexmill.recipes.sofc.extractor import PARTS
from lexmill.report import manifests
from lexmill.report.blocks import Block, Figures, Table
from lexmill.report.comparison import OWN, merged_metrics
from lexmill.running import Results
from lexmill.runtime.steps import Step
from lexmill.tagging.scores import detail_tables

_MEASURES = ("precision", "recall", "f1", "macro_f1")


def collect_results(whole: Mapping[str, Step], folds: Sequence[Mapping[str, Step]]) -> Results:
    """Without test papers, there are only the dev papers' scores."""
    corpus, extraction, first = whole["corpus"].facts(), whole["extraction"].facts(), folds[0]
    side = "test" if corpus["papers"]["test"] else "dev"
    each = [{k: own for k, own in _scores(fold) if side == "test" or "dev" in k} for fold in folds]
    flat = [
        {f"{name}_{k}": v for name, own in fold.items() for k, v in own.items()} for fold in each
    ]
    metrics, names = merged_metrics({OWN: flat}), list(each[0])
    if side == "test":
        metrics |= {f"raw_test_{name}": value for name, value in extraction["metrics"].items()}
        names += [f"raw_test_{layer}" for layer in LAYERS]
    rows = [
        [name, *(metrics.get(f"{name}_{measure}", "") for measure in _MEASURES)] for name in names
    ]
    note = "Tags are scored on the gold experiment sentences, and `raw` from the papers' text."
    if len(folds) > 1:
        note += f" Means over {len(folds)} folds; `raw` and the rest are of the first."
    main = Table("Scores", ["Model and papers", *_MEASURES], rows, note)
    blocks: list[Block] = [
        main,
        Figures("The corpus", {k.replace("_", " "): f"{n:,}" for k, n in corpus["counts"].items()}),
    ]
    for layer in LAYERS:
        blocks += detail_tables(f"{side} {layer}", first[f"{layer}-{side}-scores"], ["type"])
    columns = ["Paper", "Sentence", "Slots"]
    blocks.append(Table("Records from the raw test papers", columns, extraction["samples"]))
    blocks += [manifests.loss_curves(f"Loss: {name}", {name: first[name]}) for name in PARTS]
    metrics |= {f"corpus_{name}": count for name, count in corpus["counts"].items()}
    metrics |= manifests.training_metrics(first["slots"])
    headline = [f"{side}_{name}_f1" for name in PARTS]
    return Results(
        metrics, blocks, {"model": {whole["model"].path("model"): ""}}, main.as_text(), headline
    )


def _scores(fold: Mapping[str, Step]) -> Iterator[tuple[str, dict[str, float]]]:
    for side in ("dev", "test"):
        yield f"{side}_sentences", fold["sentences-scores"].facts()[side]
        for layer in LAYERS:
            yield f"{side}_{layer}", fold[f"{layer}-{side}-scores"].facts()["metrics"]
    if "linear" in fold:
        for name in ("svm", "logistic"):
            yield f"{name}_test_sentences", fold["linear"].facts()[name]["test"]
        for name in ("crf", "lookup"):
            for layer in LAYERS:
                yield f"{name}_test_{layer}", fold[f"{layer}-{name}-scores"].facts()["metrics"]
