"""How likely a language model finds texts. A row has several `texts`, and gets a score for each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import torch

from lexmill.runtime.tables import Row
from lexmill.tasks import vocabulary
from lexmill.tasks.base import IGNORED, Array, Batch, Network, PredictingTask
from lexmill.tasks.batching import model_inputs, pad, text_windows
from lexmill.tasks.causal import CausalLM
from lexmill.tasks.masked import MaskedLM
from lexmill.tasks.pieces import Ids, tokenise

Asked = tuple[int, Ids, int]
"""The number of a row's text, some tokens, and how many of those are only context."""

# These take any mask and any positions.
_BRANCHING = {"gpt2", "gpt_neox", "llama", "opt"}
_LOGIT_ROWS = 256


@dataclass(frozen=True)
class Scoring(PredictingTask):
    """Gives, for each text, the sum of its tokens' log-probabilities and their number.

    An example's `owners` list, for each text that it has tokens of, their places in its output.
    """

    results = pa.schema({"log_likelihood": pa.float64(), "tokens": pa.int32()})

    def text_windows(self, rows: Sequence[Row]) -> Iterator[tuple[int, int, Ids]]:
        """Each window's row, its text's number in that row, and its tokens."""
        places = [(at, n) for at, row in enumerate(rows) for n in range(len(row["texts"]))]
        for window in text_windows(self, [text for row in rows for text in row["texts"]]):
            yield *places[window["row"]], window["input_ids"]

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        scores = np.zeros((len(row["texts"]), 2))
        for example, output in zip(examples, outputs, strict=True):
            for number, places in example["owners"]:
                scores[number] += output[places].sum(dtype=float), len(places)
        return scores

    def result(self, row: Row, output: Array) -> Row:
        return {"log_likelihood": float(output[0, 0]), "tokens": int(output[0, 1])}


@dataclass(frozen=True)
class Likelihood(Scoring):
    """Left to right. Texts are read as a tree, so a start that they share is read once."""

    def build(self, dtype: torch.dtype) -> Network:
        network = CausalLM(self.model).build(dtype)
        network.packs = False
        return network

    @property
    def nodes(self) -> int:
        """The most in a tree. Attention is over all of them."""
        return self.limit

    @property
    def mark(self) -> Ids:
        """What parts texts for this model."""
        return [own] if (own := self.tokenizer.eos_token_id) is not None else []

    def asked(self, row: Row) -> Iterator[Asked]:
        """A long text's later windows start with half a window that is only context."""
        half = self.limit // 2
        for number, own in enumerate(tokenise(self, row["texts"])):
            ids = [*self.mark, *own, *self.mark]
            for start in range(0, max(len(ids) - self.limit + half, 1), half):
                yield number, ids[start : start + self.limit], self.limit - half if start else 1

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        for at, row in enumerate(rows):
            yield from (own | {"row": at} for own in self.trees(self.asked(row)))

    def trees(self, asked: Iterable[Asked]) -> Iterator[Row]:
        may_branch, tree = self.model.config().get("model_type") in _BRANCHING, _Tree()
        for number, ids, context in asked:
            if tree.nodes and not (may_branch and tree.size_with(ids) <= self.nodes):
                yield tree.example()
                tree = _Tree()
            tree.add(number, ids, context)
        yield from [tree.example()] if tree.nodes else ()

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        ids, parents = (pad([one[key] for one in examples], 0) for key in ("input_ids", "parents"))
        inputs = {"input_ids": ids}
        if network.config.model_type in _BRANCHING:
            seen = np.tile(np.eye(ids.shape[1], dtype=bool), (len(ids), 1, 1))
            for node, own in enumerate(parents.numpy().T):
                seen[:, node] |= seen[np.arange(len(ids)), own]
            inputs["attention_mask"] = torch.from_numpy(seen[:, None])
            inputs["position_ids"] = torch.from_numpy(seen.sum(2) - 1)
        wanted = torch.zeros_like(ids, dtype=torch.bool)
        for own, example in zip(wanted, examples, strict=True):
            own[example["asked"]] = True
        places = wanted.flatten().nonzero()[:, 0]
        before = (parents + torch.arange(len(ids))[:, None] * ids.shape[1]).flatten()[places]
        return Batch(
            inputs, torch.stack([before, ids.flatten()[places], places]), {"loss": len(places)}
        )

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        return _log_shares(network, batch, batch.targets[2])


@dataclass(frozen=True)
class PseudoLikelihood(Scoring):
    """A masked model reads a text once for each token (Salazar et al. 2020)."""

    def build(self, dtype: torch.dtype) -> Network:
        return MaskedLM(self.model).build(dtype)

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        for row, number, ids in self.text_windows(rows):
            for place in range(1, len(ids) - 1):
                yield {"row": row, "input_ids": ids, "owners": [(number, [place])]}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        inputs = model_inputs(network, examples)
        ids = inputs["input_ids"]
        targets = torch.full_like(ids, IGNORED)
        hidden = torch.arange(len(ids)), torch.tensor([e["owners"][0][1][0] for e in examples])
        targets[hidden], ids[hidden] = ids[hidden], self.tokenizer.mask_token_id
        return vocabulary.token_batch(inputs, targets.tolist())

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        return _log_shares(network, batch, batch.targets[0])


@dataclass
class _Tree:
    nodes: dict[tuple[int, int], int] = field(default_factory=dict)
    """By parent and token."""
    owners: list[tuple[int, list[int]]] = field(default_factory=list)

    def size_with(self, ids: Ids) -> int:
        node = -1
        for shared, token in enumerate(ids):
            if (node, token) not in self.nodes:
                return len(self.nodes) + len(ids) - shared
            node = self.nodes[node, token]
        return len(self.nodes)

    def add(self, number: int, ids: Ids, context: int) -> None:
        path = [-1]
        for token in ids:
            path.append(self.nodes.setdefault((path[-1], token), len(self.nodes)))
        self.owners.append((number, path[1 + max(context, 1) :]))

    def example(self) -> Row:
        """A root is its own parent."""
        parents = [node if parent < 0 else parent for (parent, _), node in self.nodes.items()]
        ids = [token for _, token in self.nodes]
        asked = sorted({place for _, places in self.owners for place in places})
        return {"input_ids": ids, "parents": parents, "owners": self.owners, "asked": asked}


def _log_shares(network: Network, batch: Batch, places: torch.Tensor) -> torch.Tensor:
    """Those of the batch's targets, at these places of an array like its tokens."""
    logits = vocabulary.token_logits(network, batch)
    found = logits.new_zeros(batch.inputs["input_ids"].shape)
    totals = torch.cat([part.logsumexp(1) for part in logits.split(_LOGIT_ROWS)])
    found.view(-1)[places] = logits.gather(1, batch.targets[1][:, None])[:, 0] - totals
    return found
