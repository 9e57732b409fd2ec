"""A network that is made of pretrained models and parts of its own."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model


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

    def get_output_embeddings(self) -> Any:
        return None

    def save_pretrained(self, folder: Path, **options: Any) -> None:
        """The first part alone."""
        self.base_model.save_pretrained(folder, **options)


class Headed(Composite):
    """Saves its own parts too, in a file beside the first."""

    head_file = "head.safetensors"

    @classmethod
    def is_in(cls, model: Model) -> bool:
        return not model.on_hub and storage.exists(f"{model.location}/{cls.head_file}")

    @classmethod
    def stored(cls, model: Model) -> dict[str, torch.Tensor]:
        uri = f"{model.location}/{cls.head_file}"
        if storage.is_local(uri):  # mapped, and not copied
            return safetensors.torch.load_file(uri)
        return safetensors.torch.load(storage.read_bytes(uri))

    def restore(self, model: Model, *, whole: bool = True) -> None:
        """Loads the parts that `model` has been trained with, if any."""
        if not self.is_in(model):
            return
        stored = self.stored(model)
        theirs, ours = ({k: w.shape for k, w in own.items()} for own in (stored, self._own()))
        if whole and theirs != ours:
            raise UserError(
                f"{model.location} has a head of another shape, or for other labels. Give the "
                "settings that it was trained with, or name a plain encoder."
            )
        self.load_state_dict(stored, strict=False)

    def save_pretrained(self, folder: Path, **options: Any) -> None:
        super().save_pretrained(folder, **options)
        safetensors.torch.save_file(self._own(), folder / self.head_file)

    def _own(self) -> dict[str, torch.Tensor]:
        first = f"{next(self.named_children())[0]}."
        return {name: w for name, w in self.state_dict().items() if not name.startswith(first)}


class Writing(Headed):
    """One whose first part writes text."""

    @property
    def generation_config(self) -> Any:
        return self.base_model.generation_config

    @property
    def has_plain_head(self) -> bool:
        return bool(self.base_model.has_plain_head)

    def get_output_embeddings(self) -> Any:
        return self.base_model.get_output_embeddings()
