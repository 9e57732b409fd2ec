"""Multilingual word-level quality estimation (Ranasinghe, Orasan and Mitkov, ACL 2021).

Where the paper takes the likelier tag, each kind of tag has a threshold that is chosen on dev rows.
A pair that is too long is cut into parts, and not cut short.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.recipes.word_qe.settings import PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.word_qe.pipeline import plan_word_qe

    return plan_word_qe(settings, plan)


def _applied() -> type["Applied"]:
    from lexmill.recipes.word_qe.estimator import Estimator

    return Estimator


RECIPE = Recipe(
    "word-qe",
    "The words that a machine translation has wrong, and where words are missing",
    PRESETS,
    _plan,
    applied=_applied,
)
