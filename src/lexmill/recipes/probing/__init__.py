"""Edge and layer probing of a frozen encoder (Kuznetsov and Gurevych, EMNLP 2020).

All probes learn side by side from one store of states, so a batch is of sentences and not of
edges. They share no weights, and each keeps its own best epoch.
"""

from collections.abc import Callable

from lexmill.recipes.probing.settings import PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.probing.pipeline import plan_probing

    return plan_probing(settings, plan)


RECIPE = Recipe(
    "probing",
    "What an encoder knows of words, syntax and roles, and in which layers",
    PRESETS,
    _plan,
    scoring_keys=("labels", "tasks"),
)
