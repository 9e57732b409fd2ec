"""The settings of `mcq`."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from lexmill.curate.parsing import ENGLISH
from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Amount, Count, Names, Positive, Precision, override
from lexmill.runtime.variants import Compared
from lexmill.training.settings import Training


@dataclass(frozen=True)
class Data:
    text: Names = ()
    """Text, SciQ's files for their supports, or CoNLL-U. By default, the bundled sample."""
    wikipedia: Names = ()
    views: Names = ()
    """A table of titles and their views a day."""
    train: Names = ()
    """Questions that people have written, for the supervised model."""
    test: Names = ()
    held_out: Count = 200
    """Of the generated questions."""


@dataclass(frozen=True)
class Settings(Compared):
    topics: Names = ()
    """Categories of Wikipedia."""
    depth: Count = 4
    views: Amount = 800.0
    """A page needs more, if `data.views` is given."""
    spacy: str = ENGLISH
    questions: Count = 0
    """The most to keep; 0 for all."""
    choices: Annotated[int, msgspec.Meta(ge=2, le=26)] = 4
    candidates: Positive = 64
    ranker: str = "FacebookAI/roberta-large"
    model: str = "allenai/unifiedqa-t5-large"
    """That answers. Empty for the questions alone."""
    precision: Precision = "auto"
    """Of ranking and answering."""
    max_length: Window = 256
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    rank: Training = Training(epochs=4, batch_size=16, learning_rate=1e-5, checkpoint_steps=500)
    train: Training = Training(epochs=4, batch_size=16, learning_rate=1e-5, checkpoint_steps=500)


_SMALL = override(
    Settings(),
    {
        "ranker": "sentence-transformers/all-MiniLM-L6-v2",
        "model": "google/flan-t5-small",
        "questions": 1500,
        "candidates": 16,
        "rank": {"epochs": 1, "learning_rate": 1e-4, "freeze": "word_embeddings"},
        "train": {"epochs": 1, "learning_rate": 1e-4, "freeze": "shared"},
    },
)
_TINY = {"questions": 40, "candidates": 6, "data.held_out": 6}
PRESETS = {
    "tiny": override(_SMALL, _TINY),
    "small": _SMALL,
    "paper": override(Settings(), {"runs": 3}),
}
