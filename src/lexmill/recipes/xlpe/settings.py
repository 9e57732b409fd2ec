"""The settings of `xlpe`."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Amount, Count, Names, Positive, Share, override
from lexmill.runtime.variants import Compared, Variants
from lexmill.tasks.sizes import Sizes, Vocabulary
from lexmill.training.settings import Training


@dataclass(frozen=True)
class Data:
    train: Names = ()
    """Parallel text. Without it and without `aligned`, the bundled sample."""
    dev: Names = ()
    test: Names = ()
    held_out: Count = 500
    aligned: Names = ()
    """Lines of `source ||| target`, split into words."""
    links: Names = ()
    """For each of those, its true links."""
    language: str = ""
    """The target's, if it is written without spaces, as `zh` and `ja` are."""


@dataclass(frozen=True)
class Encoding:
    kind: Literal["absolute", "inxl", "headxl", "both", "relative", "directional"] = "both"
    tau: Count = 4
    """The heads of the first layer that get cross-lingual positions."""
    noise: Share = 0.0
    """The share of the words whose new places are shuffled."""
    attention: bool = True
    """Whether the encoder has self-attention."""

    @property
    def reorders(self) -> bool:
        return self.kind == "inxl" or (self.kind in ("headxl", "both") and self.tau > 0)


@dataclass(frozen=True)
class Reordering:
    pairs: Positive = 50_000
    """Of sentences, that the aligner and the reorderer learn from."""
    cost: Amount = 0.01
    """The support vector machine's C."""
    folds: Annotated[int, msgspec.Meta(ge=2)] = 5


@dataclass(frozen=True)
class Settings(Compared):
    positions: Encoding = Encoding()
    network: Sizes = Sizes(dropout=0.3)
    vocabulary: Vocabulary = 32_000
    lower: bool = False
    reorder: Reordering = Reordering()
    beams: Positive = 4
    max_length: Window = 256
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    train: Training = Training(
        epochs=30,
        batch_size=1024,
        learning_rate=5e-4,
        warmup_steps=4000,
        weight_decay=0,
        keep="best",
        checkpoint_steps=1000,
    )


ABLATIONS: dict[str, Variants] = {
    "positions": {kind: {"positions.kind": kind} for kind in ("absolute", "inxl", "headxl")},
    "baselines": {
        kind: {"positions.kind": kind} for kind in ("absolute", "relative", "directional")
    },
    "tau": {f"tau{n}": {"positions": {"kind": "headxl", "tau": n}} for n in (0, 1, 2, 4, 8)},
    "noise": {f"noise{n}": {"positions.noise": n / 100} for n in (10, 20, 50, 100)},
    "context": {
        f"free-{kind}": {"positions.kind": kind, "positions.attention": False}
        for kind in ("absolute", "inxl")
    },
}

_SMALL = override(
    Settings(),
    {
        "network": {"width": 192, "inner": 384, "heads": 8, "layers": 2, "dropout": 0},
        "positions.tau": 2,
        "vocabulary": 3000,
        "reorder.pairs": 10_000,
        "max_length": 128,
        "train": {"epochs": 3, "batch_size": 96, "learning_rate": 3e-3, "warmup_steps": 0},
        "train.warmup": 0.15,
        "train.micro_tokens": 4096,
    },
)
_TINY = {
    "network": {"width": 32, "inner": 64},
    "vocabulary": 200,
    "beams": 2,
    "train.batch_size": 16,
}
PRESETS = {"tiny": override(_SMALL, _TINY), "small": _SMALL, "paper": Settings()}
