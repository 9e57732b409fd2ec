"""The settings of a Transformer that is trained from scratch. They load no torch."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from lexmill.runtime.errors import UserError
from lexmill.runtime.settings import Positive

Vocabulary = Annotated[int, msgspec.Meta(ge=50)]


@dataclass(frozen=True)
class Sizes:
    width: Positive = 1024
    inner: Positive = 4096
    heads: Positive = 16
    layers: Positive = 6
    """Of the encoder, and of the decoder if there is one."""
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.1

    def check(self, key: str) -> None:
        if self.width % (2 * self.heads):
            raise UserError(f"{key}.width={self.width} must be a multiple of twice {key}.heads.")
