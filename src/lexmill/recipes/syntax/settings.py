"""The settings of `syntax`. The defaults are the paper's."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Names, Positive, override
from lexmill.runtime.variants import Compared
from lexmill.training.settings import Training

Transformation = Literal["question", "passive"]
Architecture = Literal["pretrained", "random", "transformer", "lstm"]


@dataclass(frozen=True)
class Data:
    train: Names = ()
    """By default, the grammar makes all sets."""
    declaratives: Names = ()
    """Files whose declaratives alone are trained on too, as the German ones in zero-shot."""
    dev: Names = ()
    test: Names = ()
    gen: Names = ()
    """Each path or glob is a set of its own."""
    predictions: str = ""
    """A line for each of `test`. They are scored, and nothing is trained."""


@dataclass(frozen=True)
class Sizes:
    train: Positive = 100_000
    dev: Positive = 1000
    test: Positive = 10_000
    gen: Positive = 10_000
    seed: Count = 0


@dataclass(frozen=True)
class Baseline:
    width: Annotated[int, msgspec.Meta(ge=8, multiple_of=4)] = 128
    layers: Positive = 2


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "google/mt5-base"
    network: Architecture = "pretrained"
    """`random` is the model's architecture and tokenizer. The last two are the baselines."""
    language: Literal["en", "de", "zero_shot"] = "en"
    transformation: Transformation = "question"
    max_length: Window = 128
    curve_rows: Count = 0
    """So many rows of each set are predicted at checkpoints before the last; 0 for all."""
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    grammar: Sizes = Sizes()
    baseline: Baseline = Baseline()
    train: Training = Training(
        epochs=10,
        batch_size=128,
        warmup=0,
        weight_decay=0,
        snapshot_steps=500,
        checkpoint_steps=500,
    )


ABLATIONS = {
    "scratch": {name: {"network": name} for name in ("random", "transformer", "lstm")},
}

_SMALL = override(
    Settings(),
    {
        "model": "google-t5/t5-small",
        "curve_rows": 200,
        "grammar": {"train": 20_000, "dev": 200, "test": 1000, "gen": 1000},
        "train": {"batch_size": 32, "learning_rate": 1e-3, "warmup": 0.06},
        "train.max_steps": 60,
        "train.snapshot_steps": 10,
    },
)
_FEW = {"grammar": dict.fromkeys(["train", "dev", "test", "gen"], 16)}
PRESETS = {
    "tiny": override(_SMALL, _FEW | {"train.max_steps": 2, "train.snapshot_steps": 1}),
    "small": _SMALL,
    "paper": Settings(),
}


def defaults_for(preset: str, chosen: Settings) -> dict[str, Any]:
    """The small baselines need a higher rate than the paper's models, and more steps than T5."""
    if chosen.network not in ("transformer", "lstm"):
        return {}
    longer = {"train.max_steps": 3000, "train.snapshot_steps": 250} if preset == "small" else {}
    return {"train.learning_rate": 1e-3 if chosen.network == "transformer" else 5e-3} | longer
