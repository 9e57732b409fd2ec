"""Lets a step do only the first part of its work, while `lexmill plan` times it.

The planner cuts a step's input tables by itself. What is here is for work that is in no table.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Sample:
    rows: int
    """So many are to be worked on."""
    taken: float = 0
    whole: float = 0
    """How much work the step did, and how much it has in all, in a unit of its own."""
    is_all: bool = True
    """Whether a larger sample would be the same."""
    spreads: bool = False
    """Whether the work would have gone to a cluster's workers."""


current: Sample | None = None


@contextmanager
def taking(rows: int) -> Iterator[Sample]:
    global current
    current = Sample(rows)
    try:
        yield current
    finally:
        current = None


def first[T](items: Sequence[T]) -> Sequence[T]:
    """All of them, unless a sample is being taken."""
    if current is None:
        return items
    current.taken, current.whole = min(len(items), current.rows), len(items)
    current.is_all = len(items) <= current.rows
    return items[: current.rows]
