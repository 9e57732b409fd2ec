"""Deep knowledge tracing (Piech et al. 2015), and three baselines without a network."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from lexmill.runtime import tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks import table
from lexmill.tasks.base import (
    IDS,
    IGNORED,
    Array,
    Batch,
    Losses,
    Network,
    PredictingTask,
    TrainableTask,
)
from lexmill.tasks.batching import pad
from lexmill.tasks.composite import Headed
from lexmill.tasks.plain import plain_words


class Dkt(Headed):
    """An LSTM reads each question's id with its answer, and has an output for each id."""

    def __init__(self, right: Network) -> None:
        super().__init__()
        count, size = right.config.vocab_size, right.config.hidden_size
        self.right = right
        self.wrong = nn.Embedding(count, size)
        self.asked = nn.Embedding(count, size + 1)
        self.lstm, self.dropout = nn.LSTM(size, size, batch_first=True), nn.Dropout(0.3)
        self.shared = nn.Linear(size, 1)  # all that an unseen question has
        nn.init.normal_(self.wrong.weight, std=0.1)
        nn.init.zeros_(self.asked.weight)

    def forward(self, ids: Tensor, answers: Tensor) -> Tensor:
        read = torch.where(answers[..., None] > 0, self.right(ids)[0], self.wrong(ids))
        with torch.autocast(ids.device.type, enabled=False):  # a CPU may lack its kernel
            before = self.dropout(self.lstm(nn.functional.pad(read, (0, 0, 1, -1)))[0])
        own = (self.asked(ids) * nn.functional.pad(before, (0, 1), value=1)).sum(2)
        return (own + self.shared(before)[..., 0]).float()  # type: ignore[no-any-return]


@dataclass(frozen=True)
class DeepTracing(TrainableTask, PredictingTask):
    """Reads a learner in parts of `max_length` responses."""

    schema = pa.schema({"input_ids": IDS, "answers": IDS})
    pass_factor = 16

    def build(self, dtype: torch.dtype) -> Network:
        network = Dkt(self.pretrained(table.TableModel, dtype))
        network.restore(self.model)
        return network.to(dtype)

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        for number, row in enumerate(rows):
            ids = self.tokenizer.convert_tokens_to_ids(row["questions"])
            answers = [*map(int, row["answers"])]
            for at in range(0, len(ids), self.max_length):
                part = slice(at, at + self.max_length)
                yield {"row": number, "input_ids": ids[part], "answers": answers[part]}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        ids = pad([own["input_ids"] for own in examples], 0)
        answers = pad([own["answers"] for own in examples], IGNORED)
        return Batch({"ids": ids, "answers": answers}, answers, {"loss": int((answers >= 0).sum())})

    def loss(self, network: Network, batch: Batch) -> Losses:
        real = batch.targets >= 0
        logits, wanted = network(**batch.inputs)[real], batch.targets[real].float()
        return {
            "loss": nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
        }

    def predict(self, network: Network, batch: Batch) -> Tensor:
        return network(**batch.inputs).sigmoid()  # type: ignore[no-any-return]

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        return np.concatenate(
            [own[: len(e["answers"])] for e, own in zip(examples, outputs, strict=True)]
        )

    def result(self, row: Row, output: Array) -> Row:
        return {"chances": output.tolist()}


@step(version=1)
def question_ids(here: Step, rows: Step, size: int, seed: int) -> Facts:
    questions = sorted({own for row in tables.read_rows(rows) for own in row["questions"]})
    table.save_new_table(here, table.word_tokenizer(questions), size, seed)
    return {}


def simple_chances(train: Sequence[Row], learners: Sequence[Row]) -> dict[str, Array]:
    """From a question's text alone, from its mean, and from the learner's own record on it."""
    counts = Counter(
        pair for row in train for pair in zip(row["questions"], row["answers"], strict=True)
    )
    usual = sum(n for (_, is_right), n in counts.items() if is_right) / counts.total()
    asked = [question for row in learners for question in row["questions"]]
    means = [
        counts[q, True] / n if (n := counts[q, True] + counts[q, False]) else usual for q in asked
    ]
    records = [_own_record(row) for row in learners]
    found = {"item-mean": np.array(means), "own-record": np.concatenate(records)}
    if 0 < usual < 1:
        texts, answers = zip(*counts, strict=True)
        words = CountVectorizer(tokenizer=plain_words, token_pattern=None, ngram_range=(1, 2))
        fit = LogisticRegression(max_iter=1000).fit(
            words.fit_transform(texts), answers, [*counts.values()]
        )
        found["text-only"] = fit.predict_proba(words.transform(asked))[:, 1]
    return found


def _own_record(learner: Row) -> list[float]:
    right, tries, found = Counter[str](), Counter[str](), []
    for question, is_right in zip(learner["questions"], learner["answers"], strict=True):
        found.append((right[question] + 0.5) / (tries[question] + 2))
        right[question] += is_right
        tries[question] += 1
    return found
