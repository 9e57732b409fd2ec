"""The generator: reads a learner's state, a chance, and `<G>`, and writes a question."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from lexmill.inference.decoding import Decoding
from lexmill.inference.generator import Generator, Request
from lexmill.inference.predictor import Predictor
from lexmill.recipes.adaptive_questions.tracing import Chances, Histories, chances
from lexmill.runtime import tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks import vocabulary
from lexmill.tasks.base import IDS, Batch, Losses, Network
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.composite import Writing
from lexmill.tasks.likelihood import Asked
from lexmill.tasks.pieces import Ids

LEVELS = 1000
"""A chance travels among the tokens, as a negative id with so many steps."""
STATES = pa.schema(
    {"id": pa.string(), "questions": pa.list_(pa.string()), "answers": pa.list_(pa.bool_())}
    | {"next": pa.list_(pa.string()), "chances": pa.list_(pa.float64())}
)
KEPT_RESPONSES = 256


class Controlled(Writing):
    """A linear layer turns the chance into one input vector."""

    def __init__(self, writer: Network) -> None:
        super().__init__()
        self.writer, table = writer, writer.get_input_embeddings().weight
        self.control = nn.Linear(1, table.shape[1])
        for own in self.control.parameters():
            nn.init.normal_(own, std=float(table.detach().float().std()))

    def forward(self, input_ids: Tensor, **more: Any) -> Any:
        words = self.writer.get_input_embeddings()(input_ids.clamp(min=0))
        centred = ((-1 - input_ids[..., None]) / LEVELS * 4 - 2).to(words.dtype)
        vectors = torch.where(input_ids[..., None] < 0, self.control(centred), words)
        return self.writer(inputs_embeds=vectors, **more)


@dataclass(frozen=True)
class Generating(Chances, CausalLM):
    """A row is a state with its `next` questions and their `chances`. Only those have a loss."""

    schema = pa.schema(dict.fromkeys(["input_ids", "parents", "asked"], IDS))

    def build(self, dtype: torch.dtype) -> Network:
        network = Controlled(super().build(dtype))
        network.restore(self.model)
        return network.to(dtype)

    def prompts(self, learner: Row, targets: Sequence[float]) -> list[Ids]:
        own = Histories(self)
        state = own.state(own.responses(learner)[0])
        return [[*state, -1 - round(chance * LEVELS), own.marks["<G>"]] for chance in targets]

    def asked(self, row: Row) -> Iterator[Asked]:
        texts, end = Histories(self).texts(row["next"]), self.tokenizer.eos_token_id
        for number, prompt in enumerate(self.prompts(row, row["chances"])):
            yield number, [*prompt, *texts[row["next"][number]], end], len(prompt)

    def loss(self, network: Network, batch: Batch) -> Losses:
        return vocabulary.token_loss(network, batch)


def write(
    generate: Generator,
    decoding: Decoding,
    wanted: Sequence[tuple[Row, Sequence[float]]],
    seed: int,
) -> list[list[str]]:
    """For each learner, a question for each of some chances."""
    task: Any = generate.task
    prompts = [task.prompts(*own) for own in wanted]
    requests = [
        Request(f"{n} {ids}", seed, example={"input_ids": ids})
        for own in prompts
        for n, ids in enumerate(own)
    ]
    found = iter(generate(requests, replace(decoding, beams=1)))
    return [[" ".join(next(found).text.split()) for _ in own] for own in prompts]


def states_of(learners: Sequence[Row], count: int, random: np.random.Generator) -> Iterator[Row]:
    """Learners as they stood at random times."""
    for own in (learners[n] for n in random.integers(len(learners), size=count)):
        end = int(random.integers(len(own["answers"]) + 1))
        yield own | {
            key: own[key][max(end - KEPT_RESPONSES, 0) : end] for key in ("questions", "answers")
        }


@step(version=1, uses_model=True)
def label_states(
    here: Step, task: Chances, rows: Step, pool: Step, count: int, each: int, seed: int
) -> Facts:
    """Pairs states with questions of the `pool`, and lets LM-KT say how easy they are."""
    random, predict = np.random.default_rng(seed), Predictor(task)
    questions = sorted({own for row in tables.read_rows(pool) for own in row["questions"]})

    def labelled() -> Iterator[Row]:
        for chunk in tables.batched(states_of(list(tables.read_rows(rows)), count, random), 256):
            asked = [
                own | {"next": [questions[n] for n in random.integers(len(questions), size=each)]}
                for own in chunk
            ]
            yield from (
                own | {"chances": found.tolist()}
                for own, found in zip(asked, chances(predict, asked), strict=True)
            )

    return tables.write_table(here, STATES, labelled())
