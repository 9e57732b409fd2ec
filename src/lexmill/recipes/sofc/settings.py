"""The settings of `sofc`. The defaults are the paper's."""

from dataclasses import dataclass, replace
from typing import Annotated

import msgspec

from lexmill.inference.settings import Window
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.settings import Count, Names, Share, override
from lexmill.runtime.variants import Compared
from lexmill.tasks.head import Head
from lexmill.training.settings import Training


@dataclass(frozen=True)
class Data:
    corpus: Names = ()
    """A folder or an archive like SOFC-Exp. By default, the bundled sample."""
    second: Names = ()
    """Another annotator's version of some papers. The two are compared, and nothing is trained."""


@dataclass(frozen=True)
class Baselines:
    """The linear detectors and the feature CRF."""

    run: bool = True
    spacy: str = "en_core_web_sm"
    """The pipeline that gives parts of speech and lemmas. Without one, those are left out."""


_TAGGING = Training(
    epochs=100, batch_size=10, learning_rate=1e-5, patience=10, checkpoint_steps=500
)


@dataclass(frozen=True)
class Settings(Compared):
    model: str = "allenai/scibert_scivocab_uncased"
    layers: bool = True
    """Without its layers, the model gives only its vectors of subwords."""
    vectors: Names = ()
    """Files of word vectors, such as word2vec, mat2vec and BPEmb, to stack beside the model's."""
    head: Head = Head(crf=True)
    """The taggers'."""
    detector_lstm: Count = 0
    """The units of a BiLSTM with attention. With 0, the detector reads the model's first token."""
    drop_negatives: Share = 0.3
    folds: Annotated[int, msgspec.Meta(ge=1, le=100)] = 5
    """Of the train and dev papers. With 1, the corpus's own split."""
    max_length: Window = 512
    seed: Count = 0
    ray: RayUse = "auto"
    data: Data = Data()
    baselines: Baselines = Baselines()
    detect: Training = replace(_TAGGING, learning_rate=4e-7)
    train: Training = _TAGGING
    """Of both taggers."""


def _bilstm(layers: bool) -> dict[str, object]:
    """The BiLSTM learns at 1e-3, and the model's layers at the paper's rates."""
    own = {"head.lstm": 500, "detector_lstm": 500, "layers": layers}
    rates = {"train.rates.encoder": 0.01, "detect.rates.encoder": 4e-4} if layers else {}
    return own | rates | {"train.learning_rate": 1e-3, "detect.learning_rate": 1e-3}


ABLATIONS = {"bilstm": {"bilstm": _bilstm(False), "bert-bilstm": _bilstm(True)}}

_BOTH = {"patience": 0, "keep": "best", "freeze": "word_embeddings"}
_SMALL = override(
    Settings(),
    {
        "model": "distilbert/distilbert-base-uncased",
        "drop_negatives": 0.6,
        "folds": 1,
        "baselines.spacy": "",
        "detect": _BOTH | {"epochs": 2, "batch_size": 16, "learning_rate": 5e-5},
        "train": _BOTH | {"epochs": 6, "learning_rate": 2e-4},
    },
)
_TINY = {"model": "sentence-transformers/all-MiniLM-L6-v2", "train.epochs": 3}
PRESETS = {"tiny": override(_SMALL, _TINY), "small": _SMALL, "paper": Settings()}
