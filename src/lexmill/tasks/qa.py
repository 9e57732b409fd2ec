"""The span of a `text` that answers the question in `pair`.

For training, rows have `answers`, and `start`: where the first lies. None means "no answer".
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
import transformers

from lexmill.runtime.tables import Row
from lexmill.tasks.base import (
    IDS,
    MISTAKES,
    Array,
    Batch,
    Losses,
    Network,
    PredictingTask,
    TrainableTask,
)
from lexmill.tasks.batching import is_longer, model_inputs, window_examples, windows
from lexmill.tasks.classify import label_losses

ANSWER_TOKENS = 64


@dataclass(frozen=True)
class QA(TrainableTask, PredictingTask):
    """A window's first token stands for "not here". If the model `abstains`, that can win."""

    abstains: bool = False

    schema = pa.schema({"input_ids": IDS, "token_type_ids": IDS, "span": IDS})
    results = pa.schema(
        {"answer": pa.string(), "start": pa.int32(), "end": pa.int32(), "score": pa.float64()}
    )
    architectures = "MODEL_FOR_QUESTION_ANSWERING_MAPPING_NAMES"

    def build(self, dtype: torch.dtype) -> Network:
        return self.pretrained(transformers.AutoModelForQuestionAnswering, dtype)

    def refusal(self, row: Row) -> str:
        room = self.limit // 2
        return f"a question of over {room} tokens" * is_longer(self, row["pair"], room)

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        questions, texts = ([row[key] for row in rows] for key in ("pair", "text"))
        options = {"truncation": "only_second", "stride": self.limit // 4}
        encoded = windows(self, questions, texts, return_offsets_mapping=True, **options)
        for index, example in enumerate(window_examples(encoded)):
            inside = [at for at, part in enumerate(encoded.sequence_ids(index)) if part == 1]
            offsets = np.array(encoded["offset_mapping"][index])[inside]
            first, row = inside[0] if inside else 0, rows[example["row"]]
            span = _token_span(offsets, row) if inside and row.get("answers") else None
            wanted = [0, 0] if span is None else [first + span[0], first + span[1]]
            yield example | {"span": wanted, "first": first, "offsets": offsets}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        targets = torch.tensor([example["span"] for example in examples])
        counts = dict.fromkeys(["loss", MISTAKES], targets.numel())
        return Batch(model_inputs(network, examples), targets, counts)

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        """Logits of shape (examples, start and end, tokens). Padding has no share."""
        output = network(**batch.inputs, use_cache=False)
        logits = torch.stack([output.start_logits, output.end_logits], 1).float()
        padding = batch.inputs["attention_mask"][:, None] == 0
        return logits.masked_fill(padding, float("-inf"))

    def loss(self, network: Network, batch: Batch) -> Losses:
        return label_losses(self.predict(network, batch).flatten(0, 1), batch.targets.flatten())

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        """The best span's first character, its end, and its log-probability in its window.

        Windows compete by their logits: one without the answer still has a likeliest span.
        """
        nothing, found = [], []
        for example, output in zip(examples, outputs, strict=True):
            total, offsets = np.logaddexp.reduce(output, 1).sum(), example["offsets"]
            nothing.append((output[:, 0].sum(), 0, 0, total))
            if count := len(offsets):
                starts, ends = output[:, example["first"] : example["first"] + count]
                gap = np.arange(count) - np.arange(count)[:, None]
                fits = (gap >= 0) & (gap < ANSWER_TOKENS)
                scores = np.where(fits, starts[:, None] + ends, -np.inf)
                start, end = divmod(int(scores.argmax()), count)
                found.append((scores[start, end], offsets[start, 0], offsets[end, 1], total))
        score, start, end, total = max(found + [min(nothing)] * (self.abstains or not found))
        return np.array([start, end, score - total], np.float64)

    def result(self, row: Row, output: Array) -> Row:
        start, end = int(output[0]), int(output[1])
        answer = row["text"][start:end].lstrip()  # some tokenizers count the space before a word
        return {
            "answer": answer,
            "start": end - len(answer),
            "end": end,
            "score": float(np.exp(output[2])),
        }


def _token_span(offsets: Array, row: Row) -> tuple[int, int] | None:
    start, end = row["start"], row["start"] + len(row["answers"][0])
    touched = np.flatnonzero((offsets[:, 1] > start) & (offsets[:, 0] < end))
    is_whole = len(touched) and offsets[0, 0] <= start and end <= offsets[-1, 1]
    return (int(touched[0]), int(touched[-1])) if is_whole else None
