"""Arg-CTRL's settings. The defaults are the paper's; the presets scale them down."""

from dataclasses import dataclass, field

from lexmill.inference.decoding import Decoding
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Amount, Count, Names, Positive, Precision, Share, override
from lexmill.runtime.variants import Compared
from lexmill.training.settings import Training


@dataclass(frozen=True)
class Data:
    train: Names = ()
    """Dumps, tables or text to mine. With neither these nor `arguments`, the bundled sample."""
    arguments: Names = ()
    """Arguments that have their topic and stance already, such as the original's files."""
    dev: Names = ()
    """Documents to mine for the held-out loss. By default the references serve."""
    test: Names = ()
    """Documents to mine for reference arguments. By default a share of the arguments serves."""
    held_out: Share = 0.01
    text_column: str = ""


@dataclass(frozen=True)
class SentenceRules:
    min_words: Positive = 5
    max_words: Positive = 60


@dataclass(frozen=True)
class Labelling:
    """The labellers that need no labelled data."""

    nli: str = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
    margin: Amount = 1.5
    """The log-odds by which a sentence must take a side to count as an argument."""
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    aspects: Positive = 2
    """The most aspects that a sentence gets from the ranker or from key phrases."""
    precision: Precision = "auto"


@dataclass(frozen=True)
class Supervised:
    """A labeller that is trained if it has `data`."""

    data: Names = ()
    model: str = "google-bert/bert-base-uncased"
    max_length: Positive = 128
    test_topics: Names = ()
    """Naming any makes the split cross-topic."""
    dev_topics: Names = ()
    train: Training = Training(epochs=2, learning_rate=2e-5)


@dataclass(frozen=True)
class Grouping:
    min_arguments: Positive = 15
    max_arguments: Positive = 1500
    quota: Positive = 100_000
    """Of arguments for each topic and stance."""
    joined: bool = True
    """Whether a code's arguments are one document, or each an example of its own."""


@dataclass(frozen=True)
class Generation:
    guided: bool = True
    count: Positive = 1
    """Arguments for each code."""
    samples: Positive = 4
    rounds: Positive = 4
    """Guided decoding draws `samples` for each argument, again and again until one passes."""
    sampling: Decoding = Decoding(max_tokens=64, temperature=0.8, top_k=40, repetition_penalty=1.1)
    unguided: Decoding = Decoding()
    precision: Precision = "auto"
    seed: Count = 0


@dataclass(frozen=True)
class Evaluation:
    codes: Positive = 1000
    """How many of the trained codes to draw."""
    judge: str = "facebook/bart-large-mnli"
    """An NLI model that had no part in choosing the samples."""
    no_aspects: bool = True
    """Whether to train a second model, without aspects, to compare with."""
    wordnet: str = ""
    """A WordNet `dict` folder, for synonyms."""


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "Salesforce/ctrl"
    max_length: Positive = 256
    seed: Count = 0
    ray: RayUse = "auto"
    topics: Names = ()
    """By default, those of the paper's eight that the data has something on."""
    queries: dict[str, str] = field(default_factory=dict)
    synonyms: dict[str, Names] = field(default_factory=dict)
    theses: dict[str, str] = field(default_factory=dict)
    """For a topic, the statement that PRO supports. By default, that the topic is good."""
    data: Data = Data()
    sentences: SentenceRules = SentenceRules()
    label: Labelling = Labelling()
    argument: Supervised = Supervised()
    stance: Supervised = Supervised()
    tagger: Supervised = Supervised(train=Training(epochs=5, learning_rate=1e-5))
    ranker: Supervised = Supervised(train=Training(epochs=5, batch_size=8))
    quality: Supervised = Supervised(train=Training(epochs=5, learning_rate=2e-5))
    documents: Grouping = Grouping()
    train: Training = Training(
        batch_size=4,
        learning_rate=0.01,
        optimizer="adagrad",
        schedule="constant",
        warmup=0,
        weight_decay=0,
        clip=0.25,
        checkpoint_steps=5000,
    )
    generate: Generation = Generation()
    evaluate: Evaluation = Evaluation()


_SMALL_ENCODER = {"model": "distilbert/distilbert-base-uncased", "train.learning_rate": 5e-5}
_SMALL_NLI = "cross-encoder/nli-deberta-v3-xsmall"

SMALL = override(
    Settings(train=Training(epochs=2, batch_size=16, learning_rate=2e-4)),
    {
        "model": "HuggingFaceTB/SmolLM2-135M",
        "data.held_out": 0.1,
        "label.nli": _SMALL_NLI,
        "argument": _SMALL_ENCODER,
        "stance": {"model": _SMALL_NLI, "train.learning_rate": 5e-5},
        "tagger": _SMALL_ENCODER | {"train.epochs": 3},
        "ranker": _SMALL_ENCODER | {"train.epochs": 1, "train.batch_size": 64},
        "quality": _SMALL_ENCODER | {"train.epochs": 2},
        "documents": {"min_arguments": 3, "max_arguments": 40, "quota": 500, "joined": False},
        "generate.unguided.max_tokens": 64,
        "evaluate": {
            "codes": 40,
            "judge": "MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
            "no_aspects": False,
        },
    },
)
TINY = override(
    SMALL,
    {
        "model": "distilbert/distilgpt2",
        "topics": "nuclear energy",
        "documents.quota": 24,
        "train": {"epochs": 1, "batch_size": 8},
        "generate": {"samples": 2, "rounds": 2, "sampling.max_tokens": 40},
        "evaluate": {"codes": 4, "judge": "cross-encoder/nli-MiniLM2-L6-H768"},
    },
)
PRESETS = {"tiny": TINY, "small": SMALL, "paper": Settings()}
