"""CAST: translates a table's headers with their context (Zhu, Gao, Guo and Lou, EMNLP 2021).

The new layers normalise first and start as the identity. Edges count both ways, as in the authors'
code. A first stage on headers alone may precede the paper's training.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.metrics.translation import wilcoxon_p
from lexmill.recipes.cast.settings import ABLATIONS, PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.cast.pipeline import plan_cast

    return plan_cast(settings, plan)


def _applied() -> type["Applied"]:
    from lexmill.recipes.cast.translator import HeaderTranslator

    return HeaderTranslator


RECIPE = Recipe(
    "cast",
    "A table's headers in another language, from the headers and the cells",
    PRESETS,
    _plan,
    applied=_applied,
    p_value=wilcoxon_p,
    ablations=ABLATIONS,
)
