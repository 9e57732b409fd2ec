"""The settings of `unseen-kb`. The defaults are the paper's."""

from dataclasses import dataclass, field
from typing import Annotated, Literal, get_args

import msgspec

from lexmill.retrieval.settings import DEFAULT_ENCODER, Indexing
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Names, Positive, Share, override
from lexmill.runtime.variants import Compared
from lexmill.training.settings import Training

Style = Literal["joined", "separated", "attributes"]
Length = Annotated[int, msgspec.Meta(ge=8)]


@dataclass(frozen=True)
class Data:
    """The nth path or glob of `train` links to the nth of `kb`, and so do `test` and `test_kb`."""

    train: Names = ()
    """By default, a bundled sample."""
    kb: Names = ()
    dev: Names = ()
    """One for each of `kb`. By default, a share of `train`."""
    held_out: Share = 0.1
    test: Names = ()
    test_kb: Names = ()
    tune: Names = ()
    """Labelled documents of the first of `test_kb`, to train further on."""
    tune_share: Share = 1.0
    tune_held_out: Count = 200
    """So many of those documents, and half at most, are for validation."""
    id_column: str = "id"
    repeats: Count = 0
    """How often one text with one entity is trained on, at most; 0 for no limit."""


@dataclass(frozen=True)
class Flattening:
    style: Style = "attributes"
    oov: Share = 0.3
    """In training, how often an attribute's token becomes [SEP]."""
    shuffle: bool = True
    rename: dict[str, str] = field(default_factory=dict)
    """Attributes that are to count as others, such as `flatten.rename.title=name`."""


@dataclass(frozen=True)
class Retrieving:
    model: str = "google-bert/bert-base-uncased"
    trained: bool = True
    """If not, the model makes the indexes as it is."""
    pooling: Literal["mean", "first"] = "first"
    negatives: Annotated[int, msgspec.Meta(ge=2)] = 256
    """A mention learns against the entities of so many, itself among them."""


@dataclass(frozen=True)
class Reranking:
    candidates: Positive = 32
    train_candidates: Annotated[int, msgspec.Meta(ge=2)] = 32
    mention_length: Length = 128
    context: Count = 128
    """The most tokens on each side of a mention."""
    entity_length: Length = 128
    prior: bool = False
    """Whether the index's score is mixed in, with a weight from the dev documents."""


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "google-bert/bert-base-uncased"
    seed: Count = 0
    runs: Positive = 5
    rerank_seed: Count = 0
    """Is added to `seed` for the reranker. `runs` counts it up, so all share the generator."""
    ray: RayUse = "auto"
    data: Data = Data()
    flatten: Flattening = Flattening()
    retrieve: Retrieving = Retrieving()
    rerank: Reranking = Reranking()
    index: Indexing = Indexing(context=128)
    # The rate rises for a tenth of the first epoch.
    generator: Training = Training(epochs=200, batch_size=256, learning_rate=2e-5, warmup=0.0005)
    train: Training = Training(epochs=4, batch_size=2, learning_rate=2e-5, warmup=0.025)
    tune: Training = Training(
        epochs=4, batch_size=2, learning_rate=2e-6, schedule="constant", warmup=0, keep="best"
    )


_PLAIN = {"flatten.style": "attributes", "flatten.oov": 0.0, "flatten.shuffle": False}
_FLATTENINGS = {style: _PLAIN | {"flatten.style": style} for style in get_args(Style)}
_REGULARISERS = {
    "oov": {"flatten.style": "attributes", "flatten.shuffle": False},
    "shuffle": _PLAIN | {"flatten.shuffle": True},
}
ABLATIONS = {"flattenings": _FLATTENINGS, "all": _FLATTENINGS | _REGULARISERS}

_SMALL = override(
    Settings(),
    {
        "model": "cross-encoder/ms-marco-MiniLM-L6-v2",
        "runs": 1,
        "data.repeats": 1,
        "retrieve": {"model": DEFAULT_ENCODER, "pooling": "mean", "negatives": 32},
        "rerank": {"candidates": 8, "train_candidates": 4, "mention_length": 48, "context": 8},
        "rerank.entity_length": 64,
        "rerank.prior": True,
        "index": {"context": 8, "max_length": 64},
        "generator": {"epochs": 1, "batch_size": 32, "warmup": 0.1},
        "train": {"epochs": 1, "batch_size": 8, "learning_rate": 5e-5, "warmup": 0.1},
        "tune": {"epochs": 1, "batch_size": 8, "learning_rate": 2e-5},
    },
)
PRESETS = {
    "tiny": override(_SMALL, {f"{stage}.max_steps": 3 for stage in ("generator", "train", "tune")}),
    "small": _SMALL,
    "paper": Settings(),
}
