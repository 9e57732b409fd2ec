"""Runs a recipe: its settings, its steps, and the folder that it leaves."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from lexmill.report import manifests, page
from lexmill.report.blocks import Block, Curves, Table
from lexmill.report.comparison import OWN, comparison, merged_curves, merged_metrics, significance
from lexmill.runtime import cluster, settings, storage
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.models import Model
from lexmill.runtime.outputs import claimed
from lexmill.runtime.progress import log
from lexmill.runtime.steps import Facts, Plan, Step, read_versioned, write_versioned
from lexmill.runtime.variants import Variants

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied

RECORD = "_run.json"


@dataclass(frozen=True)
class Results:
    metrics: dict[str, float]
    blocks: Sequence[Block]
    folders: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each folder of the run, the steps' folders that it is made of and their places in it."""
    summary: str = ""
    """What the command prints. By default, the metrics."""
    headline: Sequence[str] = ()
    """The metrics by which variants are compared. By default, all."""
    outcome: Any = None
    """What the recipe's `p_value` needs of the test rows, if there are any."""
    gathered: Sequence[str] = ()
    """The folders that all runs add to. The others are the first run's."""


def model_parts(training: Step, *others: Step) -> dict[str, str]:
    """For `Results.folders`: a trained model, with other steps' files beside its weights."""
    return {training.path("model"): "", **{own.path("files"): "" for own in others}}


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
    applied: Callable[[], type["Applied"]] | None = None
    """For a recipe whose model takes its own kind of input, or gives its own kind of result."""
    p_value: Callable[[Any, Any], float] | None = None
    """From two runs' outcomes, that the first is no better than the second."""
    ablations: Mapping[str, Variants] = field(default_factory=dict)
    seed_key: str = "seed"
    """The setting that `runs` counts up."""
    sweep: Callable[[Any, str], Mapping[str, Any]] = lambda chosen, training: {}
    """What `lexmill tune` adds to its defaults, given the training that was asked for, if any."""
    scoring_keys: Sequence[str] = ()
    """Settings that make the held-out rows easier or harder, which a sweep must not search."""
    file: str = ""
    """That it was read from, if it is a user's own."""

    def settings(self, changes: Mapping[str, Any]) -> Any:
        rest = {key: value for key, value in changes.items() if key.lower() != "preset"}
        preset = next((str(changes[k]).lower() for k in changes if k not in rest), "small")
        if preset not in self.presets:
            raise UserError(f"There is no preset {preset!r}. {suggest(preset, self.presets)}")
        defaults = self.derived(preset, settings.override(self.presets[preset], rest))
        return settings.override(settings.override(self.presets[preset], defaults), rest)

    def runs(self, changes: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        """Each run's variant and settings."""
        given = self.settings(changes)
        for name, own in {OWN: {}, **given.asked_variants(self.ablations)}.items():
            chosen = self.settings({k: v for k, v in changes.items() if k not in own} | own)
            first = getattr(chosen, self.seed_key)
            for seed in range(first, first + chosen.runs):
                yield name, replace(chosen, **{self.seed_key: seed})


def run_recipe(recipe: Recipe, changes: Mapping[str, Any], out: str) -> Results:
    if is_sweep(changes):
        raise UserError("The keys under `space.` and `sweep.` are for `lexmill tune`.")
    runs = Runs(recipe, changes, storage.absolute(cluster.durable(out)))
    with claim(runs.out):
        return runs.finish()


def is_sweep(changes: Mapping[str, Any]) -> bool:
    return any(key.lower().partition(".")[0] in ("space", "sweep") for key in changes)


def claim(out: str) -> AbstractContextManager[None]:
    return claimed(out, RECORD, {"folders": {}})


class Runs:
    """Each variant with each seed. They share the steps that they have in common."""

    def __init__(self, recipe: Recipe, changes: Mapping[str, Any], out: str) -> None:
        self.out, self._recipe, self._chosen = out, recipe, recipe.settings(changes)
        runs = [(name, own, Plan(out)) for name, own in recipe.runs(changes)]
        self._runs = [(name, plan, recipe.plan(own, plan)) for name, own, plan in runs]

    def finish(self, extend: Callable[[Results], Results] = lambda own: own) -> Results:
        """Runs the steps and fills the folder, which must be claimed."""
        runs = self._runs
        with cluster.session(self._chosen.ray):
            for number, (name, plan, _) in enumerate(runs, 1):
                if len(runs) > 1:
                    log.info("Run %d of %d%s", number, len(runs), name and f": {name}")
                plan.run()
        by_variant: dict[str, list[Results]] = {}
        for name, _, collect in runs:
            by_variant.setdefault(name, []).append(_completed(collect()))
        merged = _compared(self._recipe, by_variant) if len(runs) > 1 else by_variant[OWN][0]
        results = extend(merged)
        _publish_folders(self.out, results.folders)
        storage.write_json(f"{self.out}/metrics.json", results.metrics)
        storage.write_text(f"{self.out}/report.html", self._report(results))
        return results

    def _report(self, results: Results) -> str:
        steps = dict.fromkeys(step for _, plan, _ in self._runs for step in plan)
        typed = settings.as_typed(self._chosen)
        blocks = [
            *results.blocks,
            manifests.throughput(steps),
            Table("All metrics", ["Name", "Value"], sorted(results.metrics.items()), folded=True),
            Table("Settings", ["Key", "Value"], [*typed.items()], folded=True),
        ]
        return page.render(f"Lexmill: {self._recipe.name}", self._recipe.summary, blocks)


def _completed(results: Results) -> Results:
    metrics = {name: value for name, value in results.metrics.items() if math.isfinite(value)}
    listed = "\n".join(f"{name:30}{value:,.3f}" for name, value in metrics.items())
    return replace(results, metrics=metrics, summary=results.summary or listed)


def _compared(recipe: Recipe, runs: Mapping[str, Sequence[Results]]) -> Results:
    first, every = runs[OWN][0], [one for own in runs.values() for one in own]
    metrics = {name: [one.metrics for one in own] for name, own in runs.items()}
    names = dict.fromkeys(name for one in every for name in one.headline or one.metrics)
    table = comparison(metrics, list(names))
    curves = merged_curves({name: [one.blocks for one in own] for name, own in runs.items()})
    outcomes = {name: own[0].outcome for name, own in runs.items() if own[0].outcome is not None}
    p_values, tested = significance(outcomes, recipe.p_value) if recipe.p_value else ({}, [])
    rest = (block for block in first.blocks if not isinstance(block, Curves))
    gathered = {
        name: {source: place for one in every for source, place in one.folders[name].items()}
        for name in first.gathered
    }
    return replace(
        first,
        metrics=merged_metrics(metrics) | p_values,
        folders={**first.folders, **gathered},
        blocks=[table, *tested, *curves, *rest],
        summary=f"{first.summary}\n\n{table.as_text()}".lstrip(),
    )


def _publish_folders(out: str, folders: Mapping[str, Mapping[str, str]]) -> None:
    """Copies results out of the steps' folders, unless the same ones are there already."""
    published = read_versioned(f"{out}/{RECORD}")["folders"]
    for name in sorted(published.keys() - folders.keys()):  # of other settings. Their steps stay
        storage.remove(f"{out}/{name}")
        del published[name]
        write_versioned(f"{out}/{RECORD}", {"folders": published})
    for name, parts in folders.items():
        sources = sorted(source.removeprefix(out) for source in parts)
        if published.get(name) == sources and storage.exists(f"{out}/{name}"):
            continue
        published.pop(name, None)
        write_versioned(f"{out}/{RECORD}", {"folders": published})
        storage.replace_folder(f"{out}/{name}", parts)
        published[name] = sources
        write_versioned(f"{out}/{RECORD}", {"folders": published})
