"""A network over whole words: an encoder's states beside word vectors, a BiLSTM, and a CRF."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from lexmill.formats.vectors import read_vectors
from lexmill.runtime import storage, tables
from lexmill.runtime.models import Model
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, read_versioned, step, write_versioned
from lexmill.tasks.base import Network
from lexmill.tasks.batching import pad
from lexmill.tasks.composite import Headed
from lexmill.tasks.crf import Crf
from lexmill.tasks.head import Head
from lexmill.tasks.recurrent import Attention, TwoWay, picked
from lexmill.tasks.table import TableModel

WORDS = "words.json"
COMMON_WORDS = 50_000
"""So many of a file's first vectors are kept, and those of the training words. Pieces all are."""
_START, _PIECE_CHARS = "▁", 24


@step(version=1)
def gather_vectors(here: Step, files: Sequence[InputFile], rows: Sequence[Step]) -> Facts:
    """A table for each file of word2vec, GloVe or byte-pair vectors."""
    words = {w for own in rows for row in tables.read_rows(own, ["words"]) for w in row["words"]}
    wanted = {spelling for word in words for spelling in (word, word.lower())}
    lists, weights = [], {}
    for number, file in enumerate(files):
        kept: dict[str, Any] = {}
        has_pieces = False
        for word, vector in read_vectors([file]):
            has_pieces |= word.startswith(_START)
            if len(kept) < COMMON_WORDS or word in wanted or has_pieces:
                kept.setdefault(word, vector)
        weights[f"tables.{number}.weight"] = torch.from_numpy(np.stack([*kept.values()]))
        lists.append({"words": list(kept), "size": len(vector)})
    write_versioned(here.path(f"model/{WORDS}"), {"tables": lists})
    with storage.write_atomically(here.path(f"model/{Headed.head_file}")) as stream:
        stream.write(safetensors.torch.save(weights))
    return {}


class WordNetwork(Headed):
    """Gives logits for each word, or with `attention` for each row."""

    def __init__(
        self, encoder: Network, head: Head, labels: Sequence[str], source: Model, attention: int = 0
    ) -> None:
        """`source` has the word vectors, if there are any."""
        super().__init__()
        self.encoder, place = encoder, f"{source.location}/{WORDS}"
        has_vectors = not source.on_hub and storage.exists(place)
        self._lists = read_versioned(place)["tables"] if has_vectors else []
        self._rows = [{word: n for n, word in enumerate(own["words"])} for own in self._lists]
        self.tables = nn.ModuleList(
            nn.EmbeddingBag(len(own["words"]), own["size"]) for own in self._lists
        )
        size = encoder.config.hidden_size + sum(own["size"] for own in self._lists)
        self.dropout = nn.Dropout(getattr(encoder.config, "hidden_dropout_prob", 0.1))
        self.lstm = TwoWay(nn.LSTM, size, head.lstm, head.layers) if head.lstm else None
        size = 2 * head.lstm or size
        self.pool = Attention(size, attention) if attention else None
        self.classifier = nn.Linear(size, len(labels))
        self.crf = Crf(labels) if head.crf else None

    def save_pretrained(self, folder: Path, **options: Any) -> None:
        super().save_pretrained(folder, **options)
        if self._lists:
            write_versioned(str(folder / WORDS), {"tables": self._lists})

    def bags(self, words: Sequence[Sequence[str]], width: int) -> dict[str, Tensor]:
        """For each table, the rows that make up each word, and where each word's start."""
        padded = [word for own in words for word in [*own, *[""] * (width - len(own))]]
        inputs = {}
        for number, rows in enumerate(self._rows):
            bags = [list(_rows_of(word, rows)) for word in padded]
            inputs[f"rows{number}"] = pad([[row for bag in bags for row in bag]], 0)[0]
            inputs[f"offsets{number}"] = torch.tensor([0, *map(len, bags[:-1])]).cumsum(0)
        return inputs

    def forward(self, places: Tensor, lengths: Tensor, **inputs: Any) -> Tensor:
        """`places` are those of the words' first subwords."""
        vectors = [
            table(inputs.pop(f"rows{n}"), inputs.pop(f"offsets{n}")).unflatten(0, places.shape)
            for n, table in enumerate(self.tables)
        ]
        states = self.encoder(**inputs, use_cache=False)[0]
        if isinstance(self.encoder, TableModel):  # no layer has passed a word's other subwords on
            states = _word_means(states, places, inputs["attention_mask"])
        states = self.dropout(torch.cat([picked(states, places), *vectors], 2))
        if self.lstm:
            states = self.dropout(self.lstm(states, lengths))
        logits: Tensor = self.classifier(self.pool(states, lengths) if self.pool else states)
        return logits


def _rows_of(word: str, rows: Mapping[str, int]) -> Iterator[int]:
    """Its own row, or in a byte-pair table those of its longest pieces. Those spell digits as 0."""
    if _START not in rows:
        yield from [rows[own] for own in (word, word.lower()) if own in rows][:1]
        return
    rest = _START + re.sub(r"\d", "0", word.lower()[: 4 * _PIECE_CHARS]) if word else ""
    while rest:
        size = next((n for n in range(_PIECE_CHARS, 0, -1) if rest[:n] in rows), 0)
        yield from [rows[rest[:size]]] if size else ()
        rest = rest[size or 1 :]


def _word_means(states: Tensor, places: Tensor, mask: Tensor) -> Tensor:
    """Gives each subword the mean of those up to the next word."""
    firsts = torch.zeros_like(mask).scatter(1, places, 1)
    firsts[:, 0] = 0  # padded places point here
    owners = firsts.cumsum(1)
    same = ((owners[:, :, None] == owners[:, None]) * mask[:, None]).to(states)
    return same @ states / same.sum(2, keepdim=True).clamp(min=1)
