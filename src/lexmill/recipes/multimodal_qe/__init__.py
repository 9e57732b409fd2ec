"""Multimodal quality estimation for machine translation (Okabe, Blain and Specia, ACL 2020).

The BiRNN has one table for the words of both languages. A long sentence is read in parts, and not
cut short. The features' language models and n-gram counts come from the training text.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.metrics.significance import williams_p
from lexmill.recipes.multimodal_qe.settings import ABLATIONS, PRESETS, Settings, defaults_for
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied

Outcome = tuple[list[float], list[float]]
"""The gold scores of the test rows, and a system's."""


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.multimodal_qe.pipeline import plan_multimodal_qe

    return plan_multimodal_qe(settings, plan)


def _applied() -> type["Applied"]:
    from lexmill.recipes.multimodal_qe.scorer import Scorer

    return Scorer


def p_value(first: Outcome, second: Outcome) -> float:
    """NaN for systems of different levels or scales."""
    return williams_p(*first, second[1]) if first[0] == second[0] else float("nan")


RECIPE = Recipe(
    "multimodal-qe",
    "A score for a translated sentence or document, from its text and a picture",
    PRESETS,
    _plan,
    defaults_for,
    applied=_applied,
    p_value=p_value,
    ablations=ABLATIONS,
    scoring_keys=("scale", "level"),
)
