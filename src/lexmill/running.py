"""Runs a recipe: its settings, its steps, and the folder that it leaves."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lexmill.report import manifests, page
from lexmill.report.blocks import Block, Table
from lexmill.runtime import cluster, settings, storage
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.models import Model
from lexmill.runtime.outputs import claimed
from lexmill.runtime.steps import Facts, Plan, read_versioned, write_versioned

RECORD = "_run.json"


@dataclass(frozen=True)
class Results:
    metrics: dict[str, float]
    blocks: Sequence[Block]
    folders: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each folder of the run, the steps' folders that it is made of and their places in it."""
    summary: str = ""
    """What the command prints."""


@dataclass(frozen=True)
class Recipe:
    name: str
    summary: str
    presets: Mapping[str, Any]
    plan: Callable[[Any, Plan], Callable[[], Results]]
    """Adds the steps for some settings. What it returns is called once they have run."""
    derived: Callable[[str, Any], Mapping[str, Any]] = lambda preset, chosen: {}
    """Defaults that follow from the preset's name and other settings. The user's go before them."""
    ranker: Callable[[Model, Facts, Any], Any] | None = None
    """For a recipe that trains a linker: its `Ranker`, from its model, its card and an `Index`."""

    def settings(self, changes: Mapping[str, Any]) -> Any:
        rest = {key: value for key, value in changes.items() if key.lower() != "preset"}
        preset = next((str(changes[k]).lower() for k in changes if k not in rest), "small")
        if preset not in self.presets:
            raise UserError(f"There is no preset {preset!r}. {suggest(preset, self.presets)}")
        defaults = self.derived(preset, settings.override(self.presets[preset], rest))
        return settings.override(settings.override(self.presets[preset], defaults), rest)


def run_recipe(recipe: Recipe, changes: Mapping[str, Any], out: str) -> Results:
    chosen = recipe.settings(changes)
    plan = Plan(cluster.durable(out))
    collect = recipe.plan(chosen, plan)
    with claimed(plan.out, RECORD, {"folders": {}}):
        with cluster.session(chosen.ray):
            plan.run()
        results = collect()
        _publish_folders(plan.out, results.folders)
        metrics = {name: value for name, value in results.metrics.items() if math.isfinite(value)}
        storage.write_json(f"{plan.out}/metrics.json", metrics)
        blocks = [
            *results.blocks,
            manifests.throughput(plan),
            Table("All metrics", ["Name", "Value"], sorted(metrics.items()), folded=True),
            Table("Settings", ["Key", "Value"], [*settings.as_typed(chosen).items()], folded=True),
        ]
        html = page.render(f"Lexmill: {recipe.name}", recipe.summary, blocks)
        storage.write_text(f"{plan.out}/report.html", html)
    return results


def _publish_folders(out: str, folders: Mapping[str, Mapping[str, str]]) -> None:
    """Copies results out of the steps' folders, unless the same ones are there already."""
    published = read_versioned(f"{out}/{RECORD}")["folders"]
    for name, parts in folders.items():
        sources = sorted(source.removeprefix(out) for source in parts)
        if published.get(name) == sources and storage.exists(f"{out}/{name}"):
            continue
        published.pop(name, None)
        write_versioned(f"{out}/{RECORD}", {"folders": published})
        storage.remove(f"{out}/{name}")
        for source, place in parts.items():
            storage.copy_folder(source, f"{out}/{name}/{place}".rstrip("/"))
        published[name] = sources
        write_versioned(f"{out}/{RECORD}", {"folders": published})
