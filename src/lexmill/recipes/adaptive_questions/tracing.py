"""LM-KT: a language model of a learner's questions and answers, `<Q> text <A> <Y>` or `<N>`."""

import bisect
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import tokenizers
import torch
import transformers

from lexmill.inference.predictor import Predictor
from lexmill.runtime import tables
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks import vocabulary
from lexmill.tasks.base import IDS, IGNORED, Array, Batch, Losses, Network
from lexmill.tasks.batching import model_inputs
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.fresh import save_model, seed_torch
from lexmill.tasks.likelihood import Asked, Likelihood
from lexmill.tasks.pieces import Ids, tokenise
from lexmill.tasks.sizes import Sizes
from lexmill.tasks.table import word_tokenizer

MARKERS = ("<Q>", "<A>", "<N>", "<Y>", "<n>", "<y>", "<G>")
"""The two small ones are recalled answers."""
MOST_WORDS = 50_000


@dataclass(frozen=True)
class Histories:
    """Turns responses into tokens, for a task that has `recall`."""

    task: Any

    @cached_property
    def marks(self) -> dict[str, int]:
        return dict(
            zip(MARKERS, self.task.tokenizer.convert_tokens_to_ids([*MARKERS]), strict=True)
        )

    def texts(self, questions: Sequence[str]) -> dict[str, Ids]:
        distinct = list(dict.fromkeys(questions))
        ids = tokenise(self.task, [f" {own}" for own in distinct])
        return {text: own[: self.task.limit // 4] for text, own in zip(distinct, ids, strict=True)}

    def responses(self, learner: Row, next_ones: Sequence[str] = ()) -> tuple[list[Ids], list[Ids]]:
        """Each response's tokens; and those of some next questions, each answered right."""
        texts, marks = self.texts([*learner["questions"], *next_ones]), self.marks
        most = min(self.task.recall, self.task.limit // 8)
        recalled: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=most))

        def response(question: str, is_right: bool) -> Ids:
            answer = marks["<Y>" if is_right else "<N>"]
            return [marks["<Q>"], *texts[question], *recalled[question], marks["<A>"], answer]

        past = []
        for question, is_right in zip(learner["questions"], learner["answers"], strict=True):
            past.append(response(question, is_right))
            recalled[question].append(marks["<y>" if is_right else "<n>"])
        return past, [response(question, True) for question in next_ones]

    def state(self, past: Sequence[Ids]) -> Ids:
        """The last whole responses that leave room for a question."""
        room = self.task.limit * 5 // 8 - 3
        sizes = list(itertools.accumulate(map(len, past[::-1])))
        return [token for own in past[len(past) - bisect.bisect(sizes, room) :] for token in own]

    def windows(self, past: Sequence[Ids]) -> Iterator[tuple[Ids, list[int]]]:
        """Of whole responses, with the ends of the new ones. Up to half is the window before."""
        window: list[Ids] = []
        ends: list[int] = []
        for own in past:
            if sum(map(len, window)) + len(own) > self.task.limit:
                yield [*itertools.chain(*window)], ends
                while sum(map(len, window)) > self.task.limit // 2:
                    window.pop(0)
                ends = []
            window.append(own)
            ends.append(sum(map(len, window)))
        if ends:
            yield [*itertools.chain(*window)], ends


@dataclass(frozen=True)
class Tracing(CausalLM):
    recall: int = 0
    answer_weight: float = 0.0

    schema = pa.schema({"input_ids": IDS})

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        own = Histories(self)
        return ({"input_ids": ids} for row in rows for ids, _ in own.windows(own.responses(row)[0]))

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        inputs = model_inputs(network, examples)
        del inputs["attention_mask"]
        batch = vocabulary.token_batch(
            inputs, [[*own["input_ids"][1:], IGNORED] for own in examples]
        )
        answers = {"answers": int(self._asks(batch).sum())} if self.answer_weight else {}
        return Batch(inputs, batch.targets, batch.counts | answers)

    def loss(self, network: Network, batch: Batch) -> Losses:
        if not self.answer_weight:
            return super().loss(network, batch)
        logits = vocabulary.token_logits(network, batch)
        each = torch.nn.functional.cross_entropy(logits, batch.targets[1], reduction="none")
        return {"loss": each.sum(), "answers": self.answer_weight * each[self._asks(batch)].sum()}

    def _asks(self, batch: Batch) -> torch.Tensor:
        """Which of the targets are answers."""
        read = batch.inputs["input_ids"].flatten()[batch.targets[0]]
        found: torch.Tensor = read == self.tokenizer.convert_tokens_to_ids("<A>")
        return found


@dataclass(frozen=True)
class Chances(Likelihood):
    """Of `<Y>` in the whole softmax: for a learner's `next` questions, or else for the past."""

    recall: int = 0

    pass_factor = 4

    @property
    def nodes(self) -> int:
        return 2 * self.limit

    def asked(self, row: Row) -> Iterator[Asked]:
        own = Histories(self)
        past, coming = own.responses(row, row.get("next", ()))
        if coming:
            state = own.state(past)
            asked = (state + one for one in coming)
        else:
            asked = (
                [*ids[: end - 1], own.marks["<Y>"]]
                for ids, ends in own.windows(past)
                for end in ends
            )
        return ((number, ids, len(ids) - 1) for number, ids in enumerate(asked))


def chances(predict: Predictor, learners: Sequence[Row]) -> list[Array]:
    """For each learner's `next` questions, or without those for each past response."""
    rows = [own | {"texts": own.get("next") or own["questions"]} for own in learners]
    return [np.exp(own[:, 0]) for own in predict(rows)]


@step(version=1, uses_model=True)
def with_markers(here: Step, model: Model, seed: int) -> Facts:
    seed_torch(seed)
    with model.local() as name:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.add_tokens([*MARKERS], special_tokens=True)
    network = CausalLM(model).pretrained(transformers.AutoModelForCausalLM, torch.float32)
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    save_model(here, network, tokenizer)
    return {}


@step(version=1)
def new_model(here: Step, rows: Step, sizes: Sizes, positions: int, seed: int) -> Facts:
    split = tokenizers.pre_tokenizers.WhitespaceSplit()
    counts = Counter(
        w for row in tables.read_rows(rows) for own in row["questions"] for w in own.split()
    )
    tokenizer = word_tokenizer(
        [*MARKERS, *(word for word, _ in counts.most_common(MOST_WORDS))], split
    )
    tokenizer.add_tokens([*MARKERS], special_tokens=True)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=sizes.width,
        intermediate_size=sizes.inner,
        num_hidden_layers=sizes.layers,
        num_attention_heads=sizes.heads,
        attention_dropout=sizes.dropout,
        max_position_embeddings=positions,
        initializer_range=sizes.width**-0.5 / 2,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    seed_torch(seed)
    save_model(here, transformers.LlamaForCausalLM(config), tokenizer)
    return {}
