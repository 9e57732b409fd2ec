"""The settings of `lexical-unmt`."""

from dataclasses import dataclass, replace
from typing import Literal

from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Names, Positive, Share, override
from lexmill.runtime.variants import Compared, Variants
from lexmill.tasks.sizes import Sizes, Vocabulary
from lexmill.training.settings import Training


@dataclass(frozen=True)
class Data:
    first: Names = ()
    """Text of the language that has more, a sentence a line. By default, the bundled sample."""
    second: Names = ()
    dev: Names = ()
    test: Names = ()
    """These two are parallel, with the first language first. They are only scored."""
    dictionary: Names = ()
    """Words of the first language and their translations. It is only scored."""
    held_out: Count = 200
    """Of each language's lines."""


@dataclass(frozen=True)
class Vectors:
    size: Count = 0
    """By default the network's width. Smaller ones are turned into it at random."""
    epochs: Positive = 5
    window: Positive = 5
    least: Positive = 5
    """A rarer token gets no vector."""
    ngrams: bool = True
    """Whether they are fastText's, with character n-grams."""
    mapped: Positive = 20_000
    """The commonest tokens of each language, from which the mapping learns."""


@dataclass(frozen=True)
class Objective:
    shuffle: Count = 3
    drop: Share = 0.1
    blank: Share = 0.1
    fade: Positive = 100_000
    """The step at which the weight of denoising is down to 0.1. At three times that, it is 0."""
    wait: Count = 0
    """The steps before back-translation starts."""


_TRAINING = Training(
    epochs=1000,
    max_steps=1_000_000,
    learning_rate=1e-4,
    schedule="constant",
    warmup_steps=4000,
    weight_decay=0,
    clip=5,
    eval_steps=5000,
    patience=10,
    checkpoint_steps=1000,
)


@dataclass(frozen=True)
class Settings(Compared):
    route: Literal["xlm", "re-lm"] = "xlm"
    embeddings: Literal["tuned", "frozen", "random"] = "tuned"
    """The masked model's. The first two start from the aligned vectors."""
    network: Sizes = Sizes(heads=8)
    vocabulary: Vocabulary = 32_000
    lower: bool = False
    vectors: Vectors = Vectors()
    streams: bool = True
    """Whether the masked model reads sentences in a row, and not one by one."""
    objective: Objective = Objective()
    beams: Positive = 5
    max_length: Window = 256
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    pretrain: Training = _TRAINING
    train: Training = replace(_TRAINING, schedule="root")


ABLATIONS: dict[str, Variants] = {
    "start": {"random": {"embeddings": "random"}},
    "all": {
        "random": {"embeddings": "random"},
        "frozen": {"embeddings": "frozen"},
        "re-lm": {"route": "re-lm"},
        "re-lm-random": {"route": "re-lm", "embeddings": "random"},
    },
}

_BRIEF = {
    "max_steps": 0,
    "warmup_steps": 0,
    "eval_steps": 0,
    "patience": 0,
    "schedule": "linear",
    "micro_tokens": 8192,
}
_SMALL = override(
    Settings(),
    {
        "network": {"width": 128, "inner": 384, "heads": 4, "layers": 2, "dropout": 0},
        "vocabulary": 6000,
        "lower": True,
        "vectors": {"size": 64, "epochs": 20, "ngrams": False, "mapped": 1000},
        "streams": False,
        "objective": {"fade": 600, "wait": 300},
        "beams": 1,
        "max_length": 64,
        "pretrain": _BRIEF | {"epochs": 1, "batch_size": 128, "learning_rate": 1e-3},
        "train": _BRIEF | {"epochs": 2, "batch_size": 64, "learning_rate": 2e-3},
    },
)
_TINY = {
    "network": {"width": 32, "inner": 64, "layers": 1},
    "vocabulary": 300,
    "vectors": {"size": 16, "least": 2},
    "objective": {"fade": 20, "wait": 5},
    "train": {"epochs": 2, "batch_size": 32},
}
PRESETS = {"tiny": override(_SMALL, _TINY), "small": _SMALL, "paper": Settings()}
