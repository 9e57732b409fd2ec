"""The settings of `word-qe`. The defaults are the reference code's."""

from dataclasses import dataclass, field

from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Names, override
from lexmill.runtime.variants import Compared
from lexmill.tasks.head import Head
from lexmill.training.settings import Training


@dataclass(frozen=True)
class Data:
    train: Names = ()
    """By default, the bundled sample. A set's path names its pair, such as `en-de`."""
    dev: Names = ()
    test: Names = ()
    held_out: Count = 200
    """So many training rows are the dev rows of a pair that has none, but a fifth at most."""


@dataclass(frozen=True)
class Transfer:
    """Further models, each tested on all pairs."""

    single: bool = False
    """One for each pair."""
    all_but_one: bool = False
    groups: dict[str, Names] = field(default_factory=dict)
    """One for each of these sets of pairs, such as those of a domain."""
    few_shot: Names = ()
    """The pairs that get curves, from the model of the others and from scratch."""
    sizes: Names = tuple(str(size) for size in range(100, 1001, 100))


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "FacebookAI/xlm-roberta-large"
    head: Head = Head()
    max_length: Window = 200
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    transfer: Transfer = Transfer()
    train: Training = Training(
        epochs=3,
        batch_size=8,
        learning_rate=2e-5,
        warmup=0.1,
        weight_decay=0,
        eval_steps=300,
        patience=10,
        checkpoint_steps=300,
    )


_SMALL = override(
    Settings(),
    {
        "model": "FacebookAI/xlm-roberta-base",
        "train": {"epochs": 2, "batch_size": 16, "learning_rate": 5e-5},
        "train.eval_steps": 0,
        "train.patience": 0,
        "train.freeze": "word_embeddings",
    },
)
_TINY = {
    "model": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "train.learning_rate": 1e-4,
}
PRESETS = {"tiny": override(_SMALL, _TINY), "small": _SMALL, "paper": Settings()}
