"""A unit vector for a text: the mean of an encoder's last states."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import transformers

from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array, Batch, Network, PredictingTask, encoder_inputs, text_windows


@dataclass(frozen=True)
class Embed(PredictingTask):
    def build(self, dtype: torch.dtype) -> Network:
        return self.pretrained(transformers.AutoModel, dtype)

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        return text_windows(self.tokenizer, rows, self.max_length)

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        return Batch(encoder_inputs(examples, self.tokenizer))

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        states: torch.Tensor = network(**batch.inputs).last_hidden_state.float()
        mask = batch.inputs["attention_mask"].unsqueeze(-1)
        return (states * mask).sum(1) / mask.sum(1)

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        mean = super().merge(row, examples, outputs)
        return np.asarray(mean / np.linalg.norm(mean))
