"""The encoder, the side objectives' heads, and each training set's weight."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lexmill.recipes.stance.settings import Objective
from lexmill.tasks.base import Network
from lexmill.tasks.composite import Composite

WEIGHTS_FILE = "set_weights.json"
ARC_SIZE = 128


class StanceNetwork(Composite):
    set_weights: Tensor

    def __init__(
        self, encoder: Network, set_weights: Tensor, routes: Sequence[str], languages: int
    ) -> None:
        super().__init__()
        self.encoder, size = encoder, encoder.config.hidden_size
        widths = {"parse": 2 * ARC_SIZE, "language": languages}
        self.heads = nn.ModuleDict({r: nn.Linear(size, widths[r]) for r in routes if r in widths})
        self.heads.to(encoder.dtype)
        self.register_buffer("set_weights", set_weights)

    def states(self, inputs: dict[str, Any]) -> Tensor:
        states: Tensor = self.encoder.base_model(**inputs, use_cache=False)[0]
        return states

    def save_pretrained(self, folder: Path, **options: Any) -> None:
        super().save_pretrained(folder, **options)
        (folder / WEIGHTS_FILE).write_text(json.dumps(self.set_weights.tolist()))


def first_weights(sizes: Sequence[int], how: Objective) -> Tensor:
    """From the sizes of the training sets."""
    count, shares = len(sizes), (np.array(sizes) / sum(sizes)) ** how.exponent
    shares /= shares.sum()
    by_name = {
        "scaled": count * shares,
        "inverse": 1 / (count * shares),
        "uncorrected": shares,
        "tartan": np.full(count, 1 / count),
    }
    return torch.tensor(by_name.get(how.weighting, np.ones(count)), dtype=torch.float32)
