"""The candidate generator: one encoder for mentions and one for entities, trained together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch
from torch.nn import functional

from lexmill.retrieval.encoder import CONFIG_KEY, MENTION_TOWER, mention_tower
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row
from lexmill.tasks.base import IDS, Batch, Losses, Network, TrainableTask
from lexmill.tasks.composite import Composite
from lexmill.tasks.embed import SHARPNESS
from lexmill.tasks.retrieve import Encode

_SIDE = pa.struct(dict.fromkeys(["input_ids", "token_type_ids", "pooled"], IDS))


class Towers(Composite):
    def __init__(self, entity: Network, mention: Network, tokenizer: Any) -> None:
        super().__init__()
        self.entity, self.mention, self._tokenizer = entity, mention, tokenizer

    @property
    def base_model(self) -> Any:
        return self

    def save_pretrained(self, folder: Path, **options: Any) -> None:
        self.entity.save_pretrained(folder, **options)
        self.mention.save_pretrained(folder / MENTION_TOWER, **options)
        self._tokenizer.save_pretrained(folder / MENTION_TOWER)


@dataclass(frozen=True)
class Generate(TrainableTask, Encode):
    """The mentions' table of token types is the paper's learned 0/1 mark of the span."""

    marked: bool = True
    negatives: int = 256

    schema = pa.schema(
        {"mention": _SIDE, "entity": _SIDE, "size": pa.int32(), "gold": pa.list_(pa.string())}
    )

    unadapted = ("token_type_embeddings",)

    @property
    def together(self) -> int:
        return self.negatives

    def check(self) -> None:
        if self.model.config().get("type_vocab_size", 0) < 2:
            raise UserError(
                f"retrieve.model={self.model.location} has no token types. Name a BERT."
            )
        super().check()

    def build(self, dtype: torch.dtype) -> Network:
        is_trained = self.model.config().get(CONFIG_KEY, {}).get("marked")
        models = self.model, mention_tower(self.model) if is_trained else self.model
        entity, mention = (Encode(model).build(dtype) for model in models)
        if not is_trained:  # the mark starts out as no change
            types = mention.embeddings.token_type_embeddings.weight.data
            types[1] = types[0]
        settings = {
            key: getattr(self, key) for key in ("max_length", "context", "pooling", "marked")
        }
        setattr(entity.config, CONFIG_KEY, settings)
        return Towers(entity, mention, self.tokenizer)

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        mentions = super().encode(rows)
        entities = super().encode([{"attributes": row["entities"][0]} for row in rows])
        for row, mention, entity in zip(rows, mentions, entities, strict=True):
            size = len(mention["input_ids"]) + len(entity["input_ids"])
            gold = [f"{row['kb']} {id}" for id in row["gold"]]
            yield {"mention": mention, "entity": entity, "size": size, "gold": gold}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        """Its `targets` say which of the other mentions' entities are right too, and no rivals."""
        sides = {
            side: Encode.collate(self, getattr(network, side), [e[side] for e in examples])
            for side in ("mention", "entity")
        }
        right = [[a is not b and b["gold"][0] in a["gold"] for b in examples] for a in examples]
        return Batch(sides, torch.tensor(right), {"loss": len(examples)})

    def loss(self, network: Network, batch: Batch) -> Losses:
        mentions, entities = (
            self.predict(getattr(network, s), own) for s, own in batch.inputs.items()
        )
        with torch.autocast(mentions.device.type, enabled=False):
            logits = (SHARPNESS * mentions @ entities.T).masked_fill(batch.targets, -torch.inf)
        own = torch.arange(len(logits), device=logits.device)
        return {"loss": functional.cross_entropy(logits, own, reduction="sum")}
