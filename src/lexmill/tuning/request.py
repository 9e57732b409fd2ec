"""What a sweep is asked to do, from the user's keys and the recipe's defaults."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import msgspec

from lexmill.running import Recipe
from lexmill.runtime import settings
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.settings import Count, placement
from lexmill.training.settings import Training, trainings_in
from lexmill.tuning import space as spaces
from lexmill.tuning.space import Point, Space

TRIALS, MOST_TRIALS = 12, 10_000
LAST_RUNG = 75
"""Past this percentage of a training, stopping it would save little."""

# Trials that differ in these would be judged on other rows or by luck, or take other room.
_FIXED = re.compile(
    r"(\w+_)?seed|runs|ray|ablation|variants\..*|(.*\.)?(\w*held_out|dev\w*|test\w*)(\..*)?"
    r"|.*\.(workers|zero|offload|deepspeed\..*)"
)
_LESS_IS_BETTER = {"loss", "perplexity", "error", "mistakes", "mae", "mse", "rmse"}


@dataclass(frozen=True)
class Sweeping:
    trials: Annotated[int, msgspec.Meta(ge=1, le=MOST_TRIALS)] = placement(0)
    """By default 12, or all of a grid."""
    at_once: Count = placement(0)
    """The most trials that run side by side. By default, as many as fit."""
    search: Literal["tpe", "random", "grid"] = "tpe"
    seed: Count = 0
    training: str = ""
    """The key of the training that is judged. By default, the one that the space is about."""
    metric: str = ""
    """A dev metric of the whole recipe, in place of that training's held-out score."""
    prune: bool = True
    grace: Annotated[int, msgspec.Meta(ge=1, lt=LAST_RUNG)] = 11
    """The percentage of its steps that every trial takes."""
    reduction: Annotated[int, msgspec.Meta(ge=2, le=10)] = 3
    """One in so many trials goes on, for so many times as long."""

    @property
    def rungs(self) -> list[int]:
        steps = (self.grace * self.reduction**n for n in range(7))
        return [percent for percent in steps if percent < LAST_RUNG and self.prune]

    @property
    def maximises(self) -> bool:
        return bool(self.metric) and _LESS_IS_BETTER.isdisjoint(_words(self.metric))


@dataclass(frozen=True)
class _Keys:
    sweep: Sweeping = Sweeping()


@dataclass(frozen=True)
class Request:
    recipe: Recipe
    changes: Mapping[str, Any]
    """To the recipe's settings, in every trial."""
    space: Space
    how: Sweeping

    def changes_at(self, point: Point) -> dict[str, Any]:
        return {**self.changes, **point}

    def settings_at(self, point: Point) -> Any:
        return self.recipe.settings(self.changes_at(point))


def read_request(recipe: Recipe, given: Mapping[str, Any]) -> Request:
    typed, rest = settings.split_off(given, "space")
    own, changes = settings.split_off(rest, "sweep")
    if "preset" in map(str.lower, typed):
        raise UserError("space.preset: all trials share the preset. Search its settings instead.")
    for key, value in changes.items():
        if key.lower() in vars(Sweeping()).keys() - {"seed"}:
            raise UserError(f"Unknown setting {key!r}. Did you mean 'sweep.{key}'?")
        if isinstance(value, str) and re.fullmatch(r"[\d.e-]+\.\.[\d.e-]+(:log)?", value):
            raise UserError(f"To search a range, write space.{key}={value}.")
    chosen = recipe.settings(changes)
    trainings, space = trainings_in(chosen), spaces.parse_space(chosen, typed)
    about = [key for key in trainings if any(name.startswith(f"{key}.") for name in space)]
    training = _sweeping(own).training.lower() or (about[0] if len(about) == 1 else "")
    if training and training not in trainings:
        raise UserError(f"sweep.training={training} is unknown. {suggest(training, trainings)}")

    usual, rest = settings.split_off(recipe.sweep(chosen, training), "space")
    defaults, needed = settings.split_off(rest, "sweep")
    how = _sweeping({"training": training or "train"} | defaults | own)
    how = replace(how, training=how.training.lower())
    if not space:
        fixed = {settings.find(chosen, key)[0] for key in changes if key.lower() != "preset"}
        usual = _usual_space(how.training, trainings[how.training]) | usual
        space = spaces.parse_space(chosen, {k: v for k, v in usual.items() if k not in fixed})
    _check(space, how)
    return Request(recipe, needed | changes, space, _with_trials(how, spaces.size(space)))


def _sweeping(keys: Mapping[str, Any]) -> Sweeping:
    return settings.override(_Keys(), {"sweep": keys}).sweep


def _usual_space(key: str, training: Training) -> dict[str, Any]:
    """Around the recipe's own values."""
    rate, batch = training.learning_rate or 1e-4, training.batch_size
    space: dict[str, Any] = {"learning_rate": f"{rate / 5:.3g}..{rate * 5:.3g}:log"}
    if not training.max_steps:  # else the largest batch would win by seeing the most
        space["batch_size"] = sorted({max(batch // 2, 1), batch, batch * 2})
    if training.warmup and not training.warmup_steps:
        space["warmup"] = f"0..{max(training.warmup, 0.2)}"
    if training.optimizer == "adamw":
        space["weight_decay"] = f"0..{max(training.weight_decay, 0.1)}"
    return {f"{key}.{name}": values for name, values in space.items()}


def _check(space: Space, how: Sweeping) -> None:
    if not space:
        raise UserError("Every key of the usual space is set. Name one, as space.KEY=A,B,C.")
    for key in filter(_FIXED.fullmatch, space):
        raise UserError(
            f"space.{key}: all trials share {key}, so that they compare."
            + " To judge each by its mean over three seeds, add runs=3." * key.endswith("seed")
        )
    if how.metric and ("dev" not in _words(how.metric) or "test" in _words(how.metric)):
        raise UserError(
            f"sweep.metric={how.metric} is not measured on the dev rows, and no others may choose "
            "settings. Name a metric with `dev` in its name, or none for the held-out score."
        )


def _with_trials(how: Sweeping, points: float) -> Sweeping:
    """A space that the trials can cover is a grid, so that none is tried twice."""
    if how.search == "grid" and points > MOST_TRIALS:
        cause = "a range of real numbers" if math.isinf(points) else f"{points:,} points"
        raise UserError(
            f"A grid has at most {MOST_TRIALS:,} points, and the space has {cause}. List the "
            "values, as space.KEY=A,B,C."
        )
    trials = how.trials or (points if how.search == "grid" else TRIALS)
    return replace(how, trials=int(min(trials, points)))


def _words(metric: str) -> list[str]:
    return re.split(r"[._-]", metric.lower())
