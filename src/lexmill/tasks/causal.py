"""Next-token prediction of a `text` given a `prompt`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import torch
import transformers

from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row
from lexmill.tasks import vocabulary
from lexmill.tasks.base import IDS, IGNORED, Batch, Losses, Network, TrainableTask
from lexmill.tasks.batching import model_inputs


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
        if 0 < (positions := self.model.positions()) < self.max_length:
            raise UserError(
                f"{self.model.location} takes {positions} tokens: lower max_length to that."
            )

    def build(self, dtype: torch.dtype) -> Network:
        network = self.pretrained(transformers.AutoModelForCausalLM, dtype)
        network.has_plain_head = vocabulary.has_plain_head(network)
        return network

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        prompts = self.encode_prompts([row["prompt"] for row in rows])
        texts = self.tokenizer(
            [" " * bool(row["prompt"]) + row["text"] for row in rows], add_special_tokens=False
        )
        end = self.tokenizer.eos_token_id  # CTRL has none
        for index, (prompt, ids) in enumerate(zip(prompts, texts["input_ids"], strict=True)):
            if (room := self.max_length - len(prompt)) < 1:
                raise UserError(
                    f"The prompt {rows[index]['prompt'][:80]!r} has {len(prompt)} tokens, and "
                    f"leaves none of max_length={self.max_length} for its text."
                )
            body = ids if end is None else [*ids, end]
            for start in range(0, len(body), room):
                window = prompt + body[start : start + room]
                yield {"row": index, "input_ids": window, "prompt_length": len(prompt)}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        inputs = model_inputs(network, examples)
        del inputs["attention_mask"]  # padding comes last, so no real token attends to it
        return vocabulary.token_batch(inputs, [_targets(example) for example in examples])

    def loss(self, network: Network, batch: Batch) -> Losses:
        return vocabulary.token_loss(network, batch)


def _targets(example: Row) -> list[int]:
    start = max(example["prompt_length"], 1)
    return [*[IGNORED] * (start - 1), *example["input_ids"][start:], IGNORED]
