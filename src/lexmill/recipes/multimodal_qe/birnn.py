"""deepQuest's BiRNN on a table of words or on BERT, with the six ways to fuse a picture."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import tokenizers
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from lexmill.recipes.multimodal_qe.settings import Shape
from lexmill.runtime import tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks import pieces, table
from lexmill.tasks.base import IDS, Array, Batch, Losses, Network, PredictingTask, TrainableTask
from lexmill.tasks.batching import model_inputs
from lexmill.tasks.composite import Headed
from lexmill.tasks.packing import layer_stacks
from lexmill.tasks.recurrent import Attention, TwoWay, picked, real_steps

_ON_WORDS = {"embed-conc": "cc", "embed-mult": "cm", "embed-mult2": "mm"}
"""What happens to the source's words and to the translation's: concatenation or multiplication."""
_AT_LAST = {"last-conc": "c", "last-mult": "m"}


@step(version=1)
def word_table(here: Step, rows: Step, most: int, size: int, seed: int) -> Facts:
    """Words that come once are left out, so that training meets the unknown word too."""
    split, words = tokenizers.pre_tokenizers.Whitespace(), list[str]()
    for side in ("text", "pair"):
        texts = (row[side].lower() for row in tables.read_rows(rows, [side]))
        counts = Counter(word for text in texts for word, _ in split.pre_tokenize_str(text))
        words += [word for word, count in counts.most_common(most) if count > 1]
    table.save_new_table(here, table.word_tokenizer(words, split, lower=True), size, seed)
    return {}


class BiRnn(Headed):
    def __init__(self, encoder: Network, shape: Shape, image_size: int) -> None:
        super().__init__()
        self.encoder, self.shape = encoder, shape
        words, states = encoder.config.hidden_size, 2 * shape.units
        self._on_words = _ON_WORDS.get(shape.fusion, "--")
        self.see = None
        if shape.fusion != "none":
            width = words if shape.fusion in _ON_WORDS else states
            self.see = nn.Sequential(nn.Linear(image_size, width), nn.ReLU(), nn.Dropout(0.5))
        self.readers = nn.ModuleList(
            TwoWay(nn.GRU, words * (1 + (how == "c")), shape.units, 1) for how in self._on_words
        )
        self.pool_words, self.pool_sentences = (Attention(states, states) for _ in range(2))
        self.score = nn.Linear(states * (1 + (shape.fusion == "last-conc")), 1)

    def forward(self, lengths: Tensor, sentences: Tensor, images: Tensor, **inputs: Any) -> Tensor:
        """The inputs are all sources, then all translations. Each unit has so many `sentences`."""
        fusion, seen = self.shape.fusion, self.see(images) if self.see else images
        beside = seen.repeat_interleave(sentences, 0)[:, None]
        encoded, sides = self.encoder(**inputs, use_cache=False)[0], []
        for read, how, words, sizes in zip(
            self.readers, self._on_words, encoded.chunk(2), lengths.chunk(2), strict=True
        ):
            states = read(_fused(how, words[:, : int(sizes.max())], beside), sizes)
            sides.append(_fused("m" * (fusion == "annot-mult"), states, beside))
        states, sizes = _joined(sides, lengths.chunk(2))
        vectors = self.pool_words(states, sizes).split(sentences.tolist())
        pooled = self.pool_sentences(pad_sequence([*vectors], batch_first=True), sentences)
        scores: Tensor = self.score(_fused(_AT_LAST.get(fusion, ""), pooled, seen))[:, 0].float()
        return scores.sigmoid() if self.shape.output == "sigmoid" else scores


def _fused(how: str, states: Tensor, seen: Tensor) -> Tensor:
    if how == "c":
        return torch.cat([states, seen.expand(*states.shape[:-1], -1)], -1)
    return states * seen if how == "m" else states


def _joined(sides: Sequence[Tensor], lengths: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Each translation's states after its source's, with the padding last."""
    real = torch.cat(
        [real_steps(n, own.shape[1]) for own, n in zip(sides, lengths, strict=True)], 1
    )
    return picked(torch.cat([*sides], 1), (~real).byte().argsort(dim=1, stable=True)), real.sum(1)


@dataclass(frozen=True)
class Estimate(TrainableTask, PredictingTask):
    """Rows have a line of `text` and of `pair` for each sentence. It learns their MQM `score`."""

    shape: Shape = Shape()
    image_size: int = 0
    top_layers: int = 4

    schema = pa.schema(
        {"sources": pa.list_(IDS), "targets": pa.list_(IDS), "size": pa.int32()}
        | {"image": pa.list_(pa.float32()), "label": pa.float64()}
    )

    def build(self, dtype: torch.dtype) -> Network:
        encoder = self.pretrained(table.encoder_class(self.model), dtype)
        for layers in layer_stacks(encoder):
            encoder.requires_grad_(False).get_input_embeddings().requires_grad_(True)
            layers[max(len(layers) - self.top_layers, 0) :].requires_grad_(True)
        network = BiRnn(encoder, self.shape, self.image_size)
        network.restore(self.model)
        return network.to(dtype)

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        before, after = pieces.frame(self.model)
        least = 0 if self.shape.output == "sigmoid" else float("-inf")
        room = self.limit - len(before) - len(after)
        lines = [
            [*zip(row["text"].split("\n"), row["pair"].split("\n"), strict=True)] for row in rows
        ]
        ids = iter(pieces.tokenise(self, [text for own in lines for pair in own for text in pair]))
        for number, (row, own) in enumerate(zip(rows, lines, strict=True)):
            sources, targets = [], []
            for source, target in ((next(ids), next(ids)) for _ in own):
                for left, right in pieces.side_by_side(
                    [[1] * len(source), [1] * len(target)], room
                ):
                    sources.append(before + source[left] + after)
                    targets.append(before + target[right] + after)
            yield {
                "row": number,
                "sources": sources,
                "targets": targets,
                "size": sum(map(len, sources + targets)),
                "image": row["image"] if self.image_size else [],
                "label": max(row.get("score") or 0, least),
            }

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        ids = [own for side in ("sources", "targets") for one in examples for own in one[side]]
        inputs = model_inputs(network, [{"input_ids": own} for own in ids])
        inputs["lengths"] = torch.tensor(list(map(len, ids)))
        inputs["sentences"] = torch.tensor([len(one["sources"]) for one in examples])
        images = torch.tensor([one["image"] for one in examples])
        inputs["images"] = images.to(network.score.weight.dtype)
        labels = torch.tensor([one["label"] for one in examples], dtype=torch.float32)
        return Batch(inputs, labels, {"loss": len(examples)})

    def predict(self, network: Network, batch: Batch) -> Tensor:
        scores: Tensor = network(**batch.inputs)
        return scores

    def loss(self, network: Network, batch: Batch) -> Losses:
        errors = functional.mse_loss(self.predict(network, batch), batch.targets, reduction="sum")
        return {"loss": errors}

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        return outputs[0]

    def result(self, row: Row, output: Array) -> Row:
        return {"score": float(output)}
