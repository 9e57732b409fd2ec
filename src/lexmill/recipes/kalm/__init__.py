"""A knowledge-augmented language model (Liu, Du and Stoyanov, NAACL 2019).

Each word has a hidden type, and the model's guess at it serves as NER. The LSTM has plain dropout
in place of AWD-LSTM's. The prior is estimated from the lists and from the text's capitals, and
neighbouring names take one type.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.metrics.significance import bootstrap_p
from lexmill.recipes.kalm.settings import ABLATIONS, PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.kalm.pipeline import plan_kalm

    return plan_kalm(settings, plan)


def _applied() -> type["Applied"]:
    from lexmill.recipes.kalm.task import TypeTagger

    return TypeTagger


RECIPE = Recipe(
    "kalm",
    "Names and their types, learnt from plain text and lists of names",
    PRESETS,
    _plan,
    applied=_applied,
    p_value=bootstrap_p,
    ablations=ABLATIONS,
    scoring_keys=("prior_loss", "vocabulary"),
)
