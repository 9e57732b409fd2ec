"""The settings of `artifacts`."""

from dataclasses import dataclass

from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Amount, Count, Names, Positive, Share, override
from lexmill.runtime.variants import Compared
from lexmill.training.settings import Training


@dataclass(frozen=True)
class Data:
    train: Names = ()
    """By default, the bundled sample."""
    dev: Names = ()
    test: Names = ()
    held_out: Share = 0.1
    """Of the premises, without `dev`."""
    ontology: Names = ()
    vectors: Names = ()
    """Of words, for AFLite. By default, `model`'s."""
    text_column: str = ""
    pair_column: str = ""
    label_column: str = ""


@dataclass(frozen=True)
class Pmi:
    smoothing: Amount = 50.0
    least: Positive = 5
    """A rarer token is left out."""
    top: Positive = 15


@dataclass(frozen=True)
class Heuristics:
    """Concepts are given by any of their names."""

    conditions: Names = ("C", "D", "E", "F")
    """The first letters of their tree numbers."""
    causes: Names = (
        *("smoking", "substance-related disorders", "alcoholism", "mental disorders"),
        *("homeless persons", "ill-housed persons", "obesity"),
    )
    everywhere: Names = ("patients",)
    """To share one of these says nothing."""
    fine: Names = (
        "no",
        "denies",
        "does not have",
        "no finding of",
        "normal",
        "healthy",
        "discharged",
    )


@dataclass(frozen=True)
class Filtering:
    run: bool = True
    models: Positive = 64
    train_size: Count = 0
    """By default 40% of the pairs."""
    cut: Count = 0
    """The most pairs that a round takes out. By default 500 for each 14,049."""
    threshold: Share = 0.75


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    size: Positive = 100
    """Of the classifiers' vectors."""
    buckets: Positive = 1 << 17
    """That the bigrams are hashed into."""
    merge: bool = True
    """Whether a concept of several words is one token, for PMI and AFLite."""
    pmi: Pmi = Pmi()
    heuristics: Heuristics = Heuristics()
    aflite: Filtering = Filtering()
    examples: Count = 0
    """How many pairs the report shows for each heuristic and part."""
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    train: Training = Training(
        epochs=5,
        batch_size=64,
        learning_rate=0.01,
        warmup=0,
        weight_decay=0,
        precision="fp32",
        micro_tokens=65536,
        checkpoint_steps=5000,
    )


_SMALL = override(Settings(), {"size": 10, "buckets": 1 << 16, "train.keep": "best"})
_TINY = {"aflite.models": 16, "pmi.smoothing": 5, "train.batch_size": 8, "buckets": 4096}
PRESETS = {"tiny": override(_SMALL, _TINY), "small": _SMALL, "paper": Settings()}
