"""A unit vector for a text: the mean of an encoder's last states."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import torch
import transformers
from torch.nn import functional

from lexmill.runtime.models import Model
from lexmill.runtime.tables import Row
from lexmill.tasks import packing
from lexmill.tasks.base import (
    IDS,
    Array,
    Batch,
    Losses,
    Network,
    PredictingTask,
    Task,
    TrainableTask,
)
from lexmill.tasks.batching import model_inputs, text_windows

SHARPNESS = 20

Pooling = Literal["mean", "first"]


@dataclass(frozen=True)
class Embed(PredictingTask):
    results = pa.schema({"embedding": pa.list_(pa.float32())})

    def build(self, dtype: torch.dtype) -> Network:
        return self.pretrained(transformers.AutoModel, dtype)

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        return text_windows(self, [row["text"] for row in rows])

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        return Batch(model_inputs(network, examples))

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        states = network(**batch.inputs, use_cache=False).last_hidden_state
        return self.pool(states, batch.inputs["attention_mask"])

    def pool(self, states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return (states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        mean = super().merge(row, examples, outputs)
        return np.asarray(mean / np.linalg.norm(mean))

    def result(self, row: Row, output: Array) -> Row:
        return {"embedding": output.tolist()}


@dataclass(frozen=True)
class EmbedFirst(Embed):
    """The first token's state in place of the mean."""

    def build(self, dtype: torch.dtype) -> Network:
        network = super().build(dtype)
        packing.skip_unread_tokens(network)
        return network

    def pool(self, states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return states[:, 0].float()


@dataclass(frozen=True)
class EmbedScored(TrainableTask, Embed):
    """Trains the cosine of a `text` and its `pair` to be `label / top`."""

    top: float = 1.0

    schema = pa.schema({"input_ids": IDS, "second_ids": IDS, "label": pa.float64()})

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        sides = (_windows_by_row(self, [row[key] for row in rows]) for key in ("text", "pair"))
        for index, (firsts, seconds) in enumerate(zip(*sides, strict=True)):
            label = float(rows[index].get("label") or 0)
            for n in range(max(len(firsts), len(seconds))):
                first, second = firsts[n % len(firsts)], seconds[n % len(seconds)]
                yield {"row": index, "input_ids": first, "second_ids": second, "label": label}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        sides = [{"input_ids": e[key]} for key in ("input_ids", "second_ids") for e in examples]
        return Batch(model_inputs(network, sides), self.targets(examples), {"loss": len(examples)})

    def targets(self, examples: Sequence[Row]) -> torch.Tensor:
        return torch.tensor([example["label"] / self.top for example in examples])

    def loss(self, network: Network, batch: Batch) -> Losses:
        first, second = functional.normalize(self.predict(network, batch)).chunk(2)
        return {"loss": self.pair_loss((first[:, None] * second).sum(2), batch.targets)}

    def pair_loss(self, cosines: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return functional.mse_loss(cosines.diagonal(), targets, reduction="sum")


@dataclass(frozen=True)
class EmbedMatching(EmbedScored):
    """Trains a `text` to be nearer to its `pair` than to those of the rows drawn with it."""

    @property
    def together(self) -> int:
        return 16

    def targets(self, examples: Sequence[Row]) -> torch.Tensor:
        """Which other rows are no rivals, since they share the text or the pair."""

        def alike(a: Row, b: Row) -> bool:
            return a is not b and any(a[key] == b[key] for key in ("input_ids", "second_ids"))

        return torch.tensor([[alike(a, b) for b in examples] for a in examples])

    def pair_loss(self, cosines: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        logits = (SHARPNESS * cosines).masked_fill(targets, float("-inf"))
        own = torch.arange(len(logits), device=logits.device)
        return functional.cross_entropy(logits, own, reduction="sum")


def embedding(model: Model, max_length: int, pooling: Pooling) -> Embed:
    return (EmbedFirst if pooling == "first" else Embed)(model, max_length)


def _windows_by_row(task: Task, texts: Sequence[str]) -> list[list[list[int]]]:
    runs = itertools.groupby(text_windows(task, texts), key=lambda example: example["row"])
    return [[example["input_ids"] for example in run] for _, run in runs]
