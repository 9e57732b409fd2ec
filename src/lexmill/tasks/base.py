"""The contract between a model and the one training loop and the one inference path."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import torch
import transformers
from numpy.typing import NDArray

from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.tables import Row

Array = NDArray[Any]
Network = Any
"""A transformers model."""

IDS = pa.list_(pa.int32())


@dataclass(frozen=True)
class Batch:
    """`counts` says how many items each term of the loss sums over."""

    inputs: dict[str, torch.Tensor]
    targets: torch.Tensor = field(default_factory=lambda: torch.empty(0))
    counts: dict[str, int] = field(default_factory=dict)

    def to(self, device: torch.device) -> "Batch":
        inputs = {name: tensor.to(device) for name, tensor in self.inputs.items()}
        return replace(self, inputs=inputs, targets=self.targets.to(device))


@dataclass(frozen=True)
class Task(ABC):
    """How a model is built and fed. A task holds settings alone, so it hashes and travels."""

    model: Model
    max_length: int = 256

    @property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.model)

    @abstractmethod
    def build(self, dtype: torch.dtype) -> Network: ...

    @abstractmethod
    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        """Examples with `input_ids`, and the index of their `row`. A long row gives several."""

    @abstractmethod
    def collate(self, network: Network, examples: Sequence[Row]) -> Batch: ...

    def pretrained(self, auto_class: Any, dtype: torch.dtype, **options: Any) -> Network:
        transformers.logging.disable_progress_bar()
        with self.model.local() as name:
            try:
                return auto_class.from_pretrained(name, dtype=dtype, **options)
            except (OSError, ValueError) as error:
                cause = str(error).strip().splitlines()[0]
                raise UserError(f"{self.model.location} does not load: {cause}") from None


@dataclass(frozen=True)
class TrainableTask(Task):
    schema: ClassVar[pa.Schema]
    """Of the examples that `encode` gives."""

    def check(self) -> None:
        """Refuses a model that does not suit the task, without loading its weights."""
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise UserError(f"{self.model.location} has no tokenizer. Save one beside the model.")

    @abstractmethod
    def loss(self, network: Network, batch: Batch) -> dict[str, torch.Tensor]:
        """Each term as a sum. The loop divides by the count of the whole global batch."""


@dataclass(frozen=True)
class PredictingTask(Task):
    @abstractmethod
    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        """One output for each example."""

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        """A row's result, from the outputs of its examples."""
        sizes = [len(example["input_ids"]) for example in examples]
        return np.asarray(np.average(outputs, axis=0, weights=sizes), dtype=np.float32)


@lru_cache(maxsize=8)
def load_tokenizer(model: Model, **options: Any) -> Any:
    with model.local() as name:
        try:
            return transformers.AutoTokenizer.from_pretrained(name, **options)
        except (OSError, ValueError, TypeError) as error:
            cause = str(error).strip().splitlines()[0]
            raise UserError(f"The tokenizer of {model.location} does not load: {cause}") from None


def pad(sequences: Sequence[Sequence[int]], value: int) -> torch.Tensor:
    padded = np.full((len(sequences), max(map(len, sequences))), value)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    return torch.from_numpy(padded)


def encoder_inputs(examples: Sequence[Row], tokenizer: Any) -> dict[str, torch.Tensor]:
    ids = [example["input_ids"] for example in examples]
    inputs = {
        "input_ids": pad(ids, tokenizer.pad_token_id or 0),
        "attention_mask": pad([[1] * len(sequence) for sequence in ids], 0),
    }
    if examples[0].get("token_type_ids"):
        inputs["token_type_ids"] = pad([example["token_type_ids"] for example in examples], 0)
    return inputs


def text_windows(tokenizer: Any, rows: Sequence[Row], max_length: int) -> Iterator[Row]:
    """Encodes `text`, in several windows if it is long, each with all of any `pair`."""
    pairs = [row["pair"] for row in rows] if rows[0].get("pair") is not None else None
    limit = min(max_length, tokenizer.model_max_length)
    for pair in {pair for pair in pairs or () if len(pair) > limit // 8}:
        if len(tokenizer.tokenize(pair)) > limit * 3 // 4:
            raise UserError(f"{pair[:60]!r}... leaves no room for a text in {limit} tokens.")
    encoded = tokenizer(
        [row["text"] for row in rows],
        pairs,
        truncation="only_first",
        max_length=limit,
        return_overflowing_tokens=True,
    )
    for index, row in enumerate(encoded["overflow_to_sample_mapping"]):
        types = encoded["token_type_ids"][index] if "token_type_ids" in encoded else None
        yield {"row": row, "input_ids": encoded["input_ids"][index], "token_type_ids": types}


def by_token_budget(examples: Iterable[Row], tokens: int) -> list[list[Row]]:
    """Groups examples of like length, so that no group padded to its longest passes `tokens`."""
    groups: list[list[Row]] = []
    for example in sorted(examples, key=lambda example: -len(example["input_ids"])):
        if groups and len(groups[-1][0]["input_ids"]) * (len(groups[-1]) + 1) <= tokens:
            groups[-1].append(example)
        else:
            groups.append([example])
    return groups
