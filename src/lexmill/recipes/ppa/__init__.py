"""Multilingual BERT post-pretraining alignment (Pan et al., NAACL 2021).

An encoder learns from translation pairs, by MoCo on sentences and by TLM on words, and is then
fine-tuned for NLI and QA. Beyond the paper, the projections are normalised as in MoCo itself, the
momentum encoder has no dropout, and a queued key of a pair that shares a sentence is no negative.
"""

from collections.abc import Callable

from lexmill.recipes.ppa.settings import ABLATIONS, PRESETS, Settings, sweep_defaults
from lexmill.running import Recipe, Results
from lexmill.runtime.steps import Plan


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.ppa.pipeline import plan_ppa

    return plan_ppa(settings, plan)


RECIPE = Recipe(
    "ppa",
    "Aligns a multilingual encoder on translations",
    PRESETS,
    _plan,
    ablations=ABLATIONS,
    sweep=sweep_defaults,
)
