"""FIND: debugs a classifier by switching off features (Lertvittayakumjorn, Specia and Toni, 2020).

Macro F1 is the mean of the classes' F1. Padding takes no part in pooling.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.recipes.find.settings import ABLATIONS, PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.find.pipeline import plan_find

    return plan_find(settings, plan)


def _applied() -> type["Applied"]:
    from lexmill.recipes.find.task import Classifier

    return Classifier


RECIPE = Recipe(
    "find",
    "A classifier whose features people can look at, and switch off",
    PRESETS,
    _plan,
    applied=_applied,
    ablations=ABLATIONS,
)
