"""KALM's loss, and its types as tags. Rows have `words`."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import torch

from lexmill.inference.cards import Card
from lexmill.recipes.kalm.lexicon import lexicon_of
from lexmill.recipes.kalm.network import Kalm
from lexmill.recipes.kalm.settings import Decoding, Shape
from lexmill.runtime.tables import Row
from lexmill.tagging.texts import TextTagger
from lexmill.tasks import table
from lexmill.tasks.base import IDS, Array, Batch, Losses, Network, PredictingTask, TrainableTask
from lexmill.tasks.batching import pad
from lexmill.tasks.tag import WORDS, with_spans

PASSAGE_WORDS = 200


@dataclass(frozen=True)
class Typed(TrainableTask, PredictingTask):
    """With one way, a language model that also predicts each row's end. With two, a tagger."""

    shape: Shape = Shape()
    ways: int = 2
    prior_loss: float = 0.0
    decode: Decoding = Decoding()

    schema = pa.schema({"input_ids": IDS, "words": WORDS})
    pass_factor = 8  # each step of the LSTM takes only one word of each row

    def build(self, dtype: torch.dtype) -> Network:
        base = self.pretrained(table.TableModel, dtype)
        network = Kalm(base, lexicon_of(self.model), self.shape, self.ways)
        network.restore(self.model)
        return network.to(dtype)

    def refusal(self, row: Row) -> str:
        return "" if row["words"] else "no text"

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        """A window has its words between their two neighbours."""
        known, room = table.word_ids(self.model), self.max_length
        for number, row in enumerate(rows):
            words = [*row["words"], *[table.END] * (self.ways == 1)]
            ids = [known.get(word, known[table.UNKNOWN]) for word in (table.END, *words, table.END)]
            count = -(-len(words) // room)
            for start, end in itertools.pairwise(len(words) * n // count for n in range(count + 1)):
                yield {"row": number, "input_ids": ids[start : end + 2], "words": words[start:end]}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        ids = [example["input_ids"] for example in examples]
        wanted = torch.tensor([token for own in ids for token in own[1:-1]])
        inputs = {"input_ids": pad(ids, 0), "lengths": torch.tensor(list(map(len, ids)))}
        if self.ways > 1:
            priors = [network.lexicon.prior(word) for one in examples for word in one["words"]]
            inputs["priors"] = torch.from_numpy(np.stack(priors))
        return Batch(
            inputs, wanted, dict.fromkeys(["loss", *["prior"] * bool(self.prior_loss)], len(wanted))
        )

    def loss(self, network: Network, batch: Batch) -> Losses:
        contexts, types = network(batch.inputs["input_ids"], batch.inputs["lengths"])
        losses = {"loss": -network.log_shares(contexts, types, batch.targets).sum()}
        if self.prior_loss:
            priors = batch.inputs["priors"]
            is_known = priors[:, 0] > 0
            gaps = (types.exp() * (types - priors.clamp(min=1e-9).log()))[is_known].sum(1)
            losses["prior"] = self.prior_loss * gaps.square().sum()
        return losses

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        """Each word's shares of the types."""
        lengths, priors = batch.inputs["lengths"], batch.inputs["priors"]
        weights, shares = self.decode.prior * (priors[:, :1] > 0).float(), priors
        if (weights < 1).any():  # the prior alone needs no network
            shares = network(batch.inputs["input_ids"], lengths)[1].exp().lerp(priors, weights)
        return torch.nn.utils.rnn.pad_sequence(
            [*shares.split((lengths - 2).tolist())], batch_first=True
        )

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        return np.concatenate(
            [own[: len(one["words"])] for one, own in zip(examples, outputs, strict=True)]
        )

    def tags(self, shares: Array) -> list[str]:
        """A word is a name if all types together outweigh the general one."""
        names, is_name = lexicon_of(self.model).types, shares[:, 0] < 0.5
        if self.decode.join:
            starts = np.flatnonzero(np.diff(is_name, prepend=~is_name[:1]))
            shares = np.add.reduceat(shares, starts).repeat(np.diff(starts, append=len(shares)), 0)
        best = zip(is_name.tolist(), shares[:, 1:].argmax(1).tolist(), strict=True)
        return [f"I-{names[kind]}" if is_typed else "O" for is_typed, kind in best]

    def result(self, row: Row, output: Array) -> Row:
        return with_spans(row, self.tags(output))

    def card(self) -> Card:
        own = {"passage_words": PASSAGE_WORDS, "lstm": self.shape, "decode": self.decode}
        return Card("tag", self.max_length, recipe="kalm", own=msgspec.to_builtins(own))


class TypeTagger(TextTagger):
    def task(self) -> Any:
        shape = msgspec.convert(self.card.own["lstm"], Shape)
        decode = msgspec.convert(self.card.own["decode"], Decoding)
        return Typed(self.model, self.max_length, shape, decode=decode)
