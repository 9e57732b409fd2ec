"""The settings of `cast`."""

from dataclasses import dataclass, replace
from typing import Literal

from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Names, Positive, Share, override
from lexmill.runtime.variants import Compared, Variants
from lexmill.training.settings import Training

System = Literal["base", "h2h", "context", "layers", "cast"]


@dataclass(frozen=True)
class Data:
    train: Names = ()
    """Headers with their tables' names and their translations. By default, the bundled sample."""
    dev: Names = ()
    test: Names = ()
    """Each of these two is by default a tenth of the tables."""
    tables: Names = ()
    """The tables themselves, for their cells."""


@dataclass(frozen=True)
class Graph:
    layers: Positive = 2
    types: bool = True
    """Whether a token's edge to itself says if it is the target, a header or a value."""
    structure: bool = True
    """Whether headers and values have edges to the target."""
    gain: Share = 1.0
    """How much of the layers' change is taken. At a high rate, all of it drowns T5's states."""


_TRAINING = Training(
    epochs=4,
    batch_size=4,
    learning_rate=3e-5,
    warmup=0.2,
    patience=2,
    rates={"encoder": 0.25},
    checkpoint_steps=1000,
)


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "facebook/m2m100_418M"
    source: str = "en"
    language: str = "de"
    system: System = "cast"
    graph: Graph = Graph()
    values: Count = 5
    """Of a column's cells."""
    headers_first: bool = False
    """Whether `first` trains on the headers alone, before `train`."""
    beams: Positive = 5
    score: tuple[Literal["dev", "test"], ...] = ("dev", "test")
    """The sides that are translated."""
    max_length: Window = 128
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    first: Training = replace(_TRAINING, patience=0, rates={})
    train: Training = _TRAINING


ABLATIONS: dict[str, Variants] = {
    "systems": {name: {"system": name} for name in ("base", "h2h", "context", "layers")},
    "graph": {"no-types": {"graph.types": False}, "no-structure": {"graph.structure": False}},
}

_QUICK = {"batch_size": 48, "warmup": 0.06, "freeze": "shared", "patience": 0}
_SMALL = override(
    Settings(),
    {
        "model": "google-t5/t5-small",
        "headers_first": True,
        "graph.gain": 0.03,
        "values": 3,
        "max_length": 32,
        "beams": 3,
        "first": _QUICK | {"epochs": 2, "learning_rate": 1e-3},
        "train": _QUICK | {"epochs": 1, "learning_rate": 5e-4, "rates.encoder": 1},
    },
)
_TINY = {"beams": 1, "first": {"epochs": 1, "batch_size": 16}, "train.batch_size": 16}
PRESETS = {"tiny": override(_SMALL, _TINY), "small": _SMALL, "paper": Settings()}
