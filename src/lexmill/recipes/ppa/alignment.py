"""The alignment's network and loss: MoCo (equations 1 to 3) plus TLM."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn import functional

from lexmill.recipes.ppa.settings import Alignment
from lexmill.runtime.shards import stable_hash
from lexmill.runtime.tables import Row
from lexmill.tasks import packing, pieces, vocabulary
from lexmill.tasks.base import IDS, IGNORED, Batch, Losses, Network, Stepped, TrainableTask
from lexmill.tasks.batching import model_inputs
from lexmill.tasks.composite import Composite
from lexmill.tasks.embed import embedding
from lexmill.tasks.masked import MaskedLM, hide, require_head


class Moco(Composite):
    """The momentum encoder and the queue are buffers: no gradient reaches them, ZeRO leaves them
    whole on every worker, and checkpoints hold them.
    """

    queue: Tensor
    owners: Tensor

    def __init__(self, query: Network, how: Alignment) -> None:
        super().__init__()
        self.query, size = query, query.config.hidden_size
        self.head = nn.Sequential(
            nn.Linear(size, size, bias=False), nn.ReLU(), nn.Linear(size, how.projection, False)
        )
        self.key, self.key_head = _as_buffers(query.base_model), _as_buffers(self.head)
        if how.pooling == "first":
            self.key.packs = query.packs
            packing.skip_unread_tokens(self.key)
        self.register_buffer("queue", functional.normalize(torch.randn(how.queue, how.projection)))
        self.register_buffer("owners", torch.full((how.queue, 2), -1))  # hashes of both sentences
        self.fresh: dict[tuple[int, ...], Tensor] = {}  # this worker's keys, by examples' seeds
        names = {parameter: name for name, parameter in self.named_parameters()}
        self.twins = {  # for each weight but those of TLM's head, the buffer that follows it
            names[parameter]: f"{twin}.{name}"
            for twin, leader in (("key", query.base_model), ("key_head", self.head))
            for name, parameter in leader.named_parameters()
        }


@dataclass(frozen=True)
class Align(TrainableTask):
    """Rows have `src` and `tgt`. A pair's query and its hidden words share one pass."""

    how: Alignment = Alignment()

    schema = pa.schema({"input_ids": IDS, "second_ids": IDS, "size": pa.int32()})
    architectures = MaskedLM.architectures

    def check(self) -> None:
        super().check()
        if self.how.words != "none":
            require_head(self.model, "align.words=none")

    def build(self, dtype: torch.dtype) -> Network:
        query = MaskedLM(self.model).build(dtype)
        return Moco(query, self.how) if self.how.moco else query

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        sides = (pieces.tokenise(self, [row[side] for row in rows]) for side in ("src", "tgt"))
        passes = self.how.moco + (self.how.words != "none")
        for index, (src, tgt) in enumerate(zip(*sides, strict=True)):
            size = passes * (len(src) + len(tgt) + 4)
            yield {"row": index, "input_ids": src, "second_ids": tgt, "size": size}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        before, after = pieces.frame(self.model)
        queries, keys, hidden = [], [], []
        for example in examples:
            random = np.random.default_rng(example["seed"])
            sides = [example["input_ids"], example["second_ids"]]
            query, key = sides[::-1] if random.random() < 0.5 * self.how.swap else sides
            queries.append((before + query + after, [IGNORED]))
            keys.append({"input_ids": before + key + after})
            texts = {"tlm": [query + after + key], "mlm": [query, key], "none": []}[self.how.words]
            hidden += [hide(self.tokenizer, np.array(before + t + after), random) for t in texts]
        shown, targets = zip(*queries * self.how.moco, *hidden, strict=True)
        inputs = model_inputs(network, [{"input_ids": ids} for ids in shown])
        width = inputs["input_ids"].shape[1]
        words = vocabulary.token_batch(inputs, [*targets, [IGNORED] * width])
        parts = {"words": words, "keys": Batch(model_inputs(network, keys))}
        seeds = torch.tensor([example["seed"] for example in examples])
        counts = {"moco": len(examples), "words": words.counts["loss"]}
        return Batch(parts | {"seeds": seeds}, _owners(examples), counts)

    def loss(self, network: Network, batch: Batch) -> Losses:
        words, losses = batch.inputs["words"], {}
        if not self.how.moco:
            return {"words": vocabulary.token_loss(network, words)["loss"]}
        if self.how.words == "none":
            states = network.query.base_model(**words.inputs, use_cache=False)[0]
        else:
            losses["words"], states = vocabulary.loss_and_states(network.query, words)
        count = len(batch.targets)
        queries = self._project(
            network.head, states[:count], words.inputs["attention_mask"][:count]
        )
        with torch.no_grad():
            inputs = batch.inputs["keys"].inputs
            states = network.key.eval()(**inputs, use_cache=False)[0]
            keys = self._project(network.key_head, states, inputs["attention_mask"])
        if network.training:
            network.fresh |= zip(map(tuple, batch.inputs["seeds"].tolist()), keys, strict=True)
        with torch.autocast(keys.device.type, enabled=False):
            is_own = (batch.targets[:, None, :, None] == network.owners[:, None]).flatten(2).any(2)
            rivals = (queries @ network.queue.T).masked_fill(is_own, float("-inf"))
            logits = torch.cat([(queries * keys).sum(1, keepdim=True), rivals], 1)
        return losses | {"moco": -(logits / self.how.temperature).log_softmax(1)[:, 0].sum()}

    @torch.no_grad()
    def after_step(self, network: Network, step: Stepped) -> None:
        """Queues the whole batch's keys in its order, so any number of workers has one queue."""
        if not self.how.moco:
            return
        for name, weight in step.weights():
            if name in network.twins:
                twin = network.get_buffer(network.twins[name])
                twin.lerp_(weight.to(twin), 1 - self.how.momentum)
        absent = torch.zeros_like(network.queue[0])
        own = torch.stack([network.fresh.get(tuple(e["seed"]), absent) for e in step.examples])
        keys = functional.normalize(step.total(own))  # a worker with less to do repeats an example
        network.fresh.clear()
        for kept, new in ((network.queue, keys), (network.owners, _owners(step.examples))):
            kept.copy_(torch.cat([kept, new.to(kept)])[-len(kept) :])

    def _project(self, head: nn.Module, states: Tensor, mask: Tensor) -> Tensor:
        pooled = embedding(self.model, self.max_length, self.how.pooling).pool(states, mask)
        return functional.normalize(head(functional.normalize(pooled)).float())


def _as_buffers(module: nn.Module) -> nn.Module:
    """A copy that has no parameters."""
    module = copy.deepcopy(module)
    for part in module.modules():
        for name, parameter in list(part.named_parameters(recurse=False)):
            delattr(part, name)
            part.register_buffer(name, parameter.detach())
    return module


def _owners(examples: Sequence[Row]) -> Tensor:
    sides = ("input_ids", "second_ids")
    return torch.tensor([[stable_hash(str(e[side])) for side in sides] for e in examples])
