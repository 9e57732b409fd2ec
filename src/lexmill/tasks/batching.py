"""From texts to windows of tokens, and from examples to the passes and tensors of a model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Network, Task
from lexmill.tasks.packing import Packing

# A pass of fewer tokens spends more on reading the weights than it could lose to padding.
SMALL_PASS = 256


def windows(task: Task, *texts: Any, **options: Any) -> Any:
    """What the tokenizer gives for texts, each in as many windows as it needs."""
    if not task.tokenizer.is_fast:
        raise UserError(f"The tokenizer of {task.model.location} cannot cut texts into windows.")
    defaults = {"truncation": "only_first", "return_overflowing_tokens": True}
    return task.tokenizer(*texts, max_length=task.limit, **defaults | options)


def window_examples(encoded: Any) -> Iterator[Row]:
    for index, row in enumerate(encoded["overflow_to_sample_mapping"]):
        types = encoded["token_type_ids"][index] if "token_type_ids" in encoded else None
        yield {"row": row, "input_ids": encoded["input_ids"][index], "token_type_ids": types}


def text_windows(task: Task, texts: Sequence[str]) -> Iterator[Row]:
    return window_examples(windows(task, list(texts)))


def is_longer(task: Task, text: str, tokens: int) -> bool:
    """A token is a byte at the least, which spares most texts the tokenizer."""
    return len(text.encode()) >= tokens and len(task.tokenizer.tokenize(text)) > tokens


def pad(sequences: Sequence[Sequence[int]], value: int) -> torch.Tensor:
    padded = np.full((len(sequences), max(map(len, sequences))), value)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    return torch.from_numpy(padded)


def model_inputs(network: Network, examples: Sequence[Row]) -> dict[str, Any]:
    ids = [example["input_ids"] for example in examples]
    lengths = list(map(len, ids))
    inputs: dict[str, Any] = {
        "input_ids": pad(ids, getattr(network.config, "pad_token_id", None) or 0),
        "attention_mask": (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long(),
    }
    if examples[0].get("token_type_ids"):
        inputs["token_type_ids"] = pad([example["token_type_ids"] for example in examples], 0)
    if network.packs:
        inputs["packing"] = Packing.of(lengths)
    return inputs


def reading(inputs: dict[str, Any], places: torch.Tensor) -> dict[str, Any]:
    """Inputs for a head that reads these tokens, and not the first."""
    return (
        inputs | {"packing": inputs["packing"].reading(places)} if "packing" in inputs else inputs
    )


def size_of(example: Row) -> int:
    """In tokens. An example that is more than its `input_ids` may state its `size`."""
    return example.get("size") or len(example["input_ids"]) + len(example.get("second_ids") or ())


def in_passes(examples: Iterable[Row], tokens: int, *, packed: bool) -> list[list[Row]]:
    """Groups examples, the longest first, so that the layers take at most `tokens` at once."""
    passes: list[list[Row]] = []
    width = filled = 0
    for example in sorted(examples, key=size_of, reverse=True):
        size = size_of(example)
        padded = width * (len(passes[-1]) + 1) if passes else 0
        if packed:  # the embeddings are still padded
            fits = filled + size <= tokens and padded <= 4 * tokens
        else:
            fits = padded <= tokens and (3 * size > 2 * width or filled < SMALL_PASS)
        if not (passes and fits):
            passes.append([])
            width, filled = size, 0
        passes[-1].append(example)
        filled += size
    return passes
