"""The parts that a report is made of. All their text is shown as text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Figures:
    """Headline numbers by their captions."""

    title: str
    values: Mapping[str, str]
    note: str = ""


@dataclass(frozen=True)
class Stage:
    name: str
    count: int
    rejected: Mapping[str, int] = field(default_factory=dict)
    samples: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Funnel:
    title: str
    stages: Sequence[Stage]
    note: str = ""


@dataclass(frozen=True)
class Curves:
    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, Sequence[tuple[float, float]]]
    note: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | int | float]]
    note: str = ""
    folded: bool = False


Block = Figures | Funnel | Curves | Table
