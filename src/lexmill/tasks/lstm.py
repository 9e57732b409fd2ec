"""An LSTM encoder-decoder with attention (Luong et al. 2015), as a transformers model."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from torch import Tensor, nn


class LstmConfig(transformers.PreTrainedConfig):  # type: ignore[misc]
    model_type = "lexmill-lstm"
    vocab_size: int = 100
    hidden_size: int = 128
    num_hidden_layers: int = 1
    is_encoder_decoder: bool = True


@dataclass
class _Memory:
    """The decoder's hidden and cell states, each of shape (layers, rows, size)."""

    states: tuple[Tensor, ...]

    def reorder_cache(self, rows: Tensor) -> None:
        self.states = tuple(state[:, rows] for state in self.states)


class _Reader(nn.Module):
    def __init__(self, config: LstmConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.embed = nn.Embedding(config.vocab_size, size)
        self.lstm = nn.LSTM(size, size, config.num_hidden_layers, batch_first=True)

    def forward(self, input_ids: Tensor, start: Any = None, **_: Any) -> Any:
        """Padding comes last, so it changes no real token's state."""
        with torch.autocast(input_ids.device.type, enabled=False):  # a CPU may lack its kernel
            states, end = self.lstm(self.embed(input_ids), start)
        return SimpleNamespace(last_hidden_state=states, end=end)


class LstmForConditionalGeneration(transformers.PreTrainedModel, transformers.GenerationMixin):  # type: ignore[misc]
    config_class = LstmConfig

    def __init__(self, config: LstmConfig) -> None:
        super().__init__(config)
        size = config.hidden_size
        self.encoder, self.decoder = _Reader(config), _Reader(config)
        self.ask, self.join = nn.Linear(size, size, bias=False), nn.Linear(2 * size, size)
        self.lm_head = nn.Linear(size, config.vocab_size)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Torch's own are kept."""

    def get_output_embeddings(self) -> nn.Linear:
        return self.lm_head

    def forward(
        self,
        decoder_input_ids: Tensor,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        encoder_outputs: Any = None,
        cache: _Memory | None = None,
        **_: Any,
    ) -> Any:
        source = (encoder_outputs or self.encoder(input_ids)).last_hidden_state
        real = torch.ones_like(source[..., 0]) if attention_mask is None else attention_mask
        if cache is None:
            last = source[torch.arange(len(source)), real.sum(1).long() - 1]
            hidden = last.repeat(self.config.num_hidden_layers, 1, 1)
            cache = _Memory((hidden, torch.zeros_like(hidden)))
        read = self.decoder(decoder_input_ids, cache.states)
        states = read.last_hidden_state
        scores = (self.ask(states) @ source.mT).masked_fill(real[:, None] == 0, float("-inf"))
        joined = self.join(torch.cat([states, scores.softmax(2) @ source], 2)).tanh()
        return SimpleNamespace(logits=self.lm_head(joined), cache=_Memory(read.end))


def register() -> None:
    """Lets transformers' `Auto` classes build and load it."""
    transformers.AutoConfig.register(LstmConfig.model_type, LstmConfig, exist_ok=True)
    auto_class = transformers.AutoModelForSeq2SeqLM
    auto_class.register(LstmConfig, LstmForConditionalGeneration, exist_ok=True)
