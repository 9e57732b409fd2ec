"""Cross-lingual position encoding for translation (Ding, Wang and Tao, ACL 2020).

The reorderer works on words, whose subwords stay together. It scores pairs of words with a large
margin, and finds the best BTG tree for those scores exactly. U and V are full matrices.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.metrics.translation import sign_p
from lexmill.recipes.xlpe.settings import ABLATIONS, PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.xlpe.pipeline import plan_xlpe

    return plan_xlpe(settings, plan)


def _applied() -> type["Applied"]:
    from lexmill.recipes.xlpe.task import Translator

    return Translator


RECIPE = Recipe(
    "xlpe",
    "A translator whose encoder knows where each word will go",
    PRESETS,
    _plan,
    applied=_applied,
    p_value=sign_p,
    ablations=ABLATIONS,
    scoring_keys=("vocabulary", "lower"),
)
