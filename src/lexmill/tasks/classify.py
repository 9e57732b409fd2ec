"""A class or a number for a text, or for a text and its `pair`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import torch
import transformers
from torch.nn import functional

from lexmill.runtime.tables import Row
from lexmill.tasks.base import (
    IDS,
    Batch,
    Network,
    PredictingTask,
    TrainableTask,
    encoder_inputs,
    text_windows,
)


@dataclass(frozen=True)
class Classify(TrainableTask, PredictingTask):
    """Predicts logits. Without `labels`, the model keeps the head that it came with."""

    labels: tuple[str, ...] = ()

    schema = pa.schema({"input_ids": IDS, "token_type_ids": IDS, "label": pa.float64()})

    def build(self, dtype: torch.dtype) -> Network:
        auto_class = transformers.AutoModelForSequenceClassification
        return self.pretrained(auto_class, dtype, **head_options(self.labels))

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        for example in text_windows(self.tokenizer, rows, self.max_length):
            label = rows[example["row"]].get("label") if self.labels else None
            yield example | {"label": 0 if label is None else self.target(label)}

    def target(self, label: str) -> float:
        return self.labels.index(label)

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        targets = torch.tensor([example["label"] for example in examples], dtype=torch.float32)
        return Batch(encoder_inputs(examples, self.tokenizer), targets, {"loss": len(examples)})

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        logits: torch.Tensor = network(**batch.inputs).logits
        return logits.float()

    def loss(self, network: Network, batch: Batch) -> dict[str, torch.Tensor]:
        logits = self.predict(network, batch)
        return {"loss": functional.cross_entropy(logits, batch.targets.long(), reduction="sum")}


@dataclass(frozen=True)
class Regress(Classify):
    labels: tuple[str, ...] = ("score",)

    def target(self, label: str) -> float:
        return float(label)

    def loss(self, network: Network, batch: Batch) -> dict[str, torch.Tensor]:
        scores = self.predict(network, batch)[:, 0]
        return {"loss": functional.mse_loss(scores, batch.targets, reduction="sum")}


def head_options(labels: Sequence[str]) -> dict[str, object]:
    """What makes `from_pretrained` give a head for these labels."""
    if not labels:
        return {}
    return {
        "id2label": dict(enumerate(labels)),
        "label2id": {label: index for index, label in enumerate(labels)},
        "ignore_mismatched_sizes": True,
    }
