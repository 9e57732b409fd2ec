"""Arg-CTRL: one-sentence arguments for a topic, a stance and an aspect.

Schiller, Daxenberger and Gurevych, "Aspect-Controlled Neural Argument Generation", NAACL 2021.

The paper labelled sentences through a hosted service; here local models do, with or without
labelled data. Default decoding goes beyond the paper's: it makes sure of the aspect, picks by
stance, and returns no training sentence.
"""

from collections.abc import Callable

from lexmill.recipes.argctrl.settings import PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    # Loads torch, which a mistyped setting should not wait for, nor a worker that reads dumps.
    from lexmill.recipes.argctrl.pipeline import plan_argctrl

    return plan_argctrl(settings, plan)


RECIPE = Recipe(
    "argctrl", "Arguments for a topic, a stance and an aspect, from raw dumps", PRESETS, _plan
)
