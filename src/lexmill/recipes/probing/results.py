"""What a finished `probing` run shows: scores, mixes of layers, their centres, and the anchors."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import scipy.stats

from lexmill.formats.records import column_key
from lexmill.report import manifests
from lexmill.report.blocks import Block, Dots, Grids, Table
from lexmill.running import Results, model_parts
from lexmill.runtime.steps import Facts, Step

ENCODERS = ("encoder", "control")
Mixes = Mapping[str, Sequence[float]]


def collect_results(anchors: Sequence[str], steps: Mapping[str, Step]) -> Results:
    probes = steps["encoder"].facts()["probes"]
    sides = {task: "test" if "test" in own else "dev" for task, own in probes.items()}
    scores, mixes = _scores(sides, steps), _mixes(probes)
    centres = {name: float(np.arange(len(mix)) @ mix) for name, mix in mixes.items()}
    metrics = {column_key(f"{sides[t]} {t}"): value for t, value in scores["encoder"].items()}
    metrics |= {column_key(f"centre {name}"): value for name, value in centres.items()}
    headline = list(metrics)
    for name in ("control", "word", "majority"):
        metrics |= {column_key(f"{sides[t]} {t} {name}"): v for t, v in scores[name].items()}
    metrics |= {column_key(f"dev {t}"): own["dev"] for t, own in probes.items() if "dev" in own}
    scores = {name: own for name, own in scores.items() if own}
    rows = []
    for task, probe in probes.items():
        side = sides[task] if sides[task] in probe else "none"
        rows.append([task, side, *(own.get(task, "") for own in scores.values()), probe["epoch"]])
    note = (
        "Accuracy, or R squared where there is no baseline. `word` is the commonest label of the "
        "edge's last word. The dev rows chose the epochs."
    )
    table = Table("Scores", ["Task", "Rows", *map(str.capitalize, scores), "Epoch"], rows, note)
    similar = steps["similarity"].facts()
    blocks: list[Block] = [
        *_against_control(scores),
        table,
        *_about_mixes(mixes, centres, anchors),
        Grids("Cosines between words", similar["words"], similar["words"], similar["layers"]),
        manifests.loss_curves("Loss, summed over the probes", {"encoder": steps["train"]}),
    ]
    metrics |= manifests.training_metrics(steps["train"])
    folders = {"model": model_parts(steps["encoder"], steps["card"])}
    return Results(metrics, blocks, folders, table.as_text(), headline)


def _scores(sides: Mapping[str, str], steps: Mapping[str, Step]) -> dict[str, dict[str, float]]:
    """By column of the table and then by task, on the side that the task is scored on."""
    scores: dict[str, dict[str, float]] = {
        name: {} for name in ("edges", *ENCODERS, "word", "majority")
    }
    baselines = {s: steps[f"{s}-baselines"].facts()["baselines"] for s in ("dev", "test")}
    encoders = {name: steps[name].facts()["probes"] for name in ENCODERS if name in steps}
    for task, side in sides.items():
        for name, value in baselines[side].get(task, {}).items():
            scores[name][task] = value
        for name, probes in encoders.items():
            if side in probes[task]:
                scores[name][task] = probes[task][side]
    return scores


def _mixes(probes: Facts) -> Mixes:
    found: dict[str, Sequence[float]] = {}
    for task, own in probes.items():
        names = [task] if len(own["mixes"]) == 1 else [f"{task} source", f"{task} target"]
        found |= dict(zip(names, own["mixes"], strict=True))
    return found


def _against_control(scores: Mapping[str, Mapping[str, float]]) -> Iterator[Block]:
    clipped = {
        name: {task: max(value, 0) for task, value in own.items()}
        for name, own in scores.items()
        if name != "edges"
    }
    if clipped:
        yield Dots("The encoder against its control", "accuracy, or R squared from 0 up", clipped)


def divergences(targets: Mixes, anchors: Mixes) -> list[list[float]]:
    """KL(target ‖ anchor), in nats."""
    return [[float(scipy.stats.entropy(t, a)) for a in anchors.values()] for t in targets.values()]


def _about_mixes(
    mixes: Mixes, centres: Mapping[str, float], anchors: Sequence[str]
) -> Iterator[Block]:
    layers = [str(number) for number in range(len(next(iter(mixes.values()))))]
    note = (
        "Layer 0 is the embeddings. A source is a head or a predicate. Compare several runs "
        "before you read much into small differences."
    )
    main = {name: mix for name, mix in mixes.items() if not name.startswith("spr.")}
    proto = {name: mix for name, mix in mixes.items() if name not in main}
    for title, own in (("Mix weights", main), ("Mix weights of proto-roles", proto)):
        if own:
            yield Grids(
                title,
                [f"{name} [{centres[name]:.1f}]" for name in own],
                layers,
                {"layer": [*own.values()]},
                note,
            )
    ends: dict[str, dict[str, float]] = {}
    for name, centre in centres.items():
        task, _, end = (
            name.rpartition(" ") if name.endswith((" source", " target")) else (name, "", "word")
        )
        ends.setdefault(end, {})[task] = centre
    yield Dots(
        "Centres of gravity",
        "layer",
        ends,
        "The line is that of an even mix.",
        (len(layers) - 1) / 2,
    )
    fixed = {name: mix for name, mix in mixes.items() if name.split()[0] in anchors}
    targets = {
        name: mix
        for name, mix in (main if main.keys() - fixed.keys() else mixes).items()
        if name not in fixed
    }
    if fixed and targets:
        note = "KL(row ‖ column), in nats: the smaller, the more alike their use of the layers."
        yield Grids("Anchor tasks", [*targets], [*fixed], {"": divergences(targets, fixed)}, note)
