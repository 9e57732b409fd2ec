"""Linking entities to unseen knowledge bases with arbitrary schemas (Vyas and Ballesteros, 2021).

A two-encoder generator finds candidates, and a cross-encoder reads each as attributes and values.
Beyond the paper, the index adds matches by spelling to the generator's, two tokens mark the mention
for the reranker, and `rerank.prior` mixes the index's score in.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from lexmill.recipes.unseen_kb.settings import ABLATIONS, PRESETS, Settings
from lexmill.running import Recipe, Results
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Plan

if TYPE_CHECKING:
    from lexmill.linking.linker import Ranker
    from lexmill.retrieval.index import Index


def _plan(settings: Settings, plan: Plan) -> Callable[[], Results]:
    from lexmill.recipes.unseen_kb.pipeline import plan_unseen_kb

    return plan_unseen_kb(settings, plan)


def _ranker(model: Model, card: Facts, index: "Index") -> "Ranker":
    from lexmill.recipes.unseen_kb.ranker import Reranker

    return Reranker.from_card(model, card, index)


RECIPE = Recipe(
    "unseen-kb",
    "Links mentions to a knowledge base that it has not seen",
    PRESETS,
    _plan,
    ranker=_ranker,
    ablations=ABLATIONS,
    seed_key="rerank_seed",
)
