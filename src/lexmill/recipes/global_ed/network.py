"""BERT over word tokens and entity tokens, with a head that scores entities."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from lexmill.recipes.global_ed.settings import Shape
from lexmill.recipes.global_ed.windows import Span
from lexmill.tasks.base import Network, Task
from lexmill.tasks.batching import pad
from lexmill.tasks.composite import Headed

SPECIAL = ("[PAD]", "[UNK]", "[MASK]")
UNKNOWN, MASK = 1, 2
_CONFIG_KEY = "lexmill_entities"


class EntityTable(nn.Module):
    """The paper's B and b_o. An entity outside the vocabulary takes the row of [UNK]."""

    def __init__(self, rows: int, size: int, described_size: int) -> None:
        super().__init__()
        spread = 0.0 if described_size else 0.02
        self.table = nn.Parameter(spread * torch.randn(rows, size))
        self.bias = nn.Parameter(torch.zeros(rows))
        self.projection = nn.Parameter(torch.eye(described_size, size)) if described_size else None

    def forward(self, rows: Tensor, described: Tensor) -> tuple[Tensor, Tensor]:
        vectors = functional.embedding(rows, self.table)
        if self.projection is not None:
            vectors = vectors + described.to(vectors.dtype) @ self.projection
        return vectors, self.bias[rows]


class EntityBert(Headed):
    head_file = "entities.safetensors"

    def __init__(self, bert: Network) -> None:
        super().__init__()
        own, size = getattr(bert.config, _CONFIG_KEY), bert.config.hidden_size
        self.bert, self.shape = bert, Shape(**own["shape"])
        self.entities = EntityTable(own["rows"], size, own["described_size"])
        self.positions = nn.Embedding(bert.config.max_position_embeddings, size)
        self.kind = nn.Embedding(1, size)
        self.norm = nn.LayerNorm(size, bert.config.layer_norm_eps)
        self.head = nn.Sequential(
            nn.Linear(size, size), nn.GELU(), nn.LayerNorm(size, bert.config.layer_norm_eps)
        )

    @classmethod
    def load(
        cls, task: Task, dtype: torch.dtype, shape: Shape, rows: int, described: int
    ) -> "EntityBert":
        """The last three count only if the task's model is a plain BERT."""
        bert = task.pretrained(transformers.AutoModel, dtype)
        if hasattr(bert.config, _CONFIG_KEY):
            network = cls(bert)
            network.load_state_dict(cls.stored(task.model), strict=False)
        else:
            own = {"shape": asdict(shape), "rows": rows, "described_size": described}
            setattr(bert.config, _CONFIG_KEY, own)
            network = cls(bert)
            network._start_from_words()
        return network.to(dtype)

    def places(self, input_ids: Tensor, owners: Tensor, positions: Tensor) -> Tensor:
        """What an entity's token holds beside the entity. `positions` is padded with 0."""
        parts = self.positions(positions)
        if self.shape.reads_mention:
            parts = parts + self.bert.embeddings.word_embeddings(
                input_ids[owners[:, None], positions]
            )
        real = (positions > 0)[..., None]
        places: Tensor = (parts * real).sum(1) / real.sum(1) + self.kind(torch.zeros_like(owners))
        return places

    def entity_tokens(self, vectors: Tensor, places: Tensor) -> Tensor:
        tokens: Tensor = self.bert.embeddings.dropout(self.norm(vectors + places))
        return tokens

    def forward(self, inputs: dict[str, Any], vectors: Tensor) -> Tensor:
        """The last states of the entity tokens, which follow the words of their window."""
        ids, owners, slots = inputs["input_ids"], inputs["owners"], inputs["slots"]
        tokens = self.entity_tokens(vectors, self.places(ids, owners, inputs["positions"]))
        columns = torch.arange(int(inputs["lengths"].max()), device=ids.device)
        states = functional.pad(self.bert.embeddings(ids), (0, 0, 0, len(columns) - ids.shape[1]))
        states = states.index_put((owners, slots), tokens.to(states.dtype))
        is_word, is_real = (columns < inputs[key][:, None] for key in ("words", "lengths"))
        sees_all = ~is_word | self.shape.words_see_entities
        mask = torch.where(sees_all[:, :, None], is_real[:, None], is_word[:, None])[:, None]
        options = {"packing": inputs["packing"]} if "packing" in inputs else {}
        last: Tensor = self.bert.encoder(states, attention_mask=mask, **options)[0]
        return last[owners, slots]

    @torch.no_grad()
    def _start_from_words(self) -> None:
        """An entity's token starts as a word's, and a described model as its sentence encoder."""
        words = self.bert.embeddings
        dense: Any = self.head[0]
        self.positions.weight.copy_(words.position_embeddings.weight)
        self.kind.weight.copy_(words.token_type_embeddings.weight[:1])
        self.norm.load_state_dict(words.LayerNorm.state_dict())
        if self.shape.described:
            nn.init.eye_(dense.weight)
            nn.init.constant_(dense.bias, 3.0)  # where GELU is straight


def positions_of(spans: Sequence[Span]) -> Tensor:
    return pad([range(first, last) for first, last in spans], 0)
