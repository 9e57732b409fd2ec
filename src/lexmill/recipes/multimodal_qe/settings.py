"""The settings of `multimodal-qe`. The defaults are the reference code's."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Names, Positive, override
from lexmill.runtime.variants import Compared
from lexmill.training.settings import Training

Level = Literal["sentence", "document"]
Scale = Literal["floored", "mqm"]
Fusion = Literal[
    "none", "embed-conc", "embed-mult", "embed-mult2", "annot-mult", "last-conc", "last-mult"
]


@dataclass(frozen=True)
class Data:
    train: Names = ()
    """By default, the bundled sample."""
    dev: Names = ()
    """By default, some of the training documents."""
    test: Names = ()
    held_out: Count = 200
    images: Names = ()
    """Pictures or their vectors, named by the documents' ids."""


@dataclass(frozen=True)
class Shape:
    """Of the BiRNN."""

    units: Positive = 50
    fusion: Fusion = "none"
    output: Literal["linear", "sigmoid"] = "linear"


@dataclass(frozen=True)
class Settings(Compared):
    network: Literal["bert", "birnn", "features"] = "bert"
    model: str = "google-bert/bert-base-multilingual-cased"
    top_layers: Count = 4
    """So many of the model's layers are trained."""
    level: Level = "sentence"
    by_sentence: bool = False
    """Whether a BiRNN learns from sentences even for documents, which get their sentences' mean."""
    scale: Scale = "mqm"
    """`floored` is 100 times MQM, and 0 at the least."""
    birnn: Shape = Shape()
    word_size: Positive = 300
    vocabulary: Positive = 30_000
    """The words of each language, for a BiRNN without BERT."""
    components: Count = 0
    """Of the pictures' vectors, for the feature model."""
    image_model: str = "microsoft/resnet-50"
    baselines: bool = True
    max_length: Window = 140
    """The tokens of a sentence and its translation, beyond which they are read in parts."""
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    train: Training = Training(
        epochs=100,
        batch_size=50,
        optimizer="adadelta",
        learning_rate=1.0,
        schedule="constant",
        warmup=0,
        weight_decay=0,
        patience=10,
        checkpoint_steps=500,
    )


ABLATIONS = {
    "fusion": {name: {"birnn.fusion": name} for name in get_args(Fusion)[1:]},
    "components": {f"pca{count}": {"components": count} for count in (1, 2, 3, 5, 10, 15)},
}

_SMALL = override(
    Settings(),
    {
        "model": "distilbert/distilbert-base-multilingual-cased",
        "by_sentence": True,
        "scale": "floored",
        "word_size": 100,
        "train": {
            "optimizer": "adamw",
            "learning_rate": 1e-3,
            "schedule": "linear",
            "warmup": 0.06,
        },
        "train.epochs": 2,
        "train.batch_size": 32,
    },
)
PRESETS = {
    "tiny": override(_SMALL, {"network": "birnn", "word_size": 16, "train.batch_size": 8}),
    "small": _SMALL,
    "paper": Settings(runs=5),
}


def defaults_for(preset: str, chosen: Settings) -> dict[str, Any]:
    """The feature model is for documents, and a small batch holds a few of those."""
    found: dict[str, Any] = {"level": "document"} if chosen.network == "features" else {}
    if preset == "small" and chosen.level == "document" and not chosen.by_sentence:
        found["train.batch_size"] = 8
    if preset != "paper" and chosen.network == "bert":
        found |= {"train.rates.encoder": 0.05, "train.freeze": "word_embeddings"}
    return found
