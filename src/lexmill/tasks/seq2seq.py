"""An encoder-decoder that writes a `label` for a `text`."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar

import pyarrow as pa
import torch
import transformers

from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.settings import added
from lexmill.runtime.tables import Row
from lexmill.tasks import vocabulary
from lexmill.tasks.base import IDS, Batch, Losses, Network, TrainableTask, load_tokenizer
from lexmill.tasks.batching import is_longer, model_inputs, pad


@dataclass(frozen=True)
class Seq2Seq(TrainableTask):
    language: str = added("")
    """For a model with language ids, as mBART: that of both sides, unless a row has its own."""

    schema = pa.schema({"input_ids": IDS, "second_ids": IDS})
    architectures = "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES"
    network_class: ClassVar[Any] = None
    """If it is none of transformers' own."""

    @property
    def tokenizer(self) -> Any:
        _register_own_models(self.model)
        if not self._codes:
            return load_tokenizer(self.model)
        if not (code := self._codes.get(self.language[:2].lower())):
            raise UserError(f"{self.model.location} has no id for the language {self.language!r}.")
        return load_tokenizer(self.model, src_lang=code, tgt_lang=code)

    def speaking(self, language: str | None) -> "Seq2Seq":
        return replace(self, language=language) if language and self._codes else self

    def opening(self, network: Network) -> list[int]:
        """What the decoder is given before it writes."""
        if self._codes:  # mBART ends a target with its language, and mBART-50 starts it so
            first, last = self.tokenizer(text_target="")["input_ids"]
            return [last] if first == self.tokenizer.eos_token_id else [last, first]
        own = network.generation_config
        return [t for t in (own.decoder_start_token_id, own.forced_bos_token_id) if t is not None]

    def build(self, dtype: torch.dtype) -> Network:
        _register_own_models(self.model)
        network = self.pretrained(self.network_class or transformers.AutoModelForSeq2SeqLM, dtype)
        if network.generation_config.decoder_start_token_id is None and not self._codes:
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
        for language, run in itertools.groupby(enumerate(rows), lambda r: r[1].get("language")):
            task, (places, alike) = self.speaking(language), zip(*run, strict=True)
            both = task.sources(alike), task.targets([row["label"] for row in alike])
            for index, source, target in zip(places, *both, strict=True):
                yield source | {"row": index, "second_ids": target}

    def targets(self, texts: list[str]) -> list[list[int]]:
        ids: list[list[int]] = self.tokenizer(text_target=texts)["input_ids"]
        return ids

    def inputs(self, network: Network, examples: Sequence[Row]) -> dict[str, Any]:
        """The encoder's."""
        return model_inputs(network, examples)

    def collate(self, network: Network, examples: Sequence[Row]) -> Batch:
        targets = [example["second_ids"] for example in examples]
        start = network.generation_config.decoder_start_token_id
        shifted = [[own[-1] if self._codes else start, *own[:-1]] for own in targets]
        inputs = self.inputs(network, examples) | {"decoder_input_ids": pad(shifted, shifted[0][0])}
        return vocabulary.token_batch(inputs, targets)

    def loss(self, network: Network, batch: Batch) -> Losses:
        return vocabulary.token_loss(network, batch)

    @property
    def _codes(self) -> dict[str, str]:
        return _language_codes(self.model) if self.language else {}


@lru_cache(maxsize=8)
def _language_codes(model: Model) -> dict[str, str]:
    """Such as `de_DE` for `de`."""
    tokens = load_tokenizer(model).all_special_tokens
    return {token[:2]: token for token in tokens if re.fullmatch("[a-z]{2}_[A-Z]{2}", token)}


@lru_cache(maxsize=8)
def _register_own_models(model: Model) -> None:
    if model.config().get("model_type") == "lexmill-lstm":
        from lexmill.tasks import lstm  # it loads transformers' model code, which takes seconds

        lstm.register()
