"""The settings of `global-ed`. The defaults are the paper's."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from lexmill.retrieval.settings import DEFAULT_ENCODER, Indexing
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Names, Positive, Share, override
from lexmill.runtime.variants import Compared
from lexmill.training.settings import Training

Order = Literal["local", "natural", "confidence"]
Split = Literal["simple", "per_mention"]


@dataclass(frozen=True)
class Data:
    wikipedia: Names = ()
    """Dumps, or what `lexmill ingest wikipedia` made of them. By default, a bundled sample."""
    kb: Names = ()
    """Tables of further entities."""
    train: Names = ()
    """Labelled documents to fine-tune on."""
    dev: Names = ()
    """By default, a share of `train`, or else of the articles."""
    test: Names = ()
    """Each path or glob is a set with scores of its own."""
    held_out: Share = 0.1
    texts: Names = ()
    """The CoNLL texts that go with candidate files."""
    titles: str = ""
    """If given, other titles are neither right answers nor candidates."""
    redirects: str = ""
    persons: str = ""
    """By default, the dump's articles on people."""
    vocabulary: str = ""
    """The titles that get embeddings of their own. By default, the most linked."""


@dataclass(frozen=True)
class Shape:
    described: bool = False
    """Whether an entity's embedding adds a projection of its title's or description's vector."""
    reads_mention: bool = False
    """Whether an entity's token adds the embeddings of its mention's words."""
    words_see_entities: bool = True
    """If not, decoding takes the words through the model once, and not once for each mention."""


@dataclass(frozen=True)
class Decoding:
    order: Order = "confidence"
    split: Split = "per_mention"
    candidates: Positive = 30
    aliases_only: bool = True
    """Whether looked-up candidates must have the mention's text as an alias."""
    prior: bool = False
    """Whether the prior is mixed in, with a weight from the dev documents."""


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "google-bert/bert-large-uncased"
    encoder: str = DEFAULT_ENCODER
    """Of the index, and of the descriptions."""
    max_length: Annotated[int, msgspec.Meta(ge=32)] = 512
    entities: Positive = 128_040
    """The size of the vocabulary, with [PAD], [UNK] and [MASK]."""
    pageless: bool = False
    """Whether what the dump links to, but has no page for, is an entity."""
    pretrain_masked: Share = 0.3
    train_masked: Share = 0.9
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    shape: Shape = Shape()
    index: Indexing = Indexing()
    decode: Decoding = Decoding()
    pretrain: Training = Training(
        epochs=6,
        batch_size=2048,
        learning_rate=5e-5,
        warmup_steps=1000,
        epsilon=1e-6,
        freeze=("bert",),
        freeze_epochs=1,
        freeze_rate=5e-4,
    )
    train: Training = Training(
        epochs=2,
        batch_size=16,
        learning_rate=2e-5,
        warmup=0.1,
        epsilon=1e-6,
        freeze=("entities.table", "entities.bias"),
    )


_SMALL = override(
    Settings(),
    {
        "model": DEFAULT_ENCODER,
        "max_length": 256,
        "pageless": True,
        "entities": 10_000,
        "shape": {"described": True, "reads_mention": True, "words_see_entities": False},
        "decode": {"split": "simple", "aliases_only": False, "prior": True},
        "pretrain": {"epochs": 1, "batch_size": 16, "warmup_steps": 0, "max_steps": 60},
        "train.learning_rate": 5e-5,
    },
)
PRESETS = {
    "tiny": override(_SMALL, {"max_length": 64, "pretrain.max_steps": 4, "train.max_steps": 4}),
    "small": _SMALL,
    "paper": Settings(),
}


def sweep_defaults(chosen: Settings, training: str) -> dict[str, Any]:
    """Pretraining measures the dev documents only if it is to keep its best step."""
    if training == "pretrain" or (not training and chosen.data.wikipedia and not chosen.data.train):
        return {"sweep.training": "pretrain", "pretrain.keep": "best"}
    return {}
