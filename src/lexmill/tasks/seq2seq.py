"""An encoder-decoder that writes a `label` for a `text`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import torch
import transformers

from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row
from lexmill.tasks import vocabulary
from lexmill.tasks.base import IDS, Batch, Losses, Network, TrainableTask
from lexmill.tasks.batching import is_longer, model_inputs, pad


@dataclass(frozen=True)
class Seq2Seq(TrainableTask):
    schema = pa.schema({"input_ids": IDS, "second_ids": IDS})
    architectures = "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES"

    def build(self, dtype: torch.dtype) -> Network:
        network = self.pretrained(transformers.AutoModelForSeq2SeqLM, dtype)
        if network.generation_config.decoder_start_token_id is None:
            raise UserError(
                f"{self.model.location} does not say which token its decoder starts with. Add "
                "decoder_start_token_id to its generation_config.json."
            )
        network.has_plain_head = vocabulary.has_plain_head(network)
        return network

    def refusal(self, row: Row) -> str:
        """Nothing says which part of a target belongs to which window of its source."""
        room = self.limit - self.tokenizer.num_special_tokens_to_add()
        too_long = is_longer(self, row["text"], room) or is_longer(self, row["label"], room)
        return f"longer than {self.limit} tokens" * too_long

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        sources = self.encode_prompts([row["text"] for row in rows])
        targets = self.tokenizer(text_target=[row["label"] for row in rows])["input_ids"]
        for index, (source, target) in enumerate(zip(sources, targets, strict=True)):
            yield {"row": index, "input_ids": source, "second_ids": target}

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        targets = [example["second_ids"] for example in examples]
        start = network.generation_config.decoder_start_token_id
        shifted = pad([[start, *target[:-1]] for target in targets], start)
        inputs = model_inputs(network, examples) | {"decoder_input_ids": shifted}
        return vocabulary.token_batch(inputs, targets)

    def loss(self, network: Network, batch: Batch) -> Losses:
        return vocabulary.token_loss(network, batch)
