"""Prediction of hidden tokens in a `text`, as in BERT (Devlin et al. 2019)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import transformers

from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.tables import Row
from lexmill.tasks import vocabulary
from lexmill.tasks.base import (
    IDS,
    IGNORED,
    Array,
    Batch,
    Losses,
    Network,
    PredictingTask,
    TrainableTask,
)
from lexmill.tasks.batching import model_inputs, text_windows

HIDDEN, MASKED, SWAPPED = 0.15, 0.8, 0.1


@dataclass(frozen=True)
class MaskedLM(TrainableTask, PredictingTask):
    """Training hides other tokens in each epoch. Prediction fills in each `[MASK]`."""

    schema = pa.schema({"input_ids": IDS})
    results = pa.schema({"output": pa.string()})
    architectures = "MODEL_FOR_MASKED_LM_MAPPING_NAMES"

    def build(self, dtype: torch.dtype) -> Network:
        network = self.pretrained(transformers.AutoModelForMaskedLM, dtype)
        network.has_plain_head = vocabulary.has_plain_head(network)
        return network

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        mask = self.tokenizer.mask_token
        return text_windows(self, [row["text"].replace("[MASK]", mask) for row in rows])

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        shown, targets = zip(*map(self.shown, examples), strict=True)
        inputs = model_inputs(network, [{"input_ids": ids} for ids in shown])
        return vocabulary.token_batch(inputs, targets)

    def shown(self, example: Row) -> tuple[Array, Array]:
        ids, mask = np.array(example["input_ids"]), self.tokenizer.mask_token_id
        if "seed" not in example:
            return ids, np.where(ids == mask, ids, IGNORED)
        return hide(self.tokenizer, ids, np.random.default_rng(example["seed"]))

    def loss(self, network: Network, batch: Batch) -> Losses:
        return vocabulary.token_loss(network, batch)

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        logits = vocabulary.token_logits(network, batch)
        logits[:, self.tokenizer.all_special_ids] = float("-inf")
        filled = torch.full_like(batch.inputs["input_ids"], IGNORED)
        filled.view(-1)[batch.targets[0]] = logits.argmax(1)
        return filled

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        return np.concatenate([output[output != IGNORED] for output in outputs])

    def result(self, row: Row, output: Array) -> Row:
        words = (self.tokenizer.decode([token]).strip().removeprefix("##") for token in output)
        masks = rf"\[MASK\]|{re.escape(self.tokenizer.mask_token)}"
        return {"output": re.sub(masks, lambda mask: next(words, mask[0]), row["text"])}


def hide(tokenizer: Any, ids: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """The tokens to show, and those to ask for."""
    pick, way = random.random((2, len(ids)))
    hidden = (pick < HIDDEN) & ~np.isin(ids, tokenizer.all_special_ids)
    others = random.integers(tokenizer.vocab_size, size=len(ids))
    ways = [way < MASKED, way < MASKED + SWAPPED]
    changed = np.select(ways, [tokenizer.mask_token_id, others], ids)
    return np.where(hidden, changed, ids), np.where(hidden, ids, IGNORED)


def require_head(model: Model, remedy: str) -> None:
    """For a loss beside another: through a new head, it would only harm the encoder."""
    names = model.config().get("architectures")
    if names and not re.search("MaskedLM|PreTraining|LMHead", names[0]):
        raise UserError(
            f"{model.location} was saved without its head for masked words. Name another model, "
            f"such as FacebookAI/xlm-roberta-base, or set {remedy}."
        )
