"""The steps of `probing`: read edges, and for each encoder store its states and probe them."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from lexmill.formats.columns import Columns
from lexmill.formats.nli import read_pairs
from lexmill.formats.sets import or_sample, plan_held_out, require_apart
from lexmill.inference.cards import Card
from lexmill.inference.steps import write_card
from lexmill.recipes.probing import edges, scoring, states
from lexmill.recipes.probing.probes import Probing
from lexmill.recipes.probing.results import ENCODERS, collect_results
from lexmill.recipes.probing.settings import Data, Settings, Sides
from lexmill.running import Results
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model, find_model
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.training.steps import encode, plan_training, snapshots

Rows = Mapping[str, Sequence[Step]]
"""By side."""
_STARTS = {"verbnet": "role.vn", "framenet": "role.fn", "protoroles": "spr."}


def plan_probing(settings: Settings, plan: Plan) -> Callable[[], Results]:
    data = or_sample(settings.data, __package__, train="train.conllu", test="test.conllu")
    if data.nli != Sides() and not (data.nli.train and settings.data.train):
        raise UserError("data.nli needs data.nli.train, and data.train too.")
    layers = states.Layers(
        find_model(settings.model), settings.max_length, normalise=settings.normalise
    )
    rows = _plan_rows(plan, data)
    needed = {f"data.{key}": start for key, start in _STARTS.items() if getattr(data, key)}
    others = [own for side in ("dev", "test") for own in rows[side]]
    listed = plan.add(
        "probes",
        scoring.list_probes,
        rows["train"],
        others,
        settings.tasks,
        needed,
        settings.labels,
    )
    for side in ("dev", "test"):
        plan.add(f"{side}-baselines", scoring.baselines, listed, rows["train"], rows[side])
    plan.add("similarity", states.compare_words, layers, rows["train"][0], settings.sentence)
    plan.add("card", write_card, Card("tag", recipe="probing"))
    for name in ENCODERS[: 1 + settings.control]:
        task = replace(layers, is_random=name == "control")
        stored = {
            side: [
                plan.add(
                    f"{name}-{own.name}-states", states.store_states, task, settings.precision, own
                )
                for own in steps
            ]
            for side, steps in rows.items()
        }
        plan.then(partial(_plan_probes, plan, settings, name, listed, stored))
    return lambda: collect_results(settings.anchors, plan.by_name())


def _plan_rows(plan: Plan, data: Data) -> Rows:
    formalisms = {"vn": find_inputs(data.verbnet), "fn": find_inputs(data.framenet)}
    more = edges.Annotations(formalisms, find_inputs(data.protoroles), data.skip)

    def sentences(side: str, files: Sequence[str]) -> Step:
        return plan.add(f"{side}-edges", edges.read_edges, find_inputs(files), more)

    def pairs(side: str, files: Sequence[str]) -> Step:
        read = plan.add(f"read-{side}-pairs", read_pairs, find_inputs(files), Columns())
        return plan.add(f"{side}-pairs", edges.pair_edges, read)

    rows: dict[str, list[Step]] = defaultdict(list)
    for own, read in ((data, sentences), (data.nli, pairs)):
        require_apart(given := {"train": own.train, "dev": own.dev, "test": own.test})
        found: dict[str, Step | None] = {
            side: read(side, files) for side, files in given.items() if files
        }
        if (train := found.get("train")) and not own.dev:
            found["train"], found["dev"] = plan_held_out(plan, train, data.held_out, 0)
        for side, table in found.items():
            rows[side] += [table] if table else []
    return rows


def _plan_probes(plan: Plan, settings: Settings, name: str, listed: Step, stored: Rows) -> None:
    start = plan.add(f"{name}-start", scoring.new_probes, listed, stored["train"][0])
    task = Probing(
        Model.trained_by(start), stores=tuple(own for steps in stored.values() for own in steps)
    )
    sides = {
        side: plan.add(f"{name}-{side}-rows", join, own)
        for side, own in stored.items()
        if tables.count_rows(*own)
    }
    key = "train" if name == ENCODERS[0] else f"{name}-train"
    # These have the names that `plan_training` gives them, so that each runs once.
    train = plan.add(f"{key}-tokens", encode, task, sides["train"])
    scored = {
        side: plan.add(f"{key}-{side}-tokens", encode, task, own)
        for side, own in sides.items()
        if side != "train"
    }

    def plan_fit() -> None:
        # A sentence without an edge of the chosen tasks is in no batch.
        epoch = math.ceil(tables.count_rows(train) / settings.train.batch_size)
        how = replace(settings.train, snapshot_steps=settings.train.snapshot_steps or epoch)
        training = plan_training(
            plan, key, task, how, settings.seed, sides["train"], sides.get("dev")
        )
        plan.then(lambda: plan_choice(snapshots(training, how)))

    def plan_choice(models: Mapping[int, Model]) -> None:
        plan.add(name, scoring.choose_epochs, task, [models[n] for n in sorted(models)], scored)

    plan.then(plan_fit)


@step(version=1)
def join(here: Step, parts: Sequence[Step]) -> Facts:
    return shards.map_shards(
        here, tables.schema_of(parts[0]), tables.shard_uris(*parts), tables.shard_rows
    )
