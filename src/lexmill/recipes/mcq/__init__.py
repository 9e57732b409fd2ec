"""Multiple-choice questions from unlabelled text (Le Berre, Cerisara, Langlais and Lapalme, 2022).

spaCy parses in place of Stanza, and the rules move the sentence's own words in place of a realiser.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.recipes.mcq.settings import PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.mcq.pipeline import plan_mcq

    return plan_mcq(settings, plan)


def _applied() -> type["Applied"]:
    from lexmill.recipes.mcq.examiner import Examiner

    return Examiner


RECIPE = Recipe(
    "mcq",
    "Multiple-choice questions from any text, and a model that is tuned on them",
    PRESETS,
    _plan,
    applied=_applied,
    sweep=lambda chosen, training: {} if training or chosen.model else {"sweep.training": "rank"},
    scoring_keys=("choices", "candidates", "questions"),
)
