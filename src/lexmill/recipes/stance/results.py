"""A set's scores, and what a finished `stance` run shows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from lexmill.metrics.labels import f1_by_label, macro_f1
from lexmill.recipes.stance.labels import AGAINST, IN_FAVOUR, MEANINGS
from lexmill.recipes.stance.network import WEIGHTS_FILE
from lexmill.report import manifests
from lexmill.report.blocks import Block, Funnel, Table
from lexmill.running import Results, model_parts
from lexmill.runtime import storage, tables
from lexmill.runtime.steps import Facts, Step, step

_SCORES = {
    "macro_f1": "Macro F1",
    "for_against_f1": "For and against",
    "accuracy": "Accuracy",
    "majority_f1": "Majority's F1",
}


@step(version=1)
def score_set(here: Step, rows: Step, results: Step) -> Facts:
    """Macro F1 is over the labels that the set has. SemEval's own is over for and against."""
    gold, found = ([row["label"] for row in tables.read_rows(t)] for t in (rows, results))
    counts, said = Counter(gold), Counter(found)
    by_label = f1_by_label(gold, found, sorted(counts))
    sided = [f1 for label, f1 in by_label.items() if MEANINGS.get(label) in (AGAINST, IN_FAVOUR)]
    scores = {
        "macro_f1": fmean(by_label.values()),
        "accuracy": fmean(a == b for a, b in zip(gold, found, strict=True)),
        "majority_f1": macro_f1(gold, [counts.most_common(1)[0][0]] * len(gold), list(counts)),
    }
    labels = [[label, counts[label], said[label], f1] for label, f1 in by_label.items()]
    return {
        "scores": scores | ({"for_against_f1": fmean(sided)} if sided else {}),
        "labels": labels,
    }


def collect_results(
    steps: Mapping[str, Step], train: Sequence[str], dev: Sequence[str], test: Sequence[str]
) -> Results:
    training, rows, labels, headline = steps["train"], [], [], []
    metrics = manifests.training_metrics(training)
    for side, name in (*(("dev", name) for name in dev), *(("test", name) for name in test)):
        facts = steps[f"{side}-{name}-scores"].facts()
        metrics |= {f"{side}_{name}_{score}": value for score, value in facts["scores"].items()}
        headline.append(f"{side}_{name}_macro_f1")
        use = "trained on" if name in train else "chose the model" if name in dev else "zero-shot"
        rows.append([name, side, use, *(facts["scores"].get(score, "") for score in _SCORES)])
        labels += [[name, side, *own] for own in facts["labels"]]
    table = Table("Scores", ["Set", "Rows", "The set was", *_SCORES.values()], rows)
    weights = storage.read_json(training.path(f"model/{WEIGHTS_FILE}"))
    read = {name.removeprefix("read-"): one for name, one in steps.items() if name[:5] == "read-"}
    blocks: list[Block] = [
        table,
        Table("By label", ["Set", "Rows", "Label", "Has", "Predicted", "F1"], labels),
        manifests.loss_curves("Loss", {"model": training}),
        Table("Weights of the sets", ["Set", "Weight"], [*zip(train, weights, strict=True)]),
        Funnel("Rows read", [manifests.stage(name, one) for name, one in read.items()]),
    ]
    dropped = (
        f"Left out of {name}, {count:,} rows: {why}"
        for name, one in read.items()
        for why, count in one.facts()["rejected"].items()
    )
    folders = {"model": model_parts(training, steps["card"])}
    return Results(metrics, blocks, folders, "\n".join([*dropped, table.as_text()]), headline)
