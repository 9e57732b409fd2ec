"""What a finished `global-ed` run shows."""

import itertools
from collections.abc import Mapping
from statistics import fmean
from typing import Any, get_args

from lexmill.linking.mixing import remark
from lexmill.recipes.global_ed.evaluation import FREQUENCIES
from lexmill.recipes.global_ed.settings import Order, Settings
from lexmill.report import manifests
from lexmill.report.blocks import Block, Figures, Table
from lexmill.retrieval.building import folders_of
from lexmill.running import Results
from lexmill.runtime import tables
from lexmill.runtime.steps import Facts, Step

_TRAININGS = {"pretrain-frozen": "BERT frozen", "pretrain": "pretraining", "train": "fine-tuning"}
_SYSTEMS = ["first", *(order + prior for prior in ("", "_prior") for order in get_args(Order))]

Sets = Mapping[str, Facts]
"""Each set's scores, by system."""


def collect_results(settings: Settings, steps: Mapping[str, Step]) -> Results:
    own = settings.decode.order + "_prior" * settings.decode.prior
    scored = {
        name.removesuffix("-scores").replace("-", "_"): step.facts()
        for name, step in steps.items()
        if name.endswith("-scores") and step.facts()["systems"][own]["mentions"]
    }
    sets = {name: facts["systems"] for name, facts in scored.items()}
    trainings = {text: steps[name] for name, text in _TRAININGS.items() if name in steps}
    last, weighed = [*trainings.values()][-1], steps["prior"].facts()
    metrics = manifests.training_metrics(last)
    metrics |= {f"mix_{key}": value for key, value in weighed["mix"].items()}
    metrics["entities"] = tables.count_rows(steps["entities"])
    metrics["vocabulary"] = steps["vocabulary"].facts()["learnt"]
    accuracy = _by_decoder("Accuracy by decoder", "accuracy", sets, own)
    blocks: list[Block] = [
        Figures("In-KB accuracy", {name: f"{sets[name][own]['accuracy']:.3f}" for name in sets}),
        accuracy,
        _by_decoder("Micro F1 by decoder", "f1", sets, own),
        _by_frequency(sets, own),
        *(_decisions(name, facts["decisions"][own]) for name, facts in scored.items()),
        manifests.loss_curves("Loss", trainings),
    ]
    files = (steps[name].path("files") for name in ("vocabulary", "persons", "card"))
    folders = {
        "model": dict.fromkeys([last.path("model"), *files], ""),
        "index": folders_of(steps["index"]),
    }
    summary = f"Accuracy\n{accuracy.as_text()}\n{remark(weighed) * settings.decode.prior}"
    return Results(metrics | _scores(sets, own), blocks, folders, summary.rstrip())


def _scores(sets: Sets, own: str) -> dict[str, float]:
    """`own` is the system that the saved model is."""
    metrics: dict[str, float] = {}
    for name, systems in sets.items():
        metrics |= {f"{name}_{k}": v for k, v in systems[own].items() if k != "by_frequency"}
        for system, key in itertools.product(_SYSTEMS, ("accuracy", "f1")):
            metrics[f"{name}_{system}_{key}"] = systems[system][key]
    if tests := [name for name in sets if name != "dev"]:
        metrics["test_accuracy"] = fmean(metrics[f"{name}_accuracy"] for name in tests)
    return metrics


def _by_decoder(title: str, key: str, sets: Sets, own: str) -> Table:
    columns = ["Set", *(system.replace("_", " + ") for system in _SYSTEMS)]
    rows = [[name, *(systems[one][key] for one in _SYSTEMS)] for name, systems in sets.items()]
    return Table(title, columns, rows, f"The saved model decodes as {own.replace('_', ' + ')}.")


def _by_frequency(sets: Sets, own: str) -> Table:
    rows = []
    for name, systems in sets.items():
        counts = systems[own]["by_frequency"].values()
        rows.append([name, *(f"{right / n:.3f} of {n:,}" if n else "" for right, n in counts)])
    title = "Accuracy by how often the entity was named in training"
    note = "Of the mentions whose entity is among their candidates."
    return Table(title, ["Set", *FREQUENCIES], rows, note)


def _decisions(name: str, rows: list[list[Any]]) -> Table:
    columns = ["Step in its window", "Mention", "Answer", "Probability", "Right"]
    in_order = sorted(rows, key=lambda row: row[0])
    return Table(f"Decisions in the first document of {name}", columns, in_order, folded=True)
