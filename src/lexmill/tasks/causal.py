"""Next-token prediction of a `text` given a `prompt`, on packed sequences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import torch
import transformers
from torch.nn import functional

from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row
from lexmill.tasks.base import IDS, Batch, Network, TrainableTask, pad

IGNORED = -100
# Attention costs the square of a row's width, so short examples share narrow rows.
ROW_TOKENS = 128


@dataclass(frozen=True)
class CausalLM(TrainableTask):
    """The prompt opens every window of a long text, and is not itself predicted."""

    schema = pa.schema({"input_ids": IDS, "prompt_length": pa.int32()})

    def check(self) -> None:
        from transformers.models.auto import modeling_auto as auto

        super().check()
        config = self.model.config()
        kind = config.get("model_type")
        is_encoder = kind in auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not config.get("is_decoder")
        if is_encoder or kind not in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            raise UserError(f"{self.model.location} is a {kind}, and no causal language model.")
        positions = config.get("max_position_embeddings") or config.get("n_positions")
        if positions and self.max_length > positions:
            raise UserError(
                f"{self.model.location} takes {positions} tokens: lower max_length to that."
            )

    def build(self, dtype: torch.dtype) -> Network:
        network = self.pretrained(transformers.AutoModelForCausalLM, dtype)
        network.keeps_examples_apart = _keeps_examples_apart(network)
        return network

    def encode_prompts(self, prompts: Sequence[str]) -> list[list[int]]:
        ids: list[list[int]] = self.tokenizer(list(prompts))["input_ids"]
        return ids

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        prompts = self.encode_prompts([row["prompt"] for row in rows])
        texts = self.tokenizer(
            [" " * bool(row["prompt"]) + row["text"] for row in rows], add_special_tokens=False
        )
        end = self.tokenizer.eos_token_id  # CTRL has none
        for index, (prompt, ids) in enumerate(zip(prompts, texts["input_ids"], strict=True)):
            if (room := self.max_length - len(prompt)) < 1:
                raise UserError(f"{rows[index]['prompt']!r} fills all {self.max_length} tokens.")
            body = ids if end is None else [*ids, end]
            for start in range(0, len(body), room):
                window = prompt + body[start : start + room]
                yield {"row": index, "input_ids": window, "prompt_length": len(prompt)}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        rows = _pack(examples) if network.keeps_examples_apart else [[e] for e in examples]
        ids = [[token for e in row for token in e["input_ids"]] for row in rows]
        positions = [[n for e in row for n in range(len(e["input_ids"]))] for row in rows]
        targets = pad([[token for e in row for token in _targets(e)] for row in rows], IGNORED)
        # Padding comes last, so no real token attends to it and it needs no mask.
        inputs = {"input_ids": pad(ids, 0)}
        if network.keeps_examples_apart:
            inputs["position_ids"] = pad(positions, 0)
        return Batch(inputs, targets, {"loss": int((targets != IGNORED).sum())})

    def loss(self, network: Network, batch: Batch) -> dict[str, torch.Tensor]:
        wanted = batch.targets != IGNORED
        # The output layer can be half of a small model's work: spare it prompts and padding.
        head = network.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, states: (states[0][wanted][None],)):
            logits = network(**batch.inputs, use_cache=False).logits[0]
        targets = batch.targets[wanted]
        return {"loss": functional.cross_entropy(logits.float(), targets, reduction="sum")}


def _targets(example: Row) -> list[int]:
    start = max(example["prompt_length"], 1)
    return [*[IGNORED] * (start - 1), *example["input_ids"][start:], IGNORED]


def _pack(examples: Sequence[Row]) -> list[list[Row]]:
    """Fills as few rows as it can, evenly: longest example first, into the emptiest row."""
    ordered = sorted(examples, key=lambda example: -len(example["input_ids"]))
    sizes = [len(example["input_ids"]) for example in ordered]
    rows: list[list[Row]] = [[] for _ in range(-(-sum(sizes) // max(sizes[0], ROW_TOKENS)))]
    filled = [0] * len(rows)
    for example, size in zip(ordered, sizes, strict=True):
        emptiest = filled.index(min(filled))
        rows[emptiest].append(example)
        filled[emptiest] += size
    return rows


@torch.no_grad()
def _keeps_examples_apart(network: Network) -> bool:
    """Whether positions that start again hide what came before. Some architectures ignore them."""
    ids = torch.tensor([[1, 2, 3, 4], [5, 6, 3, 4]], device=network.device)
    positions = torch.tensor([[0, 1, 0, 1]] * 2, device=network.device)
    try:
        logits = network(input_ids=ids, position_ids=positions, use_cache=False).logits
    except (TypeError, ValueError):
        return False
    return bool(torch.allclose(logits[0, 2:], logits[1, 2:], rtol=0, atol=1e-5))
