"""What a finished `probing` run shows: scores, mixes of layers, their centres, and the anchors."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import scipy.stats

from lexmill.formats.records import column_key
from lexmill.report import manifests
from lexmill.report.blocks import Block, Dots, Grids, Table
from lexmill.running import Results
from lexmill.runtime.steps import Step

ENCODERS = ("encoder", "control")
Mixes = Mapping[str, Sequence[float]]


def collect_results(anchors: Sequence[str], steps: Mapping[str, Step]) -> Results:
    found = {name: steps[name].facts()["probes"] for name in ENCODERS if name in steps}
    probes, simple = found["encoder"], steps["baselines"].facts()["baselines"]
    side = "test" if any("test" in own for own in probes.values()) else "dev"
    scores = {
        name: {task: own[side] for task, own in all_.items() if side in own}
        for name, all_ in found.items()
    }
    scores |= {
        name: {t: simple[t][name] for t in probes if name in simple.get(t, ())}
        for name in ("word", "majority")
    }
    mixes = {
        f"{task} {end}".strip(): mix
        for task, own in probes.items()
        for end, mix in zip(
            [""] if len(own["mixes"]) == 1 else ["source", "target"], own["mixes"], strict=True
        )
    }
    centres = {name: float(np.arange(len(mix)) @ mix) for name, mix in mixes.items()}
    metrics = {
        column_key(f"{side} {task} {name}").removesuffix("_encoder"): value
        for name, own in scores.items()
        for task, value in own.items()
    }
    metrics |= {
        column_key(f"dev {task}"): own["dev"] for task, own in probes.items() if "dev" in own
    }
    metrics |= {column_key(f"centre {name}"): value for name, value in centres.items()}
    headline = [column_key(f"{side} {task}") for task in scores["encoder"]] + [
        k for k in metrics if k.startswith("centre_")
    ]
    rows = [
        [
            task,
            simple.get(task, {}).get("edges", 0),
            *(own.get(task, "") for own in scores.values()),
            probes[task]["epoch"],
        ]
        for task in probes
    ]
    note = (
        "Accuracy, or R squared where there is no baseline. `word` is the commonest label of the "
        "edge's last word."
    )
    table = Table(
        f"Scores on {side}", ["Task", "Edges", *map(str.capitalize, scores), "Epoch"], rows, note
    )
    clipped = {
        name: {task: max(value, 0) for task, value in own.items()}
        for name, own in scores.items()
        if own
    }
    similar = steps["similarity"].facts()
    blocks: list[Block] = [
        *[Dots("The encoder against its control", "accuracy, or R squared from 0 up", clipped)]
        * bool(clipped),
        table,
        *_about_mixes(mixes, centres, anchors),
        Grids("Cosines between words", similar["words"], similar["words"], similar["layers"]),
        manifests.loss_curves("Loss, summed over the probes", {"encoder": steps["train"]}),
    ]
    folders = {"model": {steps["encoder"].path("model"): "", steps["card"].path("files"): ""}}
    return Results(
        metrics | manifests.training_metrics(steps["train"]),
        blocks,
        folders,
        table.as_text(),
        headline,
    )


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
