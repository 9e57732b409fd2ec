"""What a finished `global-ed` run shows."""

from collections.abc import Mapping
from statistics import fmean
from typing import get_args

from lexmill.linking.mixing import remark
from lexmill.recipes.global_ed.evaluation import FREQUENCIES
from lexmill.recipes.global_ed.settings import Order, Settings
from lexmill.report import manifests
from lexmill.report.blocks import Block, Figures, Table
from lexmill.retrieval.building import folders_of
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.steps import Step

_TRAININGS = {"pretrain-frozen": "BERT frozen", "pretrain": "pretraining", "train": "fine-tuning"}
_SYSTEMS = ["first", *(order + prior for prior in ("", "_prior") for order in get_args(Order))]


def collect_results(settings: Settings, steps: Mapping[str, Step]) -> Results:
    own = settings.decode.order + "_prior" * settings.decode.prior
    scored = {
        name.removesuffix("-scores").replace("-", "_"): step.facts()
        for name, step in steps.items()
        if name.endswith("-scores") and step.facts()["systems"][own]["mentions"]
    }
    sets = {name: facts["systems"] for name, facts in scored.items()}
    trainings = {text: steps[name] for name, text in _TRAININGS.items() if name in steps}
    last, mix = [*trainings.values()][-1], steps["prior"].facts()["mix"]
    metrics = manifests.training_metrics(last) | {f"mix_{key}": value for key, value in mix.items()}
    metrics |= {
        "entities": tables.count_rows(steps["entities"]),
        "vocabulary": steps["vocabulary"].facts()["learnt"],
    }
    for name, systems in sets.items():
        metrics |= {f"{name}_{k}": v for k, v in systems[own].items() if k != "by_frequency"}
        metrics |= {
            f"{name}_{system}_{key}": systems[system][key]
            for system in _SYSTEMS
            for key in ("accuracy", "f1")
        }
    if tests := [name for name in sets if name != "dev"]:
        metrics["test_accuracy"] = fmean(metrics[f"{name}_accuracy"] for name in tests)
    columns = ["Set", *(system.replace("_", " + ") for system in _SYSTEMS)]
    note = f"The saved model decodes as {own.replace('_', ' + ')}."
    by_frequency = [
        [
            name,
            *(
                f"{right / n:.3f} of {n:,}" if n else ""
                for right, n in systems[own]["by_frequency"].values()
            ),
        ]
        for name, systems in sets.items()
    ]
    blocks: list[Block] = [
        Figures("In-KB accuracy", {name: f"{sets[name][own]['accuracy']:.3f}" for name in sets}),
        *(
            Table(
                title, columns, [[n, *(s[x][key] for x in _SYSTEMS)] for n, s in sets.items()], note
            )
            for title, key in (("Accuracy by decoder", "accuracy"), ("Micro F1 by decoder", "f1"))
        ),
        Table(
            "Accuracy by how often the entity was named in training",
            ["Set", *FREQUENCIES],
            by_frequency,
            "Of the mentions whose entity is among their candidates.",
        ),
        *(
            Table(
                f"Decisions in the first document of {name}",
                ["Step in its window", "Mention", "Answer", "Probability", "Right"],
                sorted(facts["decisions"][own], key=lambda row: row[0]),
                folded=True,
            )
            for name, facts in scored.items()
        ),
        manifests.loss_curves("Loss", trainings),
    ]
    lines = [f"{'accuracy':24}" + "".join(f"{system:>20}" for system in columns[1:])]
    lines += [
        f"{n:24}" + "".join(f"{s[x]['accuracy']:20.3f}" for x in _SYSTEMS) for n, s in sets.items()
    ]
    files = (steps[name].path("files") for name in ("vocabulary", "persons", "card"))
    folders = {
        "model": dict.fromkeys([last.path("model"), *files], ""),
        "index": folders_of(steps["index"]),
    }
    lines.append(remark(steps["prior"].facts()) * settings.decode.prior)
    return Results(metrics, blocks, folders, "\n".join(lines).rstrip())
