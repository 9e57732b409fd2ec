"""What a finished `unseen-kb` run shows."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from lexmill.linking.mixing import remark
from lexmill.recipes.unseen_kb.settings import OWN, Settings
from lexmill.report import manifests
from lexmill.report.blocks import Block, Figures, Funnel, Table
from lexmill.retrieval.building import folders_of
from lexmill.running import Results
from lexmill.runtime.steps import Step


def run_name(variant: str, run: int) -> str:
    return f"{variant}{run + 1}"


def collect_results(
    settings: Settings, steps: Mapping[str, Step], tests: Sequence[str], index: Step
) -> Results:
    first, runs = run_name(OWN, 0), settings.runs
    named = {
        "generator": "generator",
        f"{first}-train": "reranker",
        f"{first}-tune": "further training",
    }
    trainings = {text: steps[name] for name, text in named.items() if name in steps}
    last = [*trainings.values()][-1]
    metrics = manifests.training_metrics(last)
    metrics |= {f"mix_{key}": value for key, value in steps[f"{first}-dev"].facts()["mix"].items()}
    rows: list[list[str]] = []
    for name in ("dev", *tests):
        for variant in settings.variants:
            key = f"{name}_{variant}".replace("-", "_").removesuffix(f"_{OWN}")
            rows.append([name, variant])
            for score, shown in (("accuracy", "accuracy"), ("alone", "accuracy_alone")):
                values = [
                    steps[f"{run_name(variant, n)}-{name}"].facts()[score] for n in range(runs)
                ]
                metrics[f"{key}_{shown}"] = fmean(values)
                metrics |= {f"{key}_{shown}_deviation": stdev(values)} if runs > 1 else {}
                rows[-1].append(
                    f"{fmean(values):.3f}" + (f" ± {stdev(values):.3f}" if runs > 1 else "")
                )
    recalls = {name: steps[f"{name}-candidates"].facts()["recall"] for name in tests}
    for name, recall in recalls.items():
        metrics |= {f"{name.replace('-', '_')}_recall_at_{k}": value for k, value in recall.items()}
    types = [
        [name, kind, *score]
        for name in tests
        for kind, score in steps[f"{first}-{name}"].facts()["types"].items()
    ]
    columns = ["Set", "Model", "Accuracy", "Reranker alone"]
    blocks: list[Block] = [
        Figures(
            "Accuracy", {name: accuracy for name, variant, accuracy, _ in rows if variant == OWN}
        ),
        Table("Accuracy by flattening", columns, rows, f"Over {runs} runs." * (runs > 1)),
        Table(
            "Recall of the index",
            ["Set", "Candidates", "Recall"],
            [[n, *r] for n in tests for r in recalls[n].items()],
        ),
        *[
            Table(
                "Accuracy by type, in the first run", ["Set", "Type", "Accuracy", "Mentions"], types
            )
        ]
        * bool(types),
        manifests.loss_curves("Loss", trainings),
        Funnel("Training data", [manifests.stage("Mentions to train on", steps["train-pairs"])]),
    ]
    folders = {
        "model": {last.path("model"): "", steps["card"].path("files"): ""},
        "index": folders_of(index),
    }
    folders["generator"] = {steps["encoder"].path("model"): ""}
    lines = ["".join(f"{cell:24}" for cell in row).rstrip() for row in (columns, *rows)]
    lines += [
        f"{name}: recall@{k} {value:.3f}" for name in tests for k, value in recalls[name].items()
    ]
    lines.append(remark(steps[f"{first}-dev"].facts()))
    return Results(metrics, blocks, folders, "\n".join(lines).rstrip())
