"""Coloring the blank slate: syntactic transformations (Mueller et al., Findings of ACL 2022).

The training sentences fit both a linear rule and a hierarchical one, and the `gen` set shows which
a model has learnt. The grammar has the paper's words and shapes, but draws its own sentences.
"""

from collections.abc import Callable

from lexmill.recipes.syntax.settings import ABLATIONS, PRESETS, Settings, defaults_for
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.syntax.pipeline import plan_scoring, plan_syntax

    return (plan_scoring if settings.data.predictions else plan_syntax)(settings, plan)


RECIPE = Recipe(
    "syntax",
    "Whether a model learns a hierarchical rule or a linear one",
    PRESETS,
    _plan,
    defaults_for,
    ablations=ABLATIONS,
)
