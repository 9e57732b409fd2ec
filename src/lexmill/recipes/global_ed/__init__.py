"""Global entity disambiguation with BERT (Yamada, Washio, Shindo and Matsumoto, NAACL 2022).

Words and entities are tokens of one BERT, and each mention that is resolved helps with the rest.
`Shape` and `Decoding.prior` hold what we add to the paper, all of which `preset=paper` turns off.
Our AdamW corrects its bias, and the entities' position table starts as a copy of the words'.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.recipes.global_ed.settings import PRESETS, Settings, sweep_defaults
from lexmill.running import Recipe, Results
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Plan

if TYPE_CHECKING:
    from lexmill.linking.linker import Ranker
    from lexmill.retrieval.index import Index


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.global_ed.pipeline import plan_global_ed

    return plan_global_ed(settings, plan)


def _ranker(model: Model, card: Facts, index: "Index") -> "Ranker":
    from lexmill.recipes.global_ed.ranker import Disambiguator

    return Disambiguator.from_card(model, card, index)


RECIPE = Recipe(
    "global-ed",
    "Links mentions to Wikipedia, each helping the next",
    PRESETS,
    _plan,
    ranker=_ranker,
    sweep=sweep_defaults,
    scoring_keys=("train_masked", "pretrain_masked"),
)
