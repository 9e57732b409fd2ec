"""The cross-encoder, and how it flattens an entity's attributes into one sequence."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from lexmill.recipes.unseen_kb.settings import Flattening, Reranking
from lexmill.retrieval.kb import MAX_ATTRIBUTES
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row
from lexmill.tasks import packing, pieces
from lexmill.tasks.base import (
    IDS,
    MISTAKES,
    Array,
    Batch,
    Losses,
    Network,
    PredictingTask,
    TrainableTask,
    load_tokenizer,
    tokenizer_with,
)
from lexmill.tasks.batching import model_inputs
from lexmill.tasks.classify import label_losses
from lexmill.tasks.pieces import Ids

MARKS = ["[M]", "[/M]"]
ATTRIBUTE_TOKENS = [f"[K{number}]" for number in range(1, MAX_ATTRIBUTES + 1)]

Pair = Sequence[int]
"""An attribute's token, and then its value's."""


def flatten(
    pairs: Sequence[Pair],
    how: Flattening,
    separator: int,
    room: int,
    draw: np.random.Generator | None = None,
) -> Ids:
    """The regularisers act if there is something to `draw` from. The cut comes after them."""
    if draw and how.shuffle:
        pairs = [pairs[place] for place in draw.permutation(len(pairs))]
    ids: Ids = []
    for token, *value in pairs:
        is_plain = how.style == "separated" or (draw and draw.random() < how.oov)
        ids += value if how.style == "joined" else [separator if is_plain else token, *value]
    return ids[:room]


@dataclass(frozen=True)
class Rerank(PredictingTask):
    """Takes a mention with the attributes of its `entities`, and predicts a logit for each."""

    attributes: tuple[str, ...] = ()
    """Those of the training KBs, by falling frequency. Each has a token."""
    flattening: Flattening = Flattening()
    lengths: Reranking = Reranking()

    results = pa.schema({"logits": pa.list_(pa.float32())})

    @property
    def tokenizer(self) -> Any:
        return tokenizer_with(self.model, *MARKS, *ATTRIBUTE_TOKENS)

    def build(self, dtype: torch.dtype) -> Network:
        options = {"num_labels": 1, "ignore_mismatched_sizes": True}
        network = self.pretrained(transformers.AutoModelForSequenceClassification, dtype, **options)
        if MARKS[0] not in load_tokenizer(self.model).get_added_vocab():
            grown = network.resize_token_embeddings(len(self.tokenizer), mean_resizing=False)
            table, ids = grown.weight.data, self.tokenizer.convert_tokens_to_ids
            table[ids(ATTRIBUTE_TOKENS)] = table[self.tokenizer.sep_token_id].clone()
            # As copies of [SEP] alone, a short training would leave them all but equal to it.
            names = pieces.tokenise(self, [name.replace("_", " ") for name in self.attributes])
            for token, name in zip(ids(ATTRIBUTE_TOKENS), names, strict=False):
                table[token] += table[name or [self.tokenizer.unk_token_id]].mean(0)
            table[ids(MARKS)] = table[[pieces.tokenise(self, [mark])[0][0] for mark in "[]"]]
        packing.skip_unread_tokens(network)
        return network

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        for index, (mention, entities) in enumerate(self.sides(rows)):
            yield from (self.joined(mention, pairs) | {"row": index} for pairs in entities)

    def sides(self, rows: Sequence[Row]) -> Iterator[tuple[Ids, list[list[Pair]]]]:
        """Each row's mention in its context, and the pairs of each of its entities.

        An entity's name stays first, however rare its attribute is, so that no cut takes it.
        """
        tokenizer, lengths = self.tokenizer, self.lengths
        opening, closing, *tokens = tokenizer.convert_tokens_to_ids(MARKS + ATTRIBUTE_TOKENS)
        ranks = {name: rank for rank, name in enumerate(self.attributes)}

        def rank(attribute: Row) -> int:
            name: str = attribute["name"]
            return ranks.get(self.flattening.rename.get(name, name), len(ranks))

        tokens = [*tokens[: len(ranks)], tokenizer.sep_token_id]
        ordered = [
            [own[0], *sorted(own[1:], key=rank)][: lengths.entity_length]
            for row in rows
            for own in row["entities"]
        ]
        values = pieces.value_pieces(self, ordered, lengths.entity_length)
        entities: Iterator[list[Pair]] = (
            [[tokens[rank(attribute)], *ids] for attribute, ids in zip(*both, strict=True)]
            for both in zip(ordered, values, strict=True)
        )
        mentions = pieces.in_context(self, rows, lengths.mention_length - 4, lengths.context)
        for row, (left, own, right) in zip(rows, mentions, strict=True):
            marked = [*left, opening, *own, closing, *right]
            ids = [tokenizer.cls_token_id, *marked, tokenizer.sep_token_id]
            yield ids, list(itertools.islice(entities, len(row["entities"])))

    def joined(
        self, mention: Ids, pairs: Sequence[Pair], draw: np.random.Generator | None = None
    ) -> Row:
        separator = self.tokenizer.sep_token_id
        room = self.lengths.entity_length - 1
        entity = [*flatten(pairs, self.flattening, separator, room, draw), separator]
        has_types = self.model.config().get("type_vocab_size", 0) > 1
        types = [0] * len(mention) + [1] * len(entity) if has_types else None
        return {"input_ids": mention + entity, "token_type_ids": types}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        return Batch(model_inputs(network, examples))

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        logits: torch.Tensor = network(**batch.inputs, use_cache=False).logits[:, 0]
        return logits.float()

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        return np.array(outputs, np.float32)

    def result(self, row: Row, output: Array) -> Row:
        return {"logits": output.tolist()}


@dataclass(frozen=True)
class LearnRerank(TrainableTask, Rerank):
    """A row's first entity is the right one. Entities are flattened anew at each use."""

    schema = pa.schema({"mention": IDS, "entities": pa.list_(pa.list_(IDS)), "size": pa.int32()})
    architectures = "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES"
    unadapted = ("word_embeddings",)

    def check(self) -> None:
        super().check()
        if self.tokenizer.sep_token_id is None or self.tokenizer.cls_token_id is None:
            raise UserError(f"{self.model.location} has no [CLS] and [SEP]. Name an encoder.")
        if 0 < self.model.positions() < self.lengths.mention_length + self.lengths.entity_length:
            raise UserError(
                f"{self.model.location} takes {self.model.positions()} tokens. Lower "
                "rerank.mention_length or rerank.entity_length."
            )

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        for mention, entities in self.sides(rows):
            size = sum(len(self.joined(mention, pairs)["input_ids"]) for pairs in entities)
            yield {"mention": mention, "entities": entities, "size": size}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        """Its `targets` count each mention's entities."""
        joined = []
        for example in examples:
            draw = np.random.default_rng(example["seed"]) if network.training else None
            joined += [
                self.joined(example["mention"], pairs, draw) for pairs in example["entities"]
            ]
        sizes = torch.tensor([len(example["entities"]) for example in examples])
        return Batch(
            model_inputs(network, joined), sizes, dict.fromkeys(["loss", MISTAKES], len(sizes))
        )

    def loss(self, network: Network, batch: Batch) -> Losses:
        lists = self.predict(network, batch).split(batch.targets.tolist())
        logits = pad_sequence(list(lists), batch_first=True, padding_value=-torch.inf)
        return label_losses(logits, torch.zeros_like(batch.targets))
