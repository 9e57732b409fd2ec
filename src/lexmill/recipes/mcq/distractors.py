"""Wrong choices: other questions' answers, at random or those that a ranker finds likeliest."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import torch

from lexmill.curate.words import stem, words
from lexmill.inference.predictor import Predictor
from lexmill.recipes.mcq.files import CHOICES, with_choices
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.settings import Precision
from lexmill.runtime.steps import Facts, Step, step, write_versioned
from lexmill.runtime.tables import Outcome, Rejected, Row
from lexmill.tasks.base import IDS, MISTAKES, Batch, Losses, Network
from lexmill.tasks.batching import model_inputs
from lexmill.tasks.classify import Classify, label_losses

ANSWERS, KEPT_ANSWERS = "answers.json", 5000
Pools = Mapping[str, Sequence[str]]
"""Answers by the kind of their questions."""


@dataclass(frozen=True)
class Choose(Classify):
    """Learns a softmax over a question's choices. It predicts one pair's score, as `Classify`."""

    labels: tuple[str, ...] = ("score",)

    schema = pa.schema(
        {"ids": pa.list_(IDS), "types": pa.list_(IDS), "label": pa.int32(), "size": pa.int32()}
    )

    def refusal(self, row: Row) -> str:
        return ""

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        for row in rows:
            own = self.tokenizer(
                [row["text"]] * len(row["choices"]),
                row["choices"],
                truncation=True,
                max_length=self.limit,
            )
            example = {
                "ids": own["input_ids"],
                "types": own.get("token_type_ids"),
                "size": sum(map(len, own["input_ids"])),
            }
            yield example | {"label": row["choices"].index(row["answer"])}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        pairs = [
            {"input_ids": ids, "token_type_ids": own["types"] and own["types"][n]}
            for own in examples
            for n, ids in enumerate(own["ids"])
        ]
        targets = torch.tensor([own["label"] for own in examples])
        return Batch(
            model_inputs(network, pairs), targets, dict.fromkeys(["loss", MISTAKES], len(examples))
        )

    def loss(self, network: Network, batch: Batch) -> Losses:
        return label_losses(
            self.predict(network, batch).view(len(batch.targets), -1), batch.targets
        )


def answer_key(text: str) -> frozenset[str]:
    return frozenset(stem(word) for word in words(text) if word not in ("a", "an", "the"))


def pools_of(rows: Iterable[Row]) -> dict[str, list[str]]:
    pools: dict[str, dict[frozenset[str], str]] = defaultdict(dict)
    for row in rows:
        pools[row["kind"]].setdefault(answer_key(row["answer"]), row["answer"])
    return {kind: [*own.values()] for kind, own in pools.items()}


def candidates(row: Row, pools: Pools, count: int, seed: int) -> list[str]:
    """Of the question's kind. None holds the answer, is part of it, or stands in its sentence."""
    pool = pools.get(row["kind"], ())
    own, sentence = answer_key(row["answer"]), answer_key(row["sentence"])
    random = np.random.default_rng([seed, shards.stable_hash(row["text"])])
    found: dict[frozenset[str], str] = {}
    for n in random.choice(len(pool), min(len(pool), 4 * count + 8), replace=False):
        if not ((key := answer_key(pool[n])) <= sentence or key <= own or own <= key):
            found.setdefault(key, pool[n])
    return [*found.values()][:count]


def refined(
    rank: Predictor, rows: Sequence[Row], pools: Pools, count: int, choices: int, seed: int
) -> Iterator[Outcome]:
    drawn = [candidates(row, pools, max(count, choices - 1), seed) for row in rows]
    pairs = [
        {"text": row["text"], "pair": one}
        for row, own in zip(rows, drawn, strict=True)
        for one in own
    ]
    scores = iter(rank(pairs))
    for row, own in zip(rows, drawn, strict=True):
        order = np.argsort([-next(scores)[0] for _ in own], kind="stable")
        yield _completed(row, [own[n] for n in order], choices)


@step(version=1)
def draw(here: Step, asked: Step, most: int, choices: int, seed: int) -> Facts:
    """Keeps `most` different questions, and gives them random distractors."""
    pools = pools_of(tables.read_rows(asked))
    texts = sorted(
        {row["text"] for row in tables.read_rows(asked, ["text"])},
        key=lambda own: shards.stable_hash(f"kept {seed} {own}"),
    )
    wanted, done = set(texts[: most or None]), set()

    def outcomes() -> Iterator[Outcome]:
        for row in tables.read_rows(asked):
            if row["text"] not in wanted or row["text"] in done:
                yield Rejected(
                    "asked already" if row["text"] in done else "past `questions`", row["text"]
                )
            else:
                done.add(row["text"])
                yield _completed(row, candidates(row, pools, choices - 1, seed), choices)

    facts = tables.write_table(here, CHOICES, outcomes())
    if not facts["rows_kept"]:
        raise UserError(
            f"The text gives {len(texts)} questions, too few for {choices} choices. Give more "
            "English statements."
        )
    write_versioned(
        here.path(f"files/{ANSWERS}"),
        {"pools": {k: tables.spread(own, KEPT_ANSWERS) for k, own in pools.items()}},
    )
    return facts


@step(version=1)
def refine(
    here: Step,
    task: Classify,
    precision: Precision,
    asked: Sequence[Step],
    count: int,
    seed: int,
    rows: Step,
) -> Facts:
    pools = pools_of(row for own in asked for row in tables.read_rows(own))
    each = partial(_refined, Predictor(task, precision), pools, count, seed)
    return shards.map_table(here, CHOICES, rows, each, uses_model=True)


def _refined(
    rank: Predictor, pools: Pools, count: int, seed: int, rows: Iterator[Row]
) -> Iterator[Outcome]:
    """A question that finds too few candidates this time keeps its random ones."""
    for chunk in tables.batched(rows, 64):
        found = refined(rank, chunk, pools, count, len(chunk[0]["choices"]), seed + 1)
        yield from (
            row if isinstance(own, Rejected) else own for row, own in zip(chunk, found, strict=True)
        )


def _completed(row: Row, wrong: Sequence[str], choices: int) -> Outcome:
    if len(wrong) < choices - 1:
        return Rejected("too few other answers of its kind", row["text"])
    return with_choices(row, wrong[: choices - 1])
