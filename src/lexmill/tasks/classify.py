"""A class or a number for a text, or for a text and its `pair`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import transformers
from torch.nn import functional

from lexmill.runtime.errors import UserError
from lexmill.runtime.settings import added
from lexmill.runtime.tables import Row
from lexmill.tasks import packing
from lexmill.tasks.base import (
    IDS,
    MISTAKES,
    Array,
    Batch,
    Losses,
    Network,
    PredictingTask,
    TrainableTask,
)
from lexmill.tasks.batching import is_longer, model_inputs, window_examples, windows


@dataclass(frozen=True)
class Classify(TrainableTask, PredictingTask):
    """Predicts logits. Without `labels`, the model keeps the head that it came with.

    A long text is read in windows, each with all of the pair, and their logits are averaged.
    """

    labels: tuple[str, ...] = ()

    schema = pa.schema({"input_ids": IDS, "token_type_ids": IDS, "label": pa.float64()})
    results = pa.schema({"label": pa.string(), "score": pa.float64()})
    architectures = "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES"

    def build(self, dtype: torch.dtype) -> Network:
        options = head_options(self.labels)
        if self.model.config().get("pad_token_id") is None:  # by it, a decoder finds a text's end
            tokenizer = self.tokenizer
            ids = (tokenizer.pad_token_id, tokenizer.eos_token_id, tokenizer.unk_token_id, 0)
            options["pad_token_id"] = next(token for token in ids if token is not None)
        network = self.pretrained(transformers.AutoModelForSequenceClassification, dtype, **options)
        packing.skip_unread_tokens(network)
        return network

    def refusal(self, row: Row) -> str:
        room = self.limit * 3 // 4
        return f"a pair of over {room} tokens" * is_longer(self, row.get("pair") or "", room)

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        pairs = [row["pair"] for row in rows] if rows[0].get("pair") is not None else None
        for row in filter(self.refusal, rows if pairs else ()):
            raise UserError(f"{row['pair'][:60]!r}... leaves no room for a text.")
        for example in window_examples(windows(self, [row["text"] for row in rows], pairs)):
            label = rows[example["row"]].get("label") if self.labels else None
            yield example | {"label": 0 if label is None else self.target(label)}

    def target(self, label: str) -> float:
        return self.numbers[label]

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.labels)}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        targets = torch.tensor([example["label"] for example in examples], dtype=torch.float32)
        counts = dict.fromkeys(["loss", MISTAKES], len(examples))
        return Batch(self.inputs(network, examples), targets, counts)

    def inputs(self, network: Network, examples: Sequence[Row]) -> dict[str, Any]:
        return model_inputs(network, examples)

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        logits: torch.Tensor = network(**batch.inputs, use_cache=False).logits
        return logits.float()

    def loss(self, network: Network, batch: Batch) -> Losses:
        return label_losses(self.predict(network, batch), batch.targets.long())

    def result(self, row: Row, output: Array) -> Row:
        share = 1 / np.exp(output - output.max()).sum()
        return {"label": self.labels[output.argmax()], "score": float(share)}


@dataclass(frozen=True)
class Regress(Classify):
    """Learns `(label - mean) / spread`. The saved model has both in its last layer."""

    labels: tuple[str, ...] = ("score",)
    mean: float = added(0.0)
    spread: float = added(1.0)

    results = pa.schema({"label": pa.float64()})

    def build(self, dtype: torch.dtype) -> Network:
        network = super().build(dtype)
        if self.model.config().get("id2label") == {"0": "score"}:  # it has been through `finish`
            _rescale(network, 1 / self.spread, -self.mean / self.spread)
        return network

    def target(self, label: str) -> float:
        return float(label)

    def loss(self, network: Network, batch: Batch) -> Losses:
        mean = 0 if _last_layer(network).bias is None else self.mean
        scores, wanted = self.predict(network, batch)[:, 0], (batch.targets - mean) / self.spread
        return {"loss": functional.mse_loss(scores, wanted, reduction="sum")}

    def finish(self, network: Network) -> None:
        _rescale(network.float(), self.spread, self.mean)  # bf16 would round the mean off
        network.config.problem_type = "regression"

    def result(self, row: Row, output: Array) -> Row:
        return {"label": float(output[0])}


def head_options(labels: Sequence[str]) -> dict[str, object]:
    """What makes `from_pretrained` give a head for these labels."""
    if not labels:
        return {}
    return {
        "id2label": dict(enumerate(labels)),
        "label2id": {label: index for index, label in enumerate(labels)},
        "ignore_mismatched_sizes": True,
    }


def second_shares(logits: Array) -> Array:
    """From (items, 2), each item's chance of the second label."""
    shares: Array = np.exp(logits[:, 1] - np.logaddexp(*logits.T))
    return shares


def label_losses(logits: torch.Tensor, targets: torch.Tensor) -> Losses:
    """From (items, labels) and (items,). A negative target is ignored."""
    return {
        "loss": functional.cross_entropy(logits, targets, reduction="sum"),
        MISTAKES: ((logits.argmax(1) != targets) & (targets >= 0)).sum().float(),
    }


def _last_layer(network: Network) -> Any:
    return [module for module in network.modules() if isinstance(module, torch.nn.Linear)][-1]


@torch.no_grad()
def _rescale(network: Network, factor: float, shift: float) -> None:
    layer = _last_layer(network)
    layer.weight *= factor
    if layer.bias is not None:
        layer.bias.mul_(factor).add_(shift)
