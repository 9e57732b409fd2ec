"""Relation-aware layers between a pretrained encoder and its decoder."""

from enum import IntEnum
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from lexmill.recipes.cast.settings import Graph
from lexmill.tasks.attention import Layer
from lexmill.tasks.base import Network
from lexmill.tasks.composite import Writing


class Part(IntEnum):
    """What a token belongs to, which is also the label of its edge to itself."""

    OTHER, TARGET, HEADER, VALUE = range(4)


SIBLING, BELONGING, LABELS = range(len(Part), len(Part) + 3)


def relations(parts: Tensor, graph: Graph) -> Tensor:
    """From (rows, tokens), each edge's label as (rows, tokens, tokens). 0 is no edge."""
    edges = torch.zeros(len(Part), len(Part), dtype=torch.long, device=parts.device)
    for part, label in ((Part.HEADER, SIBLING), (Part.VALUE, BELONGING)) if graph.structure else ():
        edges[part, Part.TARGET] = edges[Part.TARGET, part] = label
    return edges[parts[:, :, None], parts[:, None]] + torch.diag_embed(parts * graph.types)


class Cast(Writing):
    """Without `types` and `structure`, the layers are plain ones."""

    def __init__(self, translator: Network, graph: Graph) -> None:
        super().__init__()
        self.translator, self.graph, config = translator, graph, translator.config
        size, labels = config.hidden_size, LABELS * (graph.types or graph.structure)
        self.layers = nn.ModuleList(
            Layer(size, config.num_attention_heads, 2 * size, 0.1, labels)
            for _ in range(graph.layers)
        )
        for name, weight in self.layers.named_parameters():
            if ".out." in name or ".feed.3." in name:
                nn.init.zeros_(weight)

    def get_encoder(self) -> Any:
        return self.read

    def read(self, input_ids: Tensor, attention_mask: Tensor, parts: Tensor) -> Any:
        encoder = self.translator.get_encoder()
        states = encoder(input_ids=input_ids, attention_mask=attention_mask)[0]
        seen, labels = attention_mask.bool()[:, None, None], relations(parts, self.graph)
        for layer in self.layers:
            states = states + self.graph.gain * (layer(states, seen, labels) - states)
        return BaseModelOutput(states)

    def forward(
        self, attention_mask: Tensor, input_ids: Any = None, parts: Any = None, **more: Any
    ) -> Any:
        if input_ids is not None:
            more["encoder_outputs"] = self.read(input_ids, attention_mask, parts)
        return self.translator(attention_mask=attention_mask, **more)
