"""A trained reranker over the candidates of any index."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from lexmill.inference.predictor import Predictor
from lexmill.linking.candidates import Lookup, in_place
from lexmill.linking.mixing import Mix, choice
from lexmill.recipes.unseen_kb.reranking import Rerank
from lexmill.recipes.unseen_kb.settings import Flattening, Reranking
from lexmill.retrieval.index import Index
from lexmill.retrieval.vectors import Array
from lexmill.runtime import tables
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts
from lexmill.runtime.tables import Row


@dataclass(frozen=True)
class Card:
    attributes: tuple[str, ...]
    flattening: Flattening
    reranking: Reranking
    mix: Mix = Mix()


class Reranker:
    is_joint = False

    def __init__(self, model: Model, card: Card, index: Index) -> None:
        task = Rerank(
            model, attributes=card.attributes, flattening=card.flattening, lengths=card.reranking
        )
        self._predict, self._index, self._mix = Predictor(task), index, card.mix
        self.lookup = Lookup(card.reranking.candidates)

    @classmethod
    def from_card(cls, model: Model, card: Facts, index: Index) -> "Reranker":
        return cls(model, msgspec.convert(card, Card), index)

    def __call__(self, documents: Sequence[Row]) -> list[list[Row]]:
        logits = iter(self.logits(documents))
        return [
            [
                choice(m["candidates"], self._mix.scores(m["priors"], next(logits)))
                for m in d["mentions"]
            ]
            for d in documents
        ]

    def logits(self, documents: Sequence[Row]) -> list[Array]:
        """For each mention in turn."""
        rows = (
            in_place(d, one) | {"entities": attributes_of(self._index, one["candidates"])}
            for d in documents
            for one in d["mentions"]
        )
        return [own for chunk in tables.batched(rows, 256) for own in self._predict(chunk)]


def attributes_of(index: Index, ids: Sequence[str]) -> list[list[Row]]:
    """Of those that are among the commonest of their KB. An id that it lacks stands as a name."""
    commonest = set(index.listing.attributes)
    return [
        [own for n, own in enumerate(entity.attributes) if not n or own["name"] in commonest]
        if entity
        else [{"name": "name", "value": id}]
        for id, entity in zip(ids, index.entities(ids), strict=True)
    ]
