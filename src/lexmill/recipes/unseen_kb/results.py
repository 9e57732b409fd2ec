"""What a finished `unseen-kb` run shows."""

from collections.abc import Mapping, Sequence

from lexmill.linking.mixing import remark
from lexmill.report import manifests
from lexmill.report.blocks import Block, Funnel, Table
from lexmill.retrieval.building import folders_of
from lexmill.running import Results, model_parts
from lexmill.runtime.steps import Step


def collect_results(
    reranker: str, steps: Mapping[str, Step], tests: Sequence[str], index: Step
) -> Results:
    """`reranker` starts the names of the reranker's steps."""
    named = {
        "generator": "generator",
        f"{reranker}-train": "reranker",
        f"{reranker}-tune": "further training",
    }
    trainings = {text: steps[name] for name, text in named.items() if name in steps}
    last = [*trainings.values()][-1]
    scores = {name: steps[f"{reranker}-{name}"].facts() for name in ("dev", *tests)}
    recalls = [
        (name, k, value)
        for name in tests
        for k, value in steps[f"{name}-candidates"].facts()["recall"].items()
    ]
    accuracies = {
        f"{name.replace('-', '_')}_{shown}": facts[score]
        for name, facts in scores.items()
        for score, shown in (("accuracy", "accuracy"), ("alone", "accuracy_alone"))
    }
    metrics = manifests.training_metrics(last)
    metrics |= {f"mix_{key}": value for key, value in scores["dev"]["mix"].items()} | accuracies
    metrics |= {f"{name.replace('-', '_')}_recall_at_{k}": value for name, k, value in recalls}
    types = [[name, kind, *own] for name in tests for kind, own in scores[name]["types"].items()]
    rows = [[name, facts["accuracy"], facts["alone"]] for name, facts in scores.items()]
    table = Table("Accuracy", ["Set", "Accuracy", "Reranker alone"], rows)
    blocks: list[Block] = [
        table,
        Table("Recall of the index", ["Set", "Candidates", "Recall"], recalls),
        *[Table("Accuracy by type", ["Set", "Type", "Accuracy", "Mentions"], types)] * bool(types),
        manifests.loss_curves("Loss", trainings),
        Funnel("Training data", [manifests.stage("Mentions to train on", steps["train-pairs"])]),
    ]
    folders = {
        "model": model_parts(last, steps["card"]),
        "index": folders_of(index),
        "generator": {steps["encoder"].path("model"): ""},
    }
    lines = [f"{name}: recall@{k} {value:.3f}" for name, k, value in recalls]
    summary = "\n".join([table.as_text(), *lines, remark(scores["dev"])]).rstrip()
    return Results(metrics, blocks, folders, summary, list(accuracies))
