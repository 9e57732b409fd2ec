"""Unit vectors for mentions and for entities, whose products rank the entities for a mention."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch.nn import functional

from lexmill.runtime.tables import Row
from lexmill.tasks import pieces
from lexmill.tasks.base import Array, Batch, Network
from lexmill.tasks.batching import model_inputs, pad
from lexmill.tasks.embed import Embed, Pooling


@dataclass(frozen=True)
class Encode(Embed):
    """Takes mentions (`text`, with `left` and `right` if there are any) or entities (`attributes`).

    The mean is over all tokens but those of the context, which only colours the mention's.
    """

    pooling: Pooling = "mean"
    context: int = 0
    """The most tokens on each side of a mention."""
    marked: bool = False
    """Whether a mention's tokens have type 1, and [SEP] stands between an entity's values."""

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        before, after = pieces.frame(self.model)
        room = self.limit - len(before) - len(after)
        sides: list[tuple[pieces.Ids, pieces.Ids, pieces.Ids]]
        if "attributes" in rows[0]:
            sides = [([], own, []) for own in self._entities(rows, room, after)]
        else:
            sides = pieces.in_context(self, rows, room, self.context)
        is_marked = self.marked and "attributes" not in rows[0]
        for index, (left, own, right) in enumerate(sides):
            inner = [0] * len(left) + [1] * len(own) + [0] * len(right)
            types = [0] * len(before) + inner + [0] * len(after)
            yield {
                "row": index,
                "input_ids": [*before, *left, *own, *right, *after],
                "token_type_ids": types if is_marked else None,
                "pooled": [1] * len(before) + inner + [1] * len(after),
            }

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        pooled = pad([example["pooled"] for example in examples], 0)
        return Batch(model_inputs(network, examples) | {"pooled": pooled})

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        inputs = dict(batch.inputs)
        pooled = inputs.pop("pooled").unsqueeze(-1)
        states = network(**inputs, use_cache=False).last_hidden_state.float()
        vectors = states[:, 0] if self.pooling == "first" else (states * pooled).sum(1)
        return functional.normalize(vectors)

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        return outputs[0]

    def _entities(self, rows: Sequence[Row], room: int, after: pieces.Ids) -> list[pieces.Ids]:
        separator = after if self.marked else pieces.tokenise(self, [";"])[0]
        values = pieces.value_pieces(self, [row["attributes"][: room // 2] for row in rows], room)
        joined = ([token for value in own for token in (*separator, *value)] for own in values)
        return [ids[len(separator) :][:room] for ids in joined]
