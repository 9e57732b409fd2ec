"""The settings of `kalm`."""

from dataclasses import dataclass
from typing import Literal

from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Amount, Count, Names, Positive, Share, override
from lexmill.runtime.variants import Compared, Variants
from lexmill.training.settings import Training


@dataclass(frozen=True)
class Data:
    train: Names = ()
    """Text. By default, the bundled sample."""
    extra: Names = ()
    """More text, for the tagger alone."""
    gazetteers: Names = ()
    """For each type a file or a folder, which is named after it; or one folder with those."""
    name_columns: Names = ("name", "nationality")
    """Of a list that is a table."""
    dev: Names = ()
    test: Names = ()
    """These two have tags, which are only scored. Each path of `test` is a set of its own."""
    perplexity: Names = ()
    """Text on which a one-way model is compared with a plain LSTM."""
    held_out: Count = 100
    """Lines of the training text."""


@dataclass(frozen=True)
class Shape:
    word_size: Positive = 400
    units: Positive = 1150
    layers: Positive = 3
    type_size: Positive = 100
    dropout: Share = 0.3
    feedback: bool = True
    """Whether the expected type of a word joins it as an input."""


@dataclass(frozen=True)
class Decoding:
    prior: Share = 0.4
    """The weight of P(type | word), against that of P(type | context)."""
    join: bool = True
    """Whether a run of names takes the type that is likeliest for all of them."""


@dataclass(frozen=True)
class Damage:
    """A further tagger for each share of the lists' entries that is harmed."""

    shares: Names = ()
    kind: Literal["corrupt", "remove"] = "corrupt"
    """A corrupted entry moves to another type."""


@dataclass(frozen=True)
class Settings(Compared):
    lstm: Shape = Shape()
    vocabulary: Positive = 50_000
    prior_loss: Amount = 1.0
    """The weight of the squared KL divergence between the tagger's types and the prior."""
    decode: Decoding = Decoding()
    damage: Damage = Damage()
    max_length: Window = 70
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    train: Training = Training(
        epochs=50, batch_size=32, learning_rate=1e-3, clip=0.25, patience=5, checkpoint_steps=1000
    )


ABLATIONS: dict[str, Variants] = {
    "parts": {
        "no-feedback": {"lstm.feedback": False},
        "basic": {"prior_loss": 0, "decode.prior": 0},
        "prior-in-decoding": {"prior_loss": 0},
    }
}

_SMALL = override(
    Settings(),
    {
        "lstm": {"word_size": 128, "units": 256, "layers": 1, "type_size": 16},
        "max_length": 35,
        "decode.prior": 0.6,
        "train": {"epochs": 2, "learning_rate": 6e-3, "clip": 1},
    },
)
_TINY = {"lstm": {"word_size": 16, "units": 32, "type_size": 4}, "train.batch_size": 8}
PRESETS = {"tiny": override(_SMALL, _TINY), "small": _SMALL, "paper": Settings()}
