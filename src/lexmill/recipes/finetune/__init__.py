"""Fine-tunes a pretrained model on a user's own rows, for one of eight tasks."""

from collections.abc import Callable

from lexmill.recipes.finetune.settings import PRESETS, Settings, defaults_for
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    # Loads torch, which a mistyped setting should not wait for.
    from lexmill.recipes.finetune.pipeline import plan_finetune

    return plan_finetune(settings, plan)


RECIPE = Recipe(
    "finetune", "A pretrained model, tuned on your own rows", PRESETS, _plan, defaults_for
)
