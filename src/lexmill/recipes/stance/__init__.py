"""Zero-shot multilingual stance (LimJing7/ml-stance-detection, after Hardalov et al. 2022).

A masked language model reads a prompt, and the state at its mask is compared with the embeddings of
label words. Unlike in the original, TARTAN takes its gradients after a step and without dropout,
and by default only the training sets' own held-out rows choose the checkpoint.
"""

from collections.abc import Callable

from lexmill.recipes.stance.settings import ABLATIONS, PRESETS, Settings, sweep_defaults
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.stance.pipeline import plan_stance

    return plan_stance(settings, plan)


RECIPE = Recipe(
    "stance",
    "Stance towards a topic, learnt in English for any language",
    PRESETS,
    _plan,
    ablations=ABLATIONS,
    sweep=sweep_defaults,
)
