"""The settings of `electric`."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

import msgspec

from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Amount, Count, Names, Positive, Precision, override
from lexmill.runtime.variants import Compared, Variants
from lexmill.training.settings import Training

Objective = Literal["electric", "naive", "electra", "electra-tt", "masked", "two-tower"]


@dataclass(frozen=True)
class Data:
    train: Names = ()
    """Text to pretrain on. Without it and without `scorers`, the bundled sample."""
    dev: Names = ()
    test: Names = ()
    """These two are n-best lists."""
    pairs: Names = ()
    """Of a good and a bad sentence."""
    held_out: Count = 500
    """Rows of the text."""


@dataclass(frozen=True)
class Shape:
    embedding: Positive = 768
    width: Positive = 768
    layers: Positive = 12
    heads: Positive = 12
    dropout: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.1


@dataclass(frozen=True)
class Reranking:
    parts: dict[str, float] = field(default_factory=dict)
    """Weights of the recogniser's partial scores, whose sum then replaces its own."""
    bonus: bool = False
    """Whether a bonus for each word is tuned too."""


@dataclass(frozen=True)
class Settings(Compared):
    objective: Objective = "electric"
    model: str = ""
    """An encoder to start from, in place of a new one."""
    encoder: Shape = Shape()
    vocabulary: Annotated[int, msgspec.Meta(ge=50)] = 30_522
    noise: Annotated[float, msgspec.Meta(gt=0, le=0.5)] = 0.15
    weight: Amount = 50.0
    """Of the classifier's loss, beside the noise model's."""
    speech: bool = False
    """Whether to train on single sentences without punctuation, as a recogniser writes them."""
    max_length: Window = 512
    scorers: Names = ()
    """Further models to score with."""
    precision: Precision = "fp32"
    """Of scoring."""
    rerank: Reranking = Reranking()
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    train: Training = Training(
        epochs=1000,
        max_steps=766_000,
        batch_size=256,
        learning_rate=2e-4,
        warmup_steps=10_000,
        epsilon=1e-6,
        eval_steps=10_000,
        checkpoint_steps=1000,
    )


ABLATIONS: dict[str, Variants] = {
    "objectives": {
        name: {"objective": name} for name in ("masked", "electra", "electra-tt", "two-tower")
    }
}

_SMALL = override(
    Settings(),
    {
        "encoder": {"embedding": 128, "width": 128, "layers": 3, "heads": 4, "dropout": 0},
        "vocabulary": 2000,
        "max_length": 64,
        "weight": 10,
        "speech": True,
        "rerank.bonus": True,
        "train": {"epochs": 2, "max_steps": 0, "batch_size": 96, "learning_rate": 2e-3},
        "train.warmup_steps": 0,
        "train.eval_steps": 0,
        "train.micro_tokens": 4096,
    },
)
_TINY = {
    "encoder": {"embedding": 16, "width": 32, "layers": 1},
    "vocabulary": 300,
    "train": {"epochs": 2, "batch_size": 16},
}
PRESETS = {"tiny": override(_SMALL, _TINY), "small": _SMALL, "paper": Settings()}
