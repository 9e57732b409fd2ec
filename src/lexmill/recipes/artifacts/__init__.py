"""Annotation artifacts in an NLI data set (Herlihy and Rudinger, ACL 2021).

Concepts are linked by their longest names, in place of scispaCy, and the classifiers have
fastText's network but the one training loop's optimiser.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.recipes.artifacts.settings import PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.artifacts.pipeline import plan_artifacts

    return plan_artifacts(settings, plan)


def _applied() -> type["Applied"]:
    from lexmill.recipes.artifacts.classifier import HypothesisOnly

    return HypothesisOnly


RECIPE = Recipe(
    "artifacts",
    "What gives away the labels of an NLI data set, and which pairs stay difficult",
    PRESETS,
    _plan,
    applied=_applied,
)
