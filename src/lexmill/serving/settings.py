"""The settings of the service, and the limits on what it takes."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from lexmill.runtime.settings import Count, Positive

TOKEN = "LEXMILL_TOKEN"
"""The variable that holds the token. A command line would show it to every user."""


@dataclass(frozen=True)
class Serving:
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] = 8000
    replicas: Positive = 1
    actors: Count = 0
    """So many share the parts of the index. With 0, each replica holds them all."""
    batch: Positive = 64
    """The most mentions or texts that go through the model at once; of long texts, a quarter."""
    queue: Positive = 256
    """The most requests that a replica has in hand. Further ones get 429."""
    max_bytes: Positive = 1 << 20
    max_items: Positive = 1024
    """Mentions or texts in a request."""
    max_chars: Positive = 100_000
    """Of one text."""
