"""The settings of `sciner`."""

from dataclasses import dataclass

from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Names, Share, override
from lexmill.runtime.variants import Compared
from lexmill.tasks.head import Head
from lexmill.training.settings import Training

TYPES = (
    "MethodName",
    "HyperparameterName",
    "HyperparameterValue",
    "MetricName",
    "MetricValue",
    "TaskName",
    "DatasetName",
)


@dataclass(frozen=True)
class Data:
    train: Names = ()
    """By default, the bundled sample."""
    dev: Names = ()
    """By default, a share of the training papers."""
    test: Names = ()
    """Each path or glob is a set of its own."""
    held_out: Share = 0.15
    predictions: Names = ()
    """Each is a system's tags for `test`. They are scored, and nothing is trained."""


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "allenai/scibert_scivocab_cased"
    types: Names = TYPES
    head: Head = Head(crf=True)
    max_length: Window = 512
    passage_words: Count = 200
    """Sentences are read together up to so many words; 0 for one at a time."""
    drop_empty: Share = 0.0
    """The share of the training passages without a span that is left out."""
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    train: Training = Training(
        epochs=10, batch_size=8, learning_rate=3e-5, keep="best", checkpoint_steps=500
    )


_SMALL = override(
    Settings(),
    {
        "model": "distilbert/distilroberta-base",
        "passage_words": 60,
        "drop_empty": 0.6,
        "train": {"epochs": 4, "batch_size": 16, "learning_rate": 1e-4},
        "train.freeze": "word_embeddings",
    },
)
_TINY = {
    "model": "sentence-transformers/all-MiniLM-L6-v2",
    "passage_words": 0,
    "train.batch_size": 4,
}
PRESETS = {"tiny": override(_SMALL, _TINY), "small": _SMALL, "paper": Settings()}
