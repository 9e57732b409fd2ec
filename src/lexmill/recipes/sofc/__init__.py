"""Fuel-cell experiments in papers (Friedrich et al., ACL 2020).

One model finds the sentences that describe an experiment, and two tag their entities and slots.
Unlike the paper's, the detector has a threshold that is chosen on the dev papers.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.recipes.sofc.settings import ABLATIONS, PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan

if TYPE_CHECKING:
    from lexmill.inference.applied import Applied


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.sofc.agreement import plan_agreement
    from lexmill.recipes.sofc.pipeline import plan_sofc

    return (plan_agreement if settings.data.second else plan_sofc)(settings, plan)


def _applied() -> type["Applied"]:
    from lexmill.recipes.sofc.extractor import Extractor

    return Extractor


RECIPE = Recipe(
    "sofc",
    "The experiments that a paper on solid oxide fuel cells reports",
    PRESETS,
    _plan,
    applied=_applied,
    ablations=ABLATIONS,
)
