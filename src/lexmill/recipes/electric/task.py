"""Noise-contrastive pretraining, its rivals, and the scores that they give in one pass."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
import transformers
from torch import Tensor
from torch.nn import functional

from lexmill.recipes.electric.network import Electric
from lexmill.recipes.electric.settings import Objective
from lexmill.runtime.tables import Row
from lexmill.tasks.base import IDS, Batch, Losses, Network, Task, TrainableTask
from lexmill.tasks.batching import model_inputs, pad, text_windows
from lexmill.tasks.likelihood import Scoring
from lexmill.tasks.recurrent import real_steps


@dataclass(frozen=True)
class _Contrastive(Task):
    objective: Objective = "electric"
    noise: float = 0.15

    def build(self, dtype: torch.dtype) -> Network:
        network = Electric(self.pretrained(transformers.AutoModel, dtype), self.objective)
        network.restore(self.model)
        return network.to(dtype)


@dataclass(frozen=True)
class Pretraining(_Contrastive, TrainableTask):
    """The encoder reads *copies* of each text, with some tokens replaced and some judged.

    The efficient loss has one copy, with k replaced and all n judged (Algorithm 2). The naive one
    judges all of a clean copy, and the one replaced token of k more (Algorithm 1).
    """

    weight: float = 50.0

    schema = pa.schema({"input_ids": IDS, "size": pa.int32()})
    architectures = "MODEL_FOR_MASKED_LM_MAPPING_NAMES"

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        for example in text_windows(self, [row["text"] for row in rows]):
            if (size := len(example["input_ids"])) > 3:  # one token of noise and one of data
                copies = 1 + self._k(size - 2) * (self.objective == "naive")
                yield example | {"size": size * copies}

    def _k(self, n: int) -> int:
        return max(round(self.noise * n), 1)

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        ids = pad([example["input_ids"] for example in examples], 0)
        lengths = torch.tensor([len(example["input_ids"]) for example in examples])
        draws, inner = np.zeros(ids.shape, np.float32), _inner(lengths)
        sources: list[int] = []
        replaced, judged, odds = [], [], []
        for number, example in enumerate(examples):
            random, n = np.random.default_rng(example["seed"]), len(example["input_ids"]) - 2
            places = 1 + random.permutation(n)[: (k := self._k(n))]
            draws[number, places] = random.random(k)
            each = np.arange(ids.shape[1]) == places[:, None]
            if self.objective == "naive":
                replaced += [np.zeros_like(each[0]), *each]
                judged += [inner[number].numpy(), *each]
            else:
                replaced.append(each.any(0))
                judged.append(inner[number].numpy())
            sources += [number] * (len(replaced) - len(sources))
            odds.append(k / n if self.objective == "naive" else k / (n - k))
        own = {"ids": ids, "lengths": lengths, "sources": torch.tensor(sources)}
        own |= {"draws": torch.from_numpy(draws), "odds": torch.tensor(odds)}
        own |= {
            "replaced": torch.tensor(np.array(replaced)),
            "judged": torch.tensor(np.array(judged)),
        }
        counts = {"noise": int((own["replaced"] if self.objective == "electra" else inner).sum())}
        counts |= {} if self.objective == "two-tower" else {"loss": int(own["judged"].sum())}
        copies = model_inputs(network, [{"input_ids": examples[n]["input_ids"]} for n in sources])
        return Batch(copies | own, counts=counts)

    def loss(self, network: Network, batch: Batch) -> Losses:
        inputs = dict(batch.inputs)
        names = ("ids", "lengths", "sources", "draws", "odds", "replaced", "judged")
        ids, lengths, sources, draws, odds, replaced, judged = map(inputs.pop, names)
        drawn = torch.zeros_like(ids).index_add_(0, sources, replaced.long()).bool()
        asked, shown = _inner(lengths), ids
        if self.objective == "electra":
            asked, shown = drawn, ids.masked_fill(drawn, self.tokenizer.mask_token_id)
        log_q = network.log_q(shown, lengths, asked)
        of_data = log_q.gather(1, ids[asked][:, None])[:, 0]
        if self.objective == "two-tower":
            return {"noise": -of_data.sum()}
        samples, of_samples = _sample(log_q.detach()[drawn[asked]], draws[drawn])
        noised = torch.where(replaced, ids.masked_scatter(drawn, samples)[sources], ids[sources])
        logits = network.energies(inputs | {"input_ids": noised})
        if self.objective in ("electric", "naive"):  # a sample that equals the original is noise
            data, noise = _spread(of_data.detach(), asked), _spread(of_samples, drawn)
            logits = logits + torch.where(replaced, noise[sources], data[sources])
            logits, is_noise = logits + odds.log()[sources, None], replaced
        else:
            is_noise = noised != ids[sources]
        loss = functional.binary_cross_entropy_with_logits(
            logits[judged], is_noise[judged].float(), reduction="sum"
        )
        return {"noise": -of_data.sum(), "loss": self.weight * loss}


@dataclass(frozen=True)
class OnePass(_Contrastive, Scoring):
    """The pseudo-log-likelihood, for any objective with two towers."""

    pass_factor = 2

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        for row, number, ids in self.text_windows(rows):
            yield {"row": row, "input_ids": ids, "owners": [(number, range(1, len(ids) - 1))]}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        return Batch(model_inputs(network, examples))

    def predict(self, network: Network, batch: Batch) -> Tensor:
        if self.objective in ("electric", "naive"):
            return -network.energies(batch.inputs)  # type: ignore[no-any-return]
        ids, lengths = batch.inputs["input_ids"], batch.inputs["attention_mask"].sum(1)
        log_q = network.log_q(ids, lengths, inner := _inner(lengths))
        log_q = _spread(log_q.gather(1, ids[inner][:, None])[:, 0], inner)
        if self.objective == "two-tower":
            return log_q
        # The odds of "original" are p (a + q) / ((1 - p) q), with a = (1 - noise) / noise.
        a = log_q.new_tensor(math.log(1 / self.noise - 1))
        return functional.logsigmoid(log_q - log_q.logaddexp(a) - network.energies(batch.inputs))


def _inner(lengths: Tensor) -> Tensor:
    """Each row's tokens but its first and its last."""
    inner = real_steps(lengths - 1, int(lengths.max()))
    inner[:, 0] = False
    return inner


def _spread(values: Tensor, places: Tensor) -> Tensor:
    return values.new_zeros(places.shape).masked_scatter(places, values)


def _sample(log_q: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
    """A token for each draw from [0, 1), and its log-probability. So batching changes no sample."""
    sums = log_q.exp().cumsum(1)
    samples = torch.searchsorted(sums, draws[:, None] * sums[:, -1:], right=True)
    samples = samples.clamp(max=log_q.shape[1] - 1)
    return samples[:, 0], log_q.gather(1, samples)[:, 0]
