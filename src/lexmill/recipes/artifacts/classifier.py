"""fastText's classifier (Joulin et al. 2017): a layer on the mean of words and bigrams."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from lexmill.formats.columns import Columns
from lexmill.inference.cards import Card
from lexmill.inference.own import OwnModel
from lexmill.runtime import shards, tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks import table
from lexmill.tasks.base import Network
from lexmill.tasks.composite import Headed
from lexmill.tasks.plain import PlainClassify
from lexmill.tasks.recurrent import real_steps

VIEWS = ("hypothesis", "both")
MOST_WORDS = 10_000
_HYPOTHESES = ("hypothesis", "sentence2", "sentence_b", "pair", "text_pair")
_UNKNOWN, _MIXER = table.SPECIAL.index(table.UNKNOWN), 116_049_371


class Bag(Headed):
    def __init__(self, words: Network, buckets: int, labels: int) -> None:
        super().__init__()
        size = words.config.hidden_size
        self.words, self.bigrams = words, nn.Embedding(buckets, size)
        self.classifier = nn.Linear(size, labels)
        nn.init.zeros_(self.bigrams.weight)  # so one that was never seen says nothing

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        known = real_steps(lengths, ids.shape[1]) & (ids != _UNKNOWN)
        hashes = (ids[:, :-1] * _MIXER + ids[:, 1:]) % self.bigrams.num_embeddings
        vectors = torch.cat([self.words(ids)[0], self.bigrams(hashes)], 1)
        weights = torch.cat([known, known[:, :-1] & known[:, 1:]], 1).to(vectors.dtype)
        mean = (weights[:, None] @ vectors)[:, 0] / weights.sum(1, keepdim=True).clamp(min=1)
        return self.classifier(mean)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class BagClassify(PlainClassify):
    buckets: int = 1

    def build(self, dtype: torch.dtype) -> Network:
        network = Bag(self.pretrained(table.TableModel, dtype), self.buckets, len(self.labels))
        network.restore(self.model)
        return network.to(dtype)

    def card(self, column: str = "") -> Card:
        """`column` is the one that the user named for the hypotheses."""
        layouts = tuple(Columns(name) for name in (column, *_HYPOTHESES) if name)
        return Card(
            "classify",
            self.max_length,
            paired=False,
            layouts=layouts,
            labels=self.labels,
            recipe="artifacts",
            own={"buckets": self.buckets},
        )


class HypothesisOnly(OwnModel):
    def task(self) -> BagClassify:
        return BagClassify(self.model, self.max_length, self.card.labels, self.card.own["buckets"])

    def prepared(self, row: Row) -> Row:
        """Of a pair, it reads the second text."""
        return super().prepared(row | {"text": row.get("pair") or row.get("text")})


@step(version=1)
def take_view(here: Step, rows: Step, view: str) -> Facts:
    return shards.map_table(here, tables.schema_of(rows), rows, partial(_viewed, view))


def _viewed(view: str, rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        text = row["pair"] if view == "hypothesis" else f"{row['text']} {row['pair']}"
        yield row | {"text": text, "pair": None}
