"""The settings of an index."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from lexmill.runtime.settings import Count

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Indexing:
    kind: Literal["auto", "flat", "hnsw", "ivfpq"] = "auto"
    parts: Count = 0
    """By default, one for every two million entities."""
    max_length: Annotated[int, msgspec.Meta(ge=8)] = 128
    """The most tokens of an entity or a mention. A trained generator brings its own."""
    context: Count = 8
    """The most tokens on each side of a mention. A trained generator brings its own."""
