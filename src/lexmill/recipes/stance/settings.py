"""The settings of `stance`. The defaults are those of the original's best run."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

import msgspec

from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Amount, Count, Names, Positive, Share, override
from lexmill.runtime.variants import Compared, Variants
from lexmill.training.settings import Training

Weighting = Literal["equal", "scaled", "inverse", "uncorrected", "random", "tartan"]


@dataclass(frozen=True)
class Data:
    folder: str = ""
    """Of files named `SET-SPLIT.*`. With it, `train`, `dev` and `test` name sets, and not files."""
    train: Names = ()
    """By default, the folder's English sets, or a bundled sample."""
    dev: Names = ()
    """By default, those of the training sets; of one that has none, a share of its rows."""
    test: Names = ()
    held_out: Share = 0.1
    words: dict[str, Names] = field(default_factory=dict)
    """A set's label words, for its labels 0, 1, 2 and so on."""
    text_column: str = ""
    pair_column: str = ""
    """The topic's."""
    label_column: str = ""


@dataclass(frozen=True)
class Objective:
    negatives: Count = 2
    """How many synonyms of the wrong labels are further zeros."""
    balance: bool = False
    """Whether each label of a set weighs as much as any other, however rare it is."""
    mlm: Share = 0.0
    """The share of the MLM loss. The original's runs with it have 0.5."""
    mlm_rate: Share = 0.15
    weighting: Weighting = "equal"
    exponent: Share = 0.3
    tartan_rate: Amount = 0.05
    noise: Amount = 0.0
    """RS-RP: the bound of the uniform noise on the last states."""
    draws: Annotated[int, msgspec.Meta(ge=1, le=100)] = 3


@dataclass(frozen=True)
class Side:
    """Data for objectives beside stance."""

    simcse: Names = ()
    """Texts, with or without a `pair` that means the same and a `negative` that does not."""
    mlm: Names = ()
    treebanks: Names = ()
    languages: dict[str, Names] = field(default_factory=dict)
    """Texts of each language that a discriminator is to be kept from telling apart."""
    rows: Positive = 10_000
    """The first so many of each are used."""
    weight: Amount = 1.0


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "microsoft/infoxlm-base"
    max_length: Window = 128
    prompt: str = "The stance of the following {text} is {mask} the {topic}"
    topic: bool = True
    labels: Literal["own", "shared"] = "own"
    label_norm: Amount = 0.0
    """The length of the labels' vectors; 0 for their own, which in XLM-R is about 5."""
    synonyms: Names = ()
    """Of label words. By default, a bundled list."""
    neighbours: Names = ()
    """RS-DA: words that may stand for others in the training texts."""
    copies: Annotated[int, msgspec.Meta(ge=1, le=100)] = 3
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    loss: Objective = Objective()
    side: Side = Side()
    train: Training = Training(
        epochs=5,
        batch_size=16,
        learning_rate=1e-5,
        warmup=0,
        weight_decay=0,
        eval_steps=500,
        keep="best",
        checkpoint_steps=500,
    )


ABLATIONS: dict[str, Variants] = {
    "losses": {
        "base": {"loss.negatives": 0, "loss.mlm": 0},
        "mlm": {"loss.negatives": 0, "loss.mlm": 0.5},
        "negatives": {"loss.negatives": 2, "loss.mlm": 0},
        "both": {"loss.negatives": 2, "loss.mlm": 0.5},
    },
    "labels": {name: {"labels": name} for name in ("own", "shared")},
    "weightings": {name: {"loss.weighting": name} for name in get_args(Weighting)},
    "noise": {"noise_0_01": {"loss.noise": 0.01}, "noise_0_1": {"loss.noise": 0.1}},
    "topic": {"no_topic": {"topic": False}},
}

# With a few training sets, a test set's own words may never have been trained. MiniLM's embeddings
# are so short that its scores could not pass 2, and the loss would stay near chance.
_SMALL = override(
    Settings(),
    {
        "model": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "labels": "shared",
        "label_norm": 5,
        "loss.balance": True,
        "train": {"epochs": 1, "batch_size": 32, "learning_rate": 1e-4, "warmup": 0.1},
        "train.freeze": "word_embeddings",
    },
)
PRESETS = {"tiny": override(_SMALL, {"train.max_steps": 3}), "small": _SMALL, "paper": Settings()}


def sweep_defaults(chosen: Settings, training: str) -> dict[str, Any]:
    return {"space.loss.negatives": "0,1,2", "space.loss.mlm": "0,0.5"}
