"""The settings of text generation."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from lexmill.runtime.settings import Amount, Count, Positive, Share, added


@dataclass(frozen=True)
class Decoding:
    max_tokens: Positive = 256
    """The most tokens to write. A model's own limit may end the text sooner."""
    temperature: Amount = 0.0
    """0 takes the likeliest token."""
    top_k: Count = 0
    top_p: Share = 1.0
    repetition_penalty: Annotated[float, msgspec.Meta(ge=1, le=100)] = 1.2
    """Applies to the tokens written so far, and not to the prompt's."""
    beams: Annotated[int, msgspec.Meta(ge=0, le=64)] = added(0)
    """Above 1, a beam search, which samples nothing. 0 is as the model was scored: mostly 1."""
