"""Questions at a chosen difficulty, for one learner (Srivastava and Goodman, ACL 2021).

With `recall`, a question is followed by the learner's last answers to it. A small model trained
from scratch does not learn to find them far back by itself.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.recipes.adaptive_questions.settings import PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.adaptive_questions.pipeline import plan_questions

    return plan_questions(settings, plan)


def _applied() -> type["Applied"]:
    from lexmill.recipes.adaptive_questions.tutor import Tutor

    return Tutor


RECIPE = Recipe(
    "adaptive-questions",
    "What a learner will get right, and new questions of a chosen difficulty",
    PRESETS,
    _plan,
    applied=_applied,
    scoring_keys=("recall", "answer_weight"),
)
