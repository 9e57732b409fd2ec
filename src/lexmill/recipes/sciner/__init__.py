"""Entity recognition in NLP papers: the task of CMU's course 11-711 in 2022.

The course fixes the seven types, the input and the output, and leaves the model free.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.metrics.significance import bootstrap_p
from lexmill.recipes.sciner.settings import PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.sciner.pipeline import plan_sciner, plan_scoring

    return (plan_scoring if settings.data.predictions else plan_sciner)(settings, plan)


def _applied() -> type["Applied"]:
    from lexmill.recipes.sciner.papers import PaperTagger

    return PaperTagger


RECIPE = Recipe(
    "sciner",
    "The methods, tasks, data sets, metrics and hyperparameters that a paper names",
    PRESETS,
    _plan,
    applied=_applied,
    p_value=bootstrap_p,
)
