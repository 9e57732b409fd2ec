"""A plain encoder-decoder to train from scratch, whose parts a recipe can replace."""

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.initialization import normal_

from lexmill.tasks import fresh
from lexmill.tasks.attention import Attention, Heads, Layer, sinusoids, weights


class TransformerConfig(transformers.PreTrainedConfig):  # type: ignore[misc]
    model_type = "lexmill-transformer"
    vocab_size: int = 100
    width: int = 64
    inner: int = 256
    heads: int = 4
    layers: int = 1
    decoder_layers: int = 1
    dropout: float = 0.1
    is_encoder_decoder: bool = True
    tie_word_embeddings: bool = True
    pad_token_id: int = fresh.SPECIAL.index(fresh.PAD)
    eos_token_id: int = fresh.SPECIAL.index(fresh.END)
    decoder_start_token_id: int = fresh.SPECIAL.index(fresh.START)

    @property
    def sizes(self) -> tuple[int, int, int, float]:
        return self.width, self.heads, self.inner, self.dropout


@dataclass
class Memory:
    """What the decoder has read: its first tokens, and each layer's keys and values."""

    first: Tensor
    own: dict[int, Heads] = field(default_factory=dict)
    source: dict[int, Heads] = field(default_factory=dict)

    def reorder_cache(self, rows: Tensor) -> None:
        self.first = self.first[rows]
        for held in (self.own, self.source):
            held |= {n: (keys[rows], values[rows]) for n, (keys, values) in held.items()}


class Encoder(nn.Module):
    def __init__(self, config: Any, relations: int = 0) -> None:
        super().__init__()
        sizes: tuple[int, int, int, float] = config.sizes
        self.layers: Any = nn.ModuleList(Layer(*sizes, relations) for _ in range(config.layers))
        self.norm, self.dropout = nn.LayerNorm(config.width), nn.Dropout(config.dropout)

    def forward(self, vectors: Tensor, seen: Tensor, **_: Any) -> Tensor:
        steps = torch.arange(vectors.shape[1], device=vectors.device)
        states = self.dropout(vectors + sinusoids(steps, vectors.shape[2]).to(vectors))
        for layer in self.layers:
            states = layer(states, seen)
        return self.norm(states)  # type: ignore[no-any-return]


class DecoderLayer(Layer):
    def __init__(self, config: Any) -> None:
        super().__init__(*config.sizes)
        self.cross_norm, self.cross = nn.LayerNorm(config.width), Attention(*config.sizes[:2])

    def forward(  # type: ignore[override]
        self, states: Tensor, source: Tensor, seen: Tensor, memory: Memory, number: int
    ) -> tuple[Tensor, Tensor]:
        """The new states, and the queries with which they read the source."""
        normed, steps = self.norm(states), torch.arange(states.shape[1], device=states.device)
        keys, values = self.attention.offered(normed)
        if earlier := memory.own.get(number):  # then there is one new token, which sees them all
            keys, values = torch.cat([earlier[0], keys], 2), torch.cat([earlier[1], values], 2)
        memory.own[number] = keys, values
        before = None if earlier else steps <= steps[:, None]
        own = self.attention(self.attention.asked(normed), (keys, values), before)
        states = states + self.dropout(own)
        memory.source[number] = memory.source.get(number) or self.cross.offered(source)
        queries = self.cross.asked(self.cross_norm(states))
        states = states + self.dropout(self.cross(queries, memory.source[number], seen))
        return self.fed(states), queries


class Transformer(transformers.PreTrainedModel, transformers.GenerationMixin):  # type: ignore[misc]
    """Without `decoder_input_ids`, the logits are the encoder's, as a masked model's are."""

    config_class = TransformerConfig
    _tied_weights_keys = {"lm_head.weight": "words.weight"}  # noqa: RUF012

    def __init__(self, config: Any, encoder: nn.Module | None = None) -> None:
        super().__init__(config)
        self.words = nn.Embedding(config.vocab_size, config.width)
        self.reader = encoder or Encoder(config)
        self.writer = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        self.norm, self.dropout = nn.LayerNorm(config.width), nn.Dropout(config.dropout)
        self.lm_head = nn.Linear(config.width, config.vocab_size)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        """Torch's own, but for vectors of length 1."""
        if isinstance(module, nn.Embedding):
            normal_(module.weight, std=module.embedding_dim**-0.5)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.words

    def get_output_embeddings(self) -> nn.Linear:
        return self.lm_head

    def get_encoder(self, *_: Any) -> Any:
        return self.read

    def vectors(self, ids: Tensor, first: Tensor) -> Tensor:
        """`first` has each text's first token."""
        return self.words(ids) * self.config.width**0.5  # type: ignore[no-any-return]

    def read(self, input_ids: Tensor, attention_mask: Tensor | None = None, **more: Any) -> Any:
        vectors = self.vectors(input_ids, input_ids[:, :1])
        return SimpleNamespace(
            last_hidden_state=self.reader(vectors, _seen(attention_mask, vectors), **more)
        )

    def forward(
        self,
        decoder_input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        encoder_outputs: Any = None,
        cache: Memory | None = None,
        use_cache: bool = False,
        aligning_layer: int | None = None,
        **source: Any,
    ) -> Any:
        """With `aligning_layer`, that layer's attention to the source, as the mean of its heads."""
        encoded = encoder_outputs or self.read(attention_mask=attention_mask, **source)
        read = encoded.last_hidden_state
        if decoder_input_ids is None:
            return SimpleNamespace(logits=self.lm_head(read))
        memory, seen = cache or Memory(decoder_input_ids[:, :1]), _seen(attention_mask, read)
        start = memory.own[0][0].shape[2] if memory.own else 0
        steps = torch.arange(start, start + decoder_input_ids.shape[1], device=read.device)
        vectors = self.vectors(decoder_input_ids, memory.first)
        states = self.dropout(vectors + sinusoids(steps, vectors.shape[2]).to(vectors))
        for number, layer in enumerate(self.writer):
            states, queries = layer(states, read, seen, memory, number)
            if number == aligning_layer:
                return weights(queries, memory.source[number][0], seen).mean(1)
        return SimpleNamespace(logits=self.lm_head(self.norm(states)), cache=memory)


def _seen(mask: Tensor | None, states: Tensor) -> Tensor:
    return (torch.ones_like(states[..., 0]) if mask is None else mask).bool()[:, None, None]
