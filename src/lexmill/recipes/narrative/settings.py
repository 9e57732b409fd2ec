"""The settings of `narrative`."""

from dataclasses import dataclass

from lexmill.curate.parsing import ENGLISH
from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Names, Precision, Share, override
from lexmill.runtime.variants import Compared
from lexmill.training.settings import Training


@dataclass(frozen=True)
class Columns:
    """Of the stories. An empty one is looked for under its usual names."""

    text: str = ""
    summary: str = ""
    group: str = ""
    pair: str = ""
    numbers: Names = ()
    """Each is tested against each measure."""


@dataclass(frozen=True)
class Data:
    stories: Names = ()
    train: Names = ()
    """Words that are tagged as events. Without these and stories, the bundled sample."""
    dev: Names = ()
    test: Names = ()
    held_out: Share = 0.1
    """Of the books, without `dev`."""
    atomic: Names = ()
    categories: Names = ()
    """Dictionaries in LIWC's format."""
    concreteness: Names = ()


@dataclass(frozen=True)
class Flow:
    model: str = "openai-community/openai-gpt"
    """Empty for no flow."""
    history: Count = 0
    """The sentences before each that the model reads; 0 for all that fit."""
    curve: Count = 3
    """Histories up to this length are measured too."""
    precision: Precision = "fp32"


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "google-bert/bert-base-cased"
    """That the tagger of events starts from."""
    tagger: str = ""
    """An earlier run, whose tagger is used in place of a new one."""
    flow: Flow = Flow()
    spacy: str = ENGLISH
    window: Count = 2
    """The sentences on each side in which causes and effects are looked for."""
    categories: Names = ()
    """Those of the dictionaries that are counted. By default, all."""
    reference: str = ""
    """The group that the others are compared with. By default `recalled`, or else the first."""
    columns: Columns = Columns()
    max_length: Window = 128
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    train: Training = Training(epochs=3, batch_size=16, keep="best", checkpoint_steps=500)


_SMALL = override(
    Settings(),
    {
        "model": "distilbert/distilbert-base-cased",
        "flow": {"model": "distilbert/distilgpt2", "curve": 2},
        "train": {"epochs": 1, "learning_rate": 1e-4, "freeze": "word_embeddings"},
    },
)
_TINY = {"model": "sentence-transformers/all-MiniLM-L6-v2", "train": {"epochs": 3, "batch_size": 4}}
PRESETS = {"tiny": override(_SMALL, _TINY), "small": _SMALL, "paper": Settings()}
