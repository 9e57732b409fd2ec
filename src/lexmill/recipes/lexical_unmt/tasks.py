"""The bilingual masked model's task, and the translator's. A row's `pair` names its language."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import torch

from lexmill.inference.decoding import Decoding
from lexmill.inference.generator import Generator, Request
from lexmill.inference.settings import Prediction
from lexmill.inference.trained import TrainedModel
from lexmill.recipes.lexical_unmt.network import LANGUAGES, Bilingual
from lexmill.recipes.lexical_unmt.settings import Objective
from lexmill.runtime.tables import Row
from lexmill.tasks import vocabulary
from lexmill.tasks.base import IDS, IGNORED, Batch, Losses, Network, Stepped
from lexmill.tasks.batching import model_inputs, pad
from lexmill.tasks.masked import MaskedLM, hide
from lexmill.tasks.seq2seq import Seq2Seq


@dataclass(frozen=True)
class BilingualMasked(MaskedLM):
    streams: bool = True

    architectures = ""

    def build(self, dtype: torch.dtype) -> Network:
        network = self.pretrained(Bilingual, dtype)
        network.has_plain_head = True
        network.norm.requires_grad_(False)  # the decoder's
        return network

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        for language, run in itertools.groupby(rows, lambda row: row["pair"]):
            tag = len(self.tokenizer) + LANGUAGES.index(language)
            texts = self.encode_prompts([row["text"] for row in run])
            for ids in [[*itertools.chain(*texts)]] if self.streams else texts:
                starts = range(0, len(ids), self.limit - 1)
                yield from ({"input_ids": [tag, *ids[at : at + self.limit - 1]]} for at in starts)

    def shown(self, example: Row) -> tuple[np.ndarray, np.ndarray]:
        tag, *ids = example["input_ids"]
        shown, asked = hide(self.tokenizer, np.array(ids), np.random.default_rng(example["seed"]))
        return np.append(tag, shown), np.append(IGNORED, asked)


@dataclass(frozen=True)
class Unsupervised(Seq2Seq):
    """Learns to restore each sentence: from a noisy copy, and from its own translation of it."""

    objective: Objective = Objective()

    schema = pa.schema({"input_ids": IDS})
    architectures = ""
    network_class = Bilingual

    def refusal(self, row: Row) -> str:
        return super().refusal(row | {"label": ""})

    def sources(self, rows: Sequence[Row]) -> list[Row]:
        texts = self.encode_prompts([row["text"] for row in rows])
        return [
            self._asking([len(self.tokenizer) + LANGUAGES.index(row["pair"]), *ids])
            for row, ids in zip(rows, texts, strict=True)
        ]

    def _asking(self, ids: list[int]) -> Row:
        other = len(self.tokenizer) + (ids[0] == len(self.tokenizer))  # the other language's tag
        return {"input_ids": ids, "opening": [other], "room": int(1.3 * len(ids)) + 5}

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        return iter(self.sources(rows))

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        """The translations are made here, so no gradient goes through them."""
        step, own = int(network.steps), [example["input_ids"] for example in examples]
        sources = {}
        if step < 3 * self.objective.fade or step < self.objective.wait:
            sources["denoising"] = [self.noisy(example) for example in examples]
        if step >= self.objective.wait:
            sources["back-translation"] = self._translated(network, own)
        inputs = model_inputs(
            network, [{"input_ids": ids} for part in sources.values() for ids in part]
        )
        inputs["decoder_input_ids"] = pad([ids[:-1] for ids in own] * len(sources), 0)
        batch = vocabulary.token_batch(inputs, [ids[1:] for ids in own] * len(sources))
        return Batch(
            inputs, batch.targets, dict.fromkeys(sources, batch.counts["loss"] // len(sources))
        )

    def loss(self, network: Network, batch: Batch) -> Losses:
        fade, found = self.objective.fade, {}
        weight = np.interp(int(network.steps), [0, fade, 3 * fade], [1, 0.1, 0])
        parts = {name: own.chunk(len(batch.counts)) for name, own in batch.inputs.items()}
        targets = batch.targets[:, : batch.targets.shape[1] // len(batch.counts)]
        for number, term in enumerate(batch.counts):
            own = Batch({name: chunks[number] for name, chunks in parts.items()}, targets)
            found[term] = vocabulary.token_loss(network, own)["loss"] * (
                weight if term == "denoising" else 1
            )
        return found

    def after_step(self, network: Network, step: Stepped) -> None:
        network.steps += 1

    def noisy(self, example: Row) -> list[int]:
        """Whole words are shuffled, dropped and blanked. The tag and the end stay."""
        (tag, *ids, end), how = example["input_ids"], self.objective
        random = np.random.default_rng(example["seed"])
        starts = np.flatnonzero(self._opens[ids[1:]]) + 1
        words = np.split(np.array(ids, int), starts)
        moves, drops, blanks = random.random((3, len(words)))
        order = np.argsort(np.arange(len(words)) + how.shuffle * moves, kind="stable")
        kept = [n for n in order if drops[n] >= how.drop] or [order[0]]
        shown = (
            np.full_like(words[n], self.tokenizer.mask_token_id)
            if blanks[n] < how.blank
            else words[n]
            for n in kept
        )
        return [tag, *np.concatenate([*shown]).tolist(), end]

    @cached_property
    def _opens(self) -> np.ndarray:
        tokens = self.tokenizer.convert_ids_to_tokens([*range(len(self.tokenizer))])
        return np.array([token.startswith("▁") or not token[0].isalnum() for token in tokens])

    def _translated(self, network: Network, texts: list[list[int]]) -> list[list[int]]:
        generate, asked = Generator(self), [self._asking(ids) for ids in texts]
        generate.network, is_training = network, network.training
        network.eval()
        found = generate(
            [Request("", example=own) for own in asked], Decoding(self.limit, repetition_penalty=1)
        )
        network.train(is_training)
        end = self.tokenizer.eos_token_id
        return [[*own["opening"], *one.tokens, end] for own, one in zip(asked, found, strict=True)]


class Translator(TrainedModel):
    """Each text goes into the other language. Its own is the one whose tokens it has."""

    def own_task(self) -> Unsupervised:
        return Unsupervised(self.model, self.max_length)

    def requests(self, row: Row, parts: Sequence[str], decoding: Prediction) -> list[Request]:
        counts = self.generator.network.counts.float()
        shares = ((counts + 0.1) / counts.sum(1, keepdim=True)).log()
        (ids,) = self.task.encode_prompts([row["text"]])
        language = LANGUAGES[int(shares[:, ids].sum(1).argmax())]
        examples = self.task.sources([{"text": part, "pair": language} for part in parts])
        return [
            Request(part, decoding.seed, example=own)
            for part, own in zip(parts, examples, strict=True)
        ]
