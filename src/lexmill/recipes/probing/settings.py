"""The settings of `probing`."""

from dataclasses import dataclass

from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Names, Positive, Precision, override
from lexmill.runtime.variants import Compared
from lexmill.training.settings import Training


@dataclass(frozen=True)
class Sides:
    train: Names = ()
    dev: Names = ()
    test: Names = ()


@dataclass(frozen=True)
class Data(Sides):
    """Treebanks, or tables of one's own edges. By default, the bundled sample."""

    held_out: Count = 200
    """Sentences, without `dev`."""
    verbnet: Names = ()
    framenet: Names = ()
    protoroles: Names = ()
    """These three are further annotations of the same sentences."""
    skip: Names = ("ewt-dev-98", "ewt-dev-100")
    """Sentences whose proto-roles are left out. UD 2 changed the words of these two."""
    nli: Sides = Sides()


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "google-bert/bert-base-multilingual-cased"
    control: bool = True
    """Whether the same encoder with random weights is probed too."""
    tasks: Names = ()
    """Those whose names start so. By default, all that the data has."""
    anchors: Names = ("ttype", "lex.unit", "pos", "token.ix", "deprel")
    labels: Positive = 250
    normalise: bool = False
    """Whether each state gets mean 0 and variance 1, so that no layer weighs more by its size."""
    sentence: str = ""
    """Whose words are compared, layer by layer. By default, one of the data."""
    precision: Precision = "fp32"
    """Of the encoder."""
    max_length: Window = 512
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    train: Training = Training(
        epochs=20,
        batch_size=4,
        learning_rate=1e-3,
        schedule="constant",
        warmup=0,
        weight_decay=0,
        clip=0,
        precision="fp32",
        checkpoint_steps=5000,
    )


_SMALL = override(
    Settings(),
    {
        "normalise": True,
        "precision": "auto",
        "train": {"epochs": 8, "batch_size": 16, "learning_rate": 2e-3, "schedule": "linear"},
        "train.rates.mixes": 20,
    },
)
_TINY = {"model": "sentence-transformers/all-MiniLM-L6-v2", "train": {"epochs": 3, "batch_size": 4}}
PRESETS = {"tiny": override(_SMALL, _TINY), "small": _SMALL, "paper": Settings()}
