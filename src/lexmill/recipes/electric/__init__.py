"""Electric: a cloze model of energies (Clark, Luong, Le and Manning, EMNLP 2020).

The energy has a bias, the towers normalise before their layers, and a re-ranker may also tune a
bonus for each word.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.recipes.electric.settings import ABLATIONS, PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.electric.pipeline import plan_electric

    return plan_electric(settings, plan)


def _applied() -> type["Applied"]:
    from lexmill.recipes.electric.scorers import Scorer

    return Scorer


RECIPE = Recipe(
    "electric",
    "A pretrained encoder that scores a text in one pass, and re-ranks hypotheses",
    PRESETS,
    _plan,
    applied=_applied,
    ablations=ABLATIONS,
    scoring_keys=("objective", "noise", "weight", "vocabulary", "speech"),
)
