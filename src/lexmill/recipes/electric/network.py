"""The encoder with its energies, and the small model that draws the noise."""

from typing import Any

import torch
from torch import Tensor, nn

from lexmill.recipes.electric.settings import Objective
from lexmill.tasks.base import Network
from lexmill.tasks.composite import Headed
from lexmill.tasks.recurrent import backwards, real_steps

# Of the encoder's width. Each objective then takes about the same arithmetic.
_SHARES = {"electra": 1 / 3, "two-tower": 2 / 3}


class Tower(nn.Module):
    def __init__(self, config: Any, size: int, share: float) -> None:
        """`size` is that of a token's vector."""
        super().__init__()
        heads = max(round(share * config.num_attention_heads), 1)
        self.width = width = heads * max(round(share * config.hidden_size / heads), 1)
        self.widen, self.norm = nn.Linear(size, width), nn.LayerNorm(width)
        self.positions = nn.Embedding(config.max_position_embeddings, width)
        nn.init.normal_(self.positions.weight, std=0.02)
        options: Any = {"batch_first": True, "norm_first": True, "activation": "gelu"}
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 4 * width, 0.0, **options)
            for _ in range(config.num_hidden_layers)
        )

    def forward(self, vectors: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Without `lengths`, each token sees only those before it, and so no padding."""
        width = vectors.shape[1]
        steps = torch.arange(width, device=vectors.device)
        masks: Any = {"src_mask": steps > steps[:, None], "is_causal": True}
        if lengths is not None:
            masks = {"src_key_padding_mask": ~real_steps(lengths, width)}
        states = self.widen(vectors) + self.positions(steps)
        states = nn.functional.layer_norm(states, (self.width,))
        for layer in self.layers:
            states = layer(states, **masks)
        return self.norm(states)  # type: ignore[no-any-return]


class Noise(nn.Module):
    """q(token | the others): two towers, or ELECTRA's masked model."""

    def __init__(self, encoder: Network, objective: Objective) -> None:
        super().__init__()
        words, size = encoder.get_input_embeddings().weight.shape
        share = _SHARES.get(objective, 1 / 4)
        self.ahead = Tower(encoder.config, size, share)
        self.back = None if objective == "electra" else Tower(encoder.config, size, share)
        self.narrow = nn.Sequential(
            nn.Linear(self.ahead.width * (2 if self.back else 1), size), nn.LayerNorm(size)
        )
        self.bias = nn.Parameter(torch.zeros(words))

    def forward(self, table: nn.Embedding, ids: Tensor, lengths: Tensor, asked: Tensor) -> Tensor:
        """Log-probabilities of shape (asked, vocabulary). A row's two ends are never asked."""
        vectors = table(ids)
        if self.back:
            behind = backwards(self.back(backwards(vectors, lengths)), lengths)
            states = torch.cat([self.ahead(vectors).roll(1, 1), behind.roll(-1, 1)], 2)
        else:
            states = self.ahead(vectors, lengths)
        logits = nn.functional.linear(self.narrow(states[asked]), table.weight, self.bias)
        return logits.log_softmax(1, dtype=torch.float32)


class Electric(Headed):
    head_file = "pretraining.safetensors"  # fine-tuning takes the encoder alone

    def __init__(self, encoder: Network, objective: Objective) -> None:
        super().__init__()
        self.encoder, self.noise = encoder, Noise(encoder, objective)
        self.energy = nn.Linear(encoder.config.hidden_size, 1)
        if objective in ("electric", "naive"):  # all tokens start out about equally likely
            nn.init.constant_(self.energy.bias, float(torch.tensor(len(self.noise.bias)).log()))

    def log_q(self, ids: Tensor, lengths: Tensor, asked: Tensor) -> Tensor:
        found: Tensor = self.noise(self.encoder.get_input_embeddings(), ids, lengths, asked)
        return found

    def energies(self, inputs: dict[str, Any]) -> Tensor:
        states = self.encoder(**inputs, use_cache=False)[0]
        with torch.autocast(states.device.type, enabled=False):  # 16 bits would round them
            found: Tensor = self.energy(states.to(self.energy.weight.dtype))[..., 0].float()
        return found
