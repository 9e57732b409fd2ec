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
    dots: Sequence[str] = ()
    """The lines whose points are not joined."""


@dataclass(frozen=True)
class Bars:
    title: str
    shares: Mapping[str, float]
    note: str = ""


@dataclass(frozen=True)
class Coordinate:
    name: str
    places: Sequence[float]
    """Where each line crosses it, from 0 to 1."""
    ticks: Mapping[float, str]


@dataclass(frozen=True)
class Parallel:
    title: str
    coordinates: Sequence[Coordinate]
    kinds: Sequence[str]
    """Of each line. Those of one kind have one colour, and the last kind stands out."""
    note: str = ""


@dataclass(frozen=True)
class Grids:
    """Matrices side by side, with one scale of colours."""

    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    panels: Mapping[str, Sequence[Sequence[float]]]
    note: str = ""


@dataclass(frozen=True)
class Dots:
    """For each series, its values by their names: a number, or one with its interval's ends."""

    title: str
    x_label: str
    series: Mapping[str, Mapping[str, float | Sequence[float]]]
    note: str = ""
    line: float | None = None
    """A value to compare with."""


@dataclass(frozen=True)
class Clouds:
    """For each cloud, its phrases and their weights."""

    title: str
    clouds: Mapping[str, Mapping[str, float]]
    note: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | int | float]]
    note: str = ""
    folded: bool = False

    def as_text(self) -> str:
        rows = [self.columns, *self.rows]
        cells = [[f"{c:.3f}" if isinstance(c, float) else str(c) for c in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


Block = Figures | Funnel | Curves | Bars | Parallel | Grids | Dots | Clouds | Table
