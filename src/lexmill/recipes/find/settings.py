"""The settings of `find`."""

from dataclasses import dataclass, field, replace
from typing import Literal

from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Names, Positive, Share, override
from lexmill.runtime.variants import Compared, Variants
from lexmill.training.settings import Training

_MALE = (
    "male males boy boys man men gentleman gentlemen he him his himself "
    "brother son husband boyfriend father uncle dad mr"
)
_FEMALE = (
    "female females girl girls woman women lady ladies she her herself "
    "sister daughter wife girlfriend mother aunt mom mrs ms"
)
GENDERS = {"male": tuple(_MALE.split()), "female": tuple(_FEMALE.split())}


@dataclass(frozen=True)
class Data:
    train: Names = ()
    """By default, the bundled sample."""
    dev: Names = ()
    test: Names = ()
    """Each path is a set of its own."""
    held_out: Share = 0.2
    vectors: Names = ()
    """Of words, such as GloVe's. By default, `model`'s."""
    answers: Names = ()
    """Files that the review page has saved."""
    text_column: str = ""
    label_column: str = ""
    group_column: str = ""


@dataclass(frozen=True)
class Shape:
    kind: Literal["cnn", "bilstm"] = "cnn"
    filters: Positive = 10
    """Of each width, from 2 to 4."""
    units: Positive = 15
    """Of the LSTM, each way."""


@dataclass(frozen=True)
class Policy:
    """A feature is switched off if any of these says so."""

    words: Names = ()
    """`gender` stands for the words of both genders."""
    share: Share = 0.2
    """Of a cloud's weight, that phrases with those words must have."""
    majority: bool = True
    """Unless most answers name the class that the feature is used for. `ranks` replace this."""
    ranks: Literal["", "A", "B", "C", "AB", "AC", "BC"] = ""
    features: Names = ()
    """By their numbers."""


_TRAINING = Training(
    epochs=300,
    batch_size=128,
    learning_rate=1e-3,
    schedule="constant",
    warmup=0,
    weight_decay=0,
    clip=0,
    patience=3,
    precision="fp32",
    micro_tokens=32768,
    checkpoint_steps=5000,
)


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    network: Shape = Shape()
    max_length: Positive = 150
    """The words of a text that are read."""
    phrases: Positive = 40
    """In a cloud."""
    disable: Policy = Policy()
    groups: dict[str, Names] = field(default_factory=dict)
    """For each, the words that put a text in it. By default, the genders."""
    positive: str = ""
    """The class of false positives. By default the second of two, or else each in turn."""
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    train: Training = _TRAINING
    tune: Training = replace(_TRAINING, epochs=100)
    """Of the last layer, once features are off."""


ABLATIONS: dict[str, Variants] = {
    "ranks": {ranks: {"disable.ranks": ranks} for ranks in ("A", "B", "C", "AB", "AC", "BC")}
}

_SMALL = override(
    Settings(),
    {"train": {"epochs": 30, "batch_size": 64}, "tune": {"epochs": 10, "learning_rate": 0.01}},
)
_TINY = {"train": {"epochs": 4, "batch_size": 8}, "tune.epochs": 3, "phrases": 12}
PRESETS = {
    "tiny": override(_SMALL, _TINY),
    "small": _SMALL,
    "paper": override(Settings(), {"runs": 3}),
}
