"""The settings of prediction with any trained model."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from lexmill.inference.decoding import Decoding
from lexmill.runtime.settings import Count, Precision, added

LEAST_WINDOW = 32
Window = Annotated[int, msgspec.Meta(ge=LEAST_WINDOW)]
LISTING = "index.json"
"""Marks the folder of an index."""
LINKER_CARD = "linker.json"
"""Marks that of a trained linker. It names the recipe and holds the ranker's settings."""


@dataclass(frozen=True)
class Prediction(Decoding):
    """The settings of decoding count for models that write text."""

    repetition_penalty: Annotated[float, msgspec.Meta(ge=1, le=100)] = 1.0
    seed: Count = 0
    max_length: Count = 0
    """The tokens in a window of a long text. By default, as many as in training."""
    precision: Precision = "fp32"
    fast: bool = False
    """Labels from a coarse copy of the model, and only close calls from the model itself."""
    labels: tuple[str, ...] = added(())
    """For a model that was trained with a prompt: the words to choose from, if not its own."""
    tokenised: Literal["auto", "yes", "no"] = added("auto")
    """Whether spaces part a text's tokens already. `auto` tells from the punctuation."""
    images: tuple[str, ...] = added(())
    """Pictures or their vectors, named by the documents' ids."""
