"""Runs the encoder once, and stores each word's state in every layer, from the embeddings up."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import transformers
from torch.nn import functional

from lexmill.inference.predictor import Predictor
from lexmill.recipes.probing import edges
from lexmill.runtime import shards, storage, tables
from lexmill.runtime.settings import Precision
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array, Batch, Network
from lexmill.tasks.batching import window_examples
from lexmill.tasks.fresh import seed_torch
from lexmill.tasks.recurrent import picked
from lexmill.tasks.tag import Tag

_SCHEMA = pa.schema(
    [*edges.SCHEMA, ("file", pa.string()), ("start", pa.int64()), ("shape", pa.list_(pa.int32()))]
)
_LARGEST = torch.finfo(torch.float16).max


@dataclass(frozen=True)
class Layers(Tag):
    """Of shape (words, layers, size). A pair of texts has one word: its first token."""

    normalise: bool = False
    is_random: bool = False

    def build(self, dtype: torch.dtype, attention: int = 0) -> Network:
        network = self.pretrained(transformers.AutoModel, dtype)
        if self.is_random:
            seed_torch(0)
            network.load_state_dict(type(network)(network.config).state_dict())
        return network

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        if rows[0].get("pair") is None:
            return super().encode(rows)
        texts = ([row[key] for row in rows] for key in ("text", "pair"))
        encoded = self.tokenizer(*texts, truncation=True, max_length=self.limit)
        encoded["overflow_to_sample_mapping"] = range(len(rows))
        return (own | {"starts": [0], "targets": [0]} for own in window_examples(encoded))

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        inputs = dict(batch.inputs)
        places, packing = inputs.pop("places"), inputs.get("packing")
        encoder = network.get_encoder() if network.config.is_encoder_decoder else network
        layers = encoder(**inputs, output_hidden_states=True, use_cache=False).hidden_states
        padded = (
            packing.unpack(own) if packing and own.shape[:2] != packing.shape else own
            for own in layers
        )
        states = torch.stack([picked(own, places) for own in padded], 2).float()
        if self.normalise:
            states = functional.layer_norm(states, states.shape[-1:])
        return states.clamp(-_LARGEST, _LARGEST).half()

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        return super().merge({"words": row["words"] or [""]}, examples, outputs)


@step(version=1)
def store_states(here: Step, task: Layers, precision: Precision, rows: Step) -> Facts:
    """Beside each shard lies a file of its states, which training maps and does not load."""
    store = partial(_stored, here, Predictor(task, precision))
    is_large = tables.count_rows(rows) > shards.RAY_MODEL_ROWS
    sources = [*enumerate(tables.shard_uris(rows))]
    return shards.map_shards(here, _SCHEMA, sources, store, large=is_large, uses_model=True)


@step(version=1, uses_model=True)
def compare_words(here: Step, task: Layers, rows: Step, sentence: str) -> Facts:
    """The cosines between a sentence's words, in the first, the middle and the last layer."""
    sentences = (row["words"] for row in tables.read_rows(rows, ["words"]))
    words = (
        sentence.split()[:40]
        or min(sentences, key=lambda own: abs(len(set(own)) - 11) + abs(len(own) - 11))[:40]
    )
    states = functional.normalize(
        torch.tensor(Predictor(task)([{"words": words}])[0]).float(), dim=2
    )
    layers = dict.fromkeys([0, states.shape[1] // 2, states.shape[1] - 1])
    return {
        "words": words,
        "layers": {f"layer {n}": (states[:, n] @ states[:, n].T).tolist() for n in layers},
    }


def states_of(stores: Sequence[Step], row: Row) -> Array:
    digest, _, name = row["file"].partition("/")
    uri = next(own for own in stores if own.digest == digest).path(name)
    found: Array = _mapped(uri)[row["start"] : row["start"] + np.prod(row["shape"])]
    return found.reshape(row["shape"])


def _stored(here: Step, encode: Predictor, source: tuple[int, str]) -> Iterator[Row]:
    name, start = f"_states-{source[0]:06d}.f16", 0
    with storage.write_atomically(here.path(name)) as stream:
        for chunk in tables.batched(tables.shard_rows(source[1]), 256):
            for row, states in zip(chunk, encode(chunk), strict=True):
                stream.write(states.tobytes())
                yield row | {"file": f"{here.digest}/{name}", "start": start, "shape": states.shape}
                start += states.size


@lru_cache(maxsize=512)
def _mapped(uri: str) -> Any:
    if storage.is_local(uri):
        return np.memmap(uri, np.float16, "r")
    filesystem, path = storage.locate(uri)
    with filesystem.open(path, "rb") as stream, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy, 4 << 20)
        copy.flush()
        return np.memmap(copy, np.float16, "r")  # it outlives the file's name
