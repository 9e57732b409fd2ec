"""Unsupervised translation from aligned vectors (Chronopoulou, Stojanovski and Fraser, 2021).

The layers normalise first. A language's embedding is that of a tag, which opens each text, and the
decoder writes only tokens that its language's text has.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.metrics.translation import bootstrap_p
from lexmill.recipes.lexical_unmt.settings import ABLATIONS, PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.lexical_unmt.pipeline import plan_unmt

    return plan_unmt(settings, plan)


def _applied() -> type["Applied"]:
    from lexmill.recipes.lexical_unmt.tasks import Translator

    return Translator


RECIPE = Recipe(
    "lexical-unmt",
    "A translator that is learnt from two languages' text, without any translation",
    PRESETS,
    _plan,
    applied=_applied,
    p_value=bootstrap_p,
    ablations=ABLATIONS,
    scoring_keys=("vocabulary", "lower", "objective"),
)
