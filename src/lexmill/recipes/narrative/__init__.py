"""Recalled against imagined stories (Sap, Horvitz, Choi, Smith and Pennebaker, ACL 2020).

Counts of paired stories are compared at equal length by a regression of their differences.
"""

from collections.abc import Callable

from lexmill.recipes.narrative.settings import PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.narrative.pipeline import plan_narrative

    return plan_narrative(settings, plan)


RECIPE = Recipe(
    "narrative", "Flow, events and words of stories, compared between groups", PRESETS, _plan
)
