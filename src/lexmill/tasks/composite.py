"""A network that is made of pretrained models and parts of its own."""

from pathlib import Path
from typing import Any

import torch
from torch import nn


class Composite(nn.Module):
    """Offers what training asks of a transformers model. Its first part must be one."""

    @property
    def base_model(self) -> Any:
        return next(self.children())

    @property
    def config(self) -> Any:
        return next(self.children()).config

    @property
    def packs(self) -> bool:
        return bool(next(self.children()).packs)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def get_output_embeddings(self) -> None:
        return None

    def save_pretrained(self, folder: Path, **options: Any) -> None:
        """The first part alone."""
        self.base_model.save_pretrained(folder, **options)
