"""What a finished `unseen-kb` run shows."""

from collections.abc import Mapping, Sequence

from lexmill.linking.mixing import remark
from lexmill.report import manifests
from lexmill.report.blocks import Block, Funnel, Table
from lexmill.retrieval.building import folders_of
from lexmill.running import Results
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
    metrics = manifests.training_metrics(last)
    metrics |= {
        f"mix_{key}": value for key, value in steps[f"{reranker}-dev"].facts()["mix"].items()
    }
    scores = {name: steps[f"{reranker}-{name}"].facts() for name in ("dev", *tests)}
    accuracies = {
        f"{name.replace('-', '_')}_{shown}": facts[score]
        for name, facts in scores.items()
        for score, shown in (("accuracy", "accuracy"), ("alone", "accuracy_alone"))
    }
    metrics |= accuracies
    recalls = {name: steps[f"{name}-candidates"].facts()["recall"] for name in tests}
    for name, recall in recalls.items():
        metrics |= {f"{name.replace('-', '_')}_recall_at_{k}": value for k, value in recall.items()}
    types = [
        [name, kind, *score]
        for name in tests
        for kind, score in steps[f"{reranker}-{name}"].facts()["types"].items()
    ]
    rows = [[name, facts["accuracy"], facts["alone"]] for name, facts in scores.items()]
    table = Table("Accuracy", ["Set", "Accuracy", "Reranker alone"], rows)
    blocks: list[Block] = [
        table,
        Table(
            "Recall of the index",
            ["Set", "Candidates", "Recall"],
            [[n, *r] for n in tests for r in recalls[n].items()],
        ),
        *[Table("Accuracy by type", ["Set", "Type", "Accuracy", "Mentions"], types)] * bool(types),
        manifests.loss_curves("Loss", trainings),
        Funnel("Training data", [manifests.stage("Mentions to train on", steps["train-pairs"])]),
    ]
    folders = {
        "model": {last.path("model"): "", steps["card"].path("files"): ""},
        "index": folders_of(index),
    }
    folders["generator"] = {steps["encoder"].path("model"): ""}
    lines = [table.as_text()]
    lines += [
        f"{name}: recall@{k} {value:.3f}" for name in tests for k, value in recalls[name].items()
    ]
    lines.append(remark(steps[f"{reranker}-dev"].facts()))
    return Results(metrics, blocks, folders, "\n".join(lines).rstrip(), list(accuracies))
