"""The settings of `ppa`. The defaults are the paper's."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec

from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Positive, Share, override
from lexmill.runtime.variants import Compared, Variants
from lexmill.training.settings import Training

ByLanguage = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Labelled:
    train: ByLanguage = field(default_factory=dict)
    """English, and for translate-train the same rows in other languages."""
    test: ByLanguage = field(default_factory=dict)
    max_length: Window = 128
    text_column: str = ""
    pair_column: str = ""
    label_column: str = ""


@dataclass(frozen=True)
class Data:
    train: ByLanguage = field(default_factory=dict)
    """Parallel text of English and each language. By default, a bundled sample."""
    test: ByLanguage = field(default_factory=dict)
    """Parallel text in which to find each sentence's translation."""
    pairs: Positive = 2_000_000
    """The first so many of each language are trained on."""
    min_tokens: Count = 10
    """Of each side."""
    max_tokens: Positive = 128
    """Of both sides together."""
    held_out: Count = 0
    """About so many of the pairs, and of each task's English rows, are dev rows."""
    nli: Labelled = Labelled()
    qa: Labelled = Labelled(max_length=386)


@dataclass(frozen=True)
class Alignment:
    moco: bool = True
    words: Literal["tlm", "mlm", "none"] = "tlm"
    pooling: Literal["first", "mean"] = "first"
    queue: Positive = 32_000
    momentum: Share = 0.999
    temperature: Annotated[float, msgspec.Meta(gt=0, le=100)] = 0.05
    projection: Positive = 300
    swap: bool = True
    """Whether each pair's sides go to the two encoders in a random order."""


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "google-bert/bert-base-multilingual-cased"
    seed: Count = 0
    transfer: Literal["zero_shot", "translate_train"] = "zero_shot"
    switch: bool = True
    """Whether translate-train switches codes."""
    ray: RayUse = "auto"
    data: Data = Data()
    align: Alignment = Alignment()
    train: Training = Training(
        epochs=5, batch_size=128, learning_rate=3e-5, warmup=0.1, checkpoint_steps=1000
    )
    nli: Training = Training(epochs=2, warmup_steps=1000, checkpoint_steps=1000)
    qa: Training = Training(epochs=2, learning_rate=3e-5, warmup_steps=1000, checkpoint_steps=1000)


_UNALIGNED: dict[str, dict[str, object]] = {
    "unaligned": {"align.moco": False, "align.words": "none"}
}
_OBJECTIVES: dict[str, dict[str, object]] = {
    "no_moco": {"align.moco": False},
    "no_tlm": {"align.words": "none"},
    "mlm": {"align.words": "mlm"},
}
_SWITCHING: dict[str, dict[str, object]] = {
    "switched": {"transfer": "translate_train", "switch": True},
    "unswitched": {"transfer": "translate_train", "switch": False},
}
ABLATIONS: dict[str, Variants] = {
    "unaligned": _UNALIGNED,
    "objectives": _UNALIGNED | _OBJECTIVES,
    "switching": _SWITCHING,
    "all": _UNALIGNED | _OBJECTIVES | _SWITCHING,
}

# The embeddings are two thirds of the weights, and a small corpus would move few of them.
_BRIEF = {"epochs": 1, "freeze": "word_embeddings", "warmup": 0.1, "warmup_steps": 0}
_SMALL = override(
    Settings(),
    {
        "model": "distilbert/distilbert-base-multilingual-cased",
        "data": {"pairs": 1500, "min_tokens": 4, "qa.max_length": 256},
        "align": {"queue": 256, "momentum": 0.99},
        "train": _BRIEF | {"batch_size": 32, "learning_rate": 1e-4},
        "nli": _BRIEF | {"learning_rate": 7e-5, "max_steps": 150},
        "qa": _BRIEF | {"learning_rate": 7e-5, "max_steps": 150, "batch_size": 8},
    },
)
PRESETS = {
    "tiny": override(_SMALL, {f"{stage}.max_steps": 3 for stage in ("train", "nli", "qa")}),
    "small": _SMALL,
    "paper": Settings(),
}


def sweep_defaults(chosen: Settings, training: str) -> dict[str, Any]:
    """MoCo's loss also falls when its queue goes stale, so retrieval judges the alignment."""
    if training in ("nli", "qa"):
        return {"data.held_out": 1000}
    moco = {"space.align.temperature": "0.02..0.2:log", "space.align.momentum": "0.99,0.999"}
    judging = {"data.held_out": 1000, "sweep.metric": "dev_retrieval", "sweep.prune": False}
    return judging | (moco if chosen.align.moco else {})
