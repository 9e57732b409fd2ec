"""The settings of linking with an index or a trained linker."""

from dataclasses import dataclass

from lexmill.runtime.settings import Share


@dataclass(frozen=True)
class Linking:
    index: str = ""
    """Another index than the run's own."""
    nil: Share = 0.3
    """A mention whose best candidate has a lower score is NIL."""
    tagger: str = ""
    """A model that finds the mentions. Without one, they are the names that the index knows."""
