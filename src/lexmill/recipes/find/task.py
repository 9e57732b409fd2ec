"""Trains and applies the classifier, and explains its features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import torch

from lexmill.formats.columns import Columns
from lexmill.inference.cards import Card
from lexmill.inference.own import OwnModel
from lexmill.inference.predictor import Predictor
from lexmill.recipes.find.network import Maskable
from lexmill.recipes.find.settings import Shape
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array, Batch, Losses, Network
from lexmill.tasks.plain import PlainClassify, plain_words
from lexmill.tasks.table import TableModel


@dataclass(frozen=True)
class Find(PlainClassify):
    shape: Shape = Shape()
    off: tuple[int, ...] = ()
    """If there are any, these features are masked, and only the last layer learns."""

    def build(self, dtype: torch.dtype) -> Network:
        network = Maskable(self.pretrained(TableModel, dtype), self.shape, len(self.labels))
        network.restore(self.model)
        network.mask[list(self.off)] = 0
        network.extractor.requires_grad_(not self.off)
        return network.to(dtype)

    def loss(self, network: Network, batch: Batch) -> Losses:
        """Without the count of mistakes, so that the loss says when to stop."""
        return {"loss": super().loss(network, batch)["loss"]}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        batch = super().collate(network, examples)
        return Batch(batch.inputs, batch.targets, {"loss": len(examples)})

    def card(self, columns: Columns) -> Card:
        own = {"network": msgspec.to_builtins(self.shape)}
        return Card(
            "classify", self.max_length, columns, False, labels=self.labels, recipe="find", own=own
        )


@dataclass(frozen=True)
class Explain(Find):
    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        return network.relevance(**batch.inputs).float()  # type: ignore[no-any-return]

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        return outputs[0][: len(examples[0]["input_ids"])]


class Classifier(OwnModel):
    def task(self, kind: type[Find] = Find) -> Find:
        shape = msgspec.convert(self.card.own["network"], Shape)
        return kind(self.model, self.max_length, self.card.labels, shape)

    def relevance(self, texts: Sequence[str]) -> list[tuple[list[str], Array]]:
        """Each text's words, and their relevance to each feature, of shape (words, features)."""
        found = self._explain([{"text": text.strip() or "."} for text in texts])
        words = (plain_words(text)[: self.max_length] for text in texts)
        return [(own, scores[: len(own)]) for own, scores in zip(words, found, strict=True)]

    @cached_property
    def _explain(self) -> Predictor:
        return Predictor(self.task(Explain))
