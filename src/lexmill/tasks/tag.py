"""A tag for each word. Rows have `words`, and for training `tags`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import transformers
from torch.nn import functional

from lexmill.runtime.tables import Row
from lexmill.tasks.base import (
    IDS,
    Array,
    Batch,
    Network,
    PredictingTask,
    TrainableTask,
    encoder_inputs,
    load_tokenizer,
    pad,
)
from lexmill.tasks.classify import head_options

IGNORED = -100


@dataclass(frozen=True)
class Tag(TrainableTask, PredictingTask):
    """Predicts logits of shape (words, labels), each word's from its first subword."""

    labels: tuple[str, ...] = ("O", "B", "I")

    schema = pa.schema({"input_ids": IDS, "targets": IDS})

    @property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.model, add_prefix_space=True)

    def build(self, dtype: torch.dtype) -> Network:
        auto_class = transformers.AutoModelForTokenClassification
        return self.pretrained(auto_class, dtype, **head_options(self.labels))

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        limit = min(self.max_length, self.tokenizer.model_max_length)
        encoded = self.tokenizer(
            [row["words"] for row in rows],
            is_split_into_words=True,
            truncation=True,
            max_length=limit,
            stride=limit // 4,
            return_overflowing_tokens=True,
        )
        for index, row in enumerate(encoded["overflow_to_sample_mapping"]):
            owners = encoded.word_ids(index)
            starts = [
                -1 if word is None or word == before else word
                for before, word in zip([None, *owners], owners, strict=False)
            ]
            tags = rows[row].get("tags")
            targets = [self.labels.index(tags[w]) if tags and w >= 0 else IGNORED for w in starts]
            ids = encoded["input_ids"][index]
            yield {"row": row, "input_ids": ids, "starts": starts, "targets": targets}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        targets = pad([example["targets"] for example in examples], IGNORED)
        counts = {"loss": int((targets != IGNORED).sum())}
        return Batch(encoder_inputs(examples, self.tokenizer), targets, counts)

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        logits: torch.Tensor = network(**batch.inputs).logits
        return logits.float()

    def loss(self, network: Network, batch: Batch) -> dict[str, torch.Tensor]:
        logits = self.predict(network, batch).flatten(0, 1)
        return {"loss": functional.cross_entropy(logits, batch.targets.flatten(), reduction="sum")}

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        """Where windows overlap, a word's logits come from the one with most context around it."""
        logits = np.zeros((len(row["words"]), len(self.labels)), np.float32)
        context = np.full(len(logits), -1)
        for example, output in zip(examples, outputs, strict=True):
            for position, word in enumerate(example["starts"]):
                room = min(position, len(example["starts"]) - 1 - position)
                if word >= 0 and room > context[word]:
                    logits[word], context[word] = output[position], room
        return logits
