"""A tag for each word. Rows have `words`, and for training `tags`."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import transformers

from lexmill.metrics.spans import tagged_spans
from lexmill.runtime.models import Model
from lexmill.runtime.settings import added
from lexmill.runtime.tables import Row
from lexmill.tasks.base import (
    IDS,
    IGNORED,
    MISTAKES,
    Array,
    Batch,
    Losses,
    Network,
    PredictingTask,
    TrainableTask,
    load_tokenizer,
)
from lexmill.tasks.batching import model_inputs, pad, windows
from lexmill.tasks.classify import head_options, label_losses
from lexmill.tasks.crf import best_path
from lexmill.tasks.head import Head
from lexmill.tasks.recurrent import picked
from lexmill.tasks.table import TableModel, encoder_class
from lexmill.tasks.words import WordNetwork

WORDS = pa.list_(pa.string())
SPANS = pa.list_(
    pa.struct({"start": pa.int32(), "end": pa.int32(), "label": pa.string(), "text": pa.string()})
)


@dataclass(frozen=True)
class Tag(TrainableTask, PredictingTask):
    """Predicts logits of shape (words, labels), each word's from its first subword."""

    labels: tuple[str, ...] = ("O", "B", "I")
    head: Head = added(Head())
    vectors: Model | None = added(None)
    """Of words, to train beside the encoder. A trained model holds its own."""

    schema = pa.schema({"input_ids": IDS, "targets": IDS, "words": WORDS})
    results = pa.schema({"words": WORDS, "tags": WORDS, "spans": SPANS})
    architectures = "MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES"

    @property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.model, add_prefix_space=True)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {label: number for number, label in enumerate(self.labels)}

    def build(self, dtype: torch.dtype, attention: int = 0) -> Network:
        """A standard model, unless it has parts that transformers lacks."""
        options, encoder = head_options(self.labels), encoder_class(self.model)
        is_own = self.vectors or encoder is TableModel or WordNetwork.is_in(self.model)
        if not (is_own or self.head.crf or self.head.lstm):
            return self.pretrained(transformers.AutoModelForTokenClassification, dtype, **options)
        source, base = self.vectors or self.model, self.pretrained(encoder, dtype, **options)
        network = WordNetwork(base, self.head, self.labels, source, attention)
        network.restore(source, whole=not self.vectors)
        return network.to(dtype)

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        words = [row["words"] for row in rows]
        options = {"stride": self.limit // 4, "split_special_tokens": True}
        encoded = windows(self, words, is_split_into_words=True, **options)
        for index, row in enumerate(encoded["overflow_to_sample_mapping"]):
            owners = encoded.word_ids(index)
            starts = [
                -1 if word is None or word == before else word
                for before, word in zip([None, *owners], owners, strict=False)
            ]
            yield {"row": row} | self.window(rows[row], encoded["input_ids"][index], starts)

    def window(self, row: Row, ids: list[int], starts: list[int]) -> Row:
        """`starts` has, for each token, the number of the word that starts there, or -1."""
        tags, numbers = row.get("tags"), self._numbers
        targets = [IGNORED if w < 0 else numbers[tags[w]] if tags else 0 for w in starts]
        seen = [(at, w) for at, w in enumerate(starts) if w >= 0]
        for (_, before), (at, word) in itertools.pairwise(seen if tags and self.head.crf else ()):
            if tags and tags[word].startswith("I-") and tags[word][2:] != tags[before][2:]:
                targets[at] = numbers[f"B-{tags[word][2:]}"]  # the tokenizer dropped its first word
        words = [row["words"][w] for _, w in seen]
        return {"input_ids": ids, "starts": starts, "targets": targets, "words": words}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        """A window without a word gets one that does not count."""
        targets = [np.array(example["targets"] or [IGNORED]) for example in examples]
        places: Any = [np.flatnonzero(own != IGNORED).tolist() or [0] for own in targets]
        wanted = pad([own[at] for own, at in zip(targets, places, strict=True)], IGNORED)
        inputs = model_inputs(network, examples) | {"places": pad(places, 0)}
        if isinstance(network, WordNetwork):
            inputs["lengths"] = torch.tensor(list(map(len, places)))
            inputs |= network.bags([example["words"] for example in examples], wanted.shape[1])
        counts = dict.fromkeys(["loss", MISTAKES], int((wanted != IGNORED).sum()))
        return Batch(inputs, wanted, counts)

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        if isinstance(network, WordNetwork):
            logits: torch.Tensor = network(**batch.inputs)
            return logits.float()
        inputs = {name: value for name, value in batch.inputs.items() if name != "places"}
        return picked(network(**inputs, use_cache=False).logits, batch.inputs["places"]).float()

    def loss(self, network: Network, batch: Batch) -> Losses:
        logits = self.predict(network, batch)
        if self.head.crf:
            losses: Losses = network.crf(logits, batch.targets)
            return losses
        return label_losses(logits.flatten(0, 1), batch.targets.flatten())

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        """Where windows overlap, a word's logits come from the one with most context around it."""
        logits = np.zeros((len(row["words"]), *outputs[0].shape[1:]), outputs[0].dtype)
        context = np.full(len(logits), -1)
        for example, output in zip(examples, outputs, strict=True):
            starts = np.array(example["starts"], int)
            places = np.flatnonzero(starts >= 0)
            words, room = starts[places], np.minimum(places, len(starts) - 1 - places)
            better = np.flatnonzero(room > context[words])
            logits[words[better]], context[words[better]] = output[better], room[better]
        return logits

    def tags(self, logits: Array) -> list[str]:
        path = best_path(logits, _moves(self.model)) if self.head.crf else logits.argmax(1)
        return [self.labels[index] for index in path]

    def result(self, row: Row, output: Array) -> Row:
        return with_spans(row, self.tags(output), bare="O" in self.labels)


def with_spans(row: Row, tags: list[str], *, bare: bool = False) -> Row:
    """The spans count characters of the row's `text`, which holds the words in order."""
    text, starts, ends = row["text"], [], [0]
    for word in row["words"]:
        starts.append(text.index(word, ends[-1]))
        ends.append(starts[-1] + len(word))
    places = [
        (starts[first], ends[end], label) for first, end, label in tagged_spans(tags, bare=bare)
    ]
    spans = [{"start": a, "end": b, "label": kind, "text": text[a:b]} for a, b, kind in places]
    return {"words": row["words"], "tags": tags, "spans": spans}


@lru_cache(maxsize=8)
def _moves(model: Model) -> Array:
    weights = WordNetwork.stored(model)
    return (weights["crf.moves"].float() + weights["crf.barred"].float()).numpy()
