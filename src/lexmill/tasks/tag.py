"""A tag for each word. Rows have `words`, and for training `tags`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import transformers

from lexmill.metrics.spans import tagged_spans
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

_WORDS = pa.list_(pa.string())
_SPAN = pa.struct(
    {"start": pa.int32(), "end": pa.int32(), "label": pa.string(), "text": pa.string()}
)


@dataclass(frozen=True)
class Tag(TrainableTask, PredictingTask):
    """Predicts logits of shape (words, labels), each word's from its first subword."""

    labels: tuple[str, ...] = ("O", "B", "I")

    schema = pa.schema({"input_ids": IDS, "targets": IDS})
    results = pa.schema({"words": _WORDS, "tags": _WORDS, "spans": pa.list_(_SPAN)})
    architectures = "MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES"

    @property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.model, add_prefix_space=True)

    def build(self, dtype: torch.dtype) -> Network:
        auto_class = transformers.AutoModelForTokenClassification
        return self.pretrained(auto_class, dtype, **head_options(self.labels))

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        words = [row["words"] for row in rows]
        encoded = windows(self, words, is_split_into_words=True, stride=self.limit // 4)
        for index, row in enumerate(encoded["overflow_to_sample_mapping"]):
            owners = encoded.word_ids(index)
            starts = [
                -1 if word is None or word == before else word
                for before, word in zip([None, *owners], owners, strict=False)
            ]
            tags = rows[row].get("tags")
            targets = [self.labels.index(tags[w]) if tags and w >= 0 else IGNORED for w in starts]
            ids = encoded["input_ids"][index]
            yield {"row": row, "input_ids": ids, "starts": starts, "targets": targets}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        targets = pad([example["targets"] for example in examples], IGNORED)
        counts = dict.fromkeys(["loss", MISTAKES], int((targets != IGNORED).sum()))
        return Batch(model_inputs(network, examples), targets, counts)

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        logits: torch.Tensor = network(**batch.inputs, use_cache=False).logits
        return logits.float()

    def loss(self, network: Network, batch: Batch) -> Losses:
        return label_losses(self.predict(network, batch).flatten(0, 1), batch.targets.flatten())

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        """Where windows overlap, a word's logits come from the one with most context around it."""
        logits = np.zeros((len(row["words"]), len(self.labels)), np.float32)
        context = np.full(len(logits), -1)
        for example, output in zip(examples, outputs, strict=True):
            for position, word in enumerate(example["starts"]):
                room = min(position, len(example["starts"]) - 1 - position)
                if word >= 0 and room > context[word]:
                    logits[word], context[word] = output[position], room
        return logits

    def result(self, row: Row, output: Array) -> Row:
        """The spans count characters of the row's `text`, which holds the words in order."""
        text, tags = row["text"], [self.labels[index] for index in output.argmax(1)]
        starts, ends = [], [0]
        for word in row["words"]:
            starts.append(text.index(word, ends[-1]))
            ends.append(starts[-1] + len(word))
        found = tagged_spans(tags, bare="O" in self.labels)
        places = [(starts[first], ends[end], label) for first, end, label in found]
        spans = [{"start": a, "end": b, "label": kind, "text": text[a:b]} for a, b, kind in places]
        return {"words": row["words"], "tags": tags, "spans": spans}
