"""Translation with positions that are reordered from the source alone; links by attention."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from lexmill.inference.predictor import Loaded
from lexmill.inference.trained import TrainedModel
from lexmill.recipes.xlpe import links, reorderer
from lexmill.recipes.xlpe.network import XlTransformer
from lexmill.recipes.xlpe.settings import Encoding
from lexmill.runtime import shards, tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import IDS, Array, Network
from lexmill.tasks.batching import pad
from lexmill.tasks.seq2seq import Seq2Seq


@dataclass(frozen=True)
class Translate(Seq2Seq):
    reorderer: Step | None = None
    """A published model has it in its own folder."""

    schema = pa.schema([*Seq2Seq.schema, ("places", IDS)])
    architectures = ""
    network_class = XlTransformer

    def sources(self, rows: Sequence[Row]) -> list[Row]:
        how, texts = Encoding(**self.model.config()["positions"]), [row["text"] for row in rows]
        encoded, found = self.tokenizer(texts, return_offsets_mapping=True), []
        for text, ids, offsets in zip(
            texts, encoded["input_ids"], encoded["offset_mapping"], strict=True
        ):
            places = self._places(text, offsets, how) if how.reorders else None
            found.append({"input_ids": ids, "places": places, "room": 2 * len(ids) + 10})
        return found

    def _places(self, text: str, offsets: list[tuple[int, int]], how: Encoding) -> list[int]:
        """A word's subwords move together, and the end token stays last."""
        words = list(reorderer.WORD.finditer(text))
        places = reorderer.reorder(self._weights, [own[0] for own in words])
        if how.noise:
            random = np.random.default_rng(shards.stable_hash(text))
            drawn = np.flatnonzero(random.random(len(places)) < how.noise)
            places[drawn] = random.permutation(places[drawn])
        keys = np.append(places, len(places))[owners([own.end() for own in words], offsets)]
        ranks: list[int] = np.argsort(np.argsort(keys, kind="stable")).tolist()
        return ranks

    @cached_property
    def _weights(self) -> Array:
        folder = self.reorderer.path("files") if self.reorderer else self.model.location
        return reorderer.weights_in(folder)

    def inputs(self, network: Network, examples: Sequence[Row]) -> dict[str, Any]:
        places = [example["places"] for example in examples]
        return super().inputs(network, examples) | ({"places": pad(places, 0)} if places[0] else {})


class Translator(TrainedModel):
    def own_task(self) -> Translate:
        return Translate(self.model, self.max_length)


def owners(ends: Sequence[int], offsets: Sequence[tuple[int, int]]) -> Array:
    """The word of each subword, from where the words end. The last token's is one past them."""
    return np.append(np.searchsorted(ends, [end for _, end in offsets[:-1]]), len(ends))


@step(version=1, uses_model=True)
@torch.inference_mode()
def link_by_attention(here: Step, task: Translate, gold: Step) -> Facts:
    """Links each target word to what the second-last layer reads most while writing it."""
    network, found = Loaded(task, "fp32").network, []
    layer = max(network.config.decoder_layers - 2, 0)
    for chunk in tables.batched(tables.read_rows(gold), 32):
        rows = [
            {"text": " ".join(own["source"]), "label": " ".join(own["target"])} for own in chunk
        ]
        batch = task.collate(network, list(task.encode(rows))).to(network.device)
        attention = network(**batch.inputs, aligning_layer=layer).cpu().numpy()
        for row, shares in zip(chunk, attention, strict=True):
            source, target = (_members(task, row[side]) for side in ("source", "target"))
            by_word = target @ shares[: target.shape[1], : source.shape[1]] @ source.T
            found.append([(int(i), j) for j, i in enumerate(by_word.argmax(1))])
    return {"links": links.link_scores(found, tables.read_rows(gold))}


def _members(task: Translate, words: Sequence[str]) -> Array:
    """Of shape (words, subwords): which belongs to which."""
    offsets = task.tokenizer(" ".join(words), return_offsets_mapping=True)["offset_mapping"]
    ends = np.cumsum([len(word) + 1 for word in words]) - 1
    found: Array = owners(ends.tolist(), offsets) == np.arange(len(words))[:, None]
    return found
