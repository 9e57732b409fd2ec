"""An LSTM language model with a hidden type for each word, in one direction or in two."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from lexmill.recipes.kalm.lexicon import Lexicon
from lexmill.recipes.kalm.settings import Shape
from lexmill.tasks.base import Network
from lexmill.tasks.composite import Headed
from lexmill.tasks.recurrent import backwards, real_steps


class Gate(nn.Module):
    """P(type j | c) is a softmax of e_j . (W_h h)."""

    def __init__(self, size: int, type_size: int, types: int) -> None:
        super().__init__()
        self.shrink = nn.Linear(size, type_size, bias=False)
        self.types = nn.Parameter(torch.randn(types, type_size) * type_size**-0.5)

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """The log of P(type | c), and the expected type's embedding."""
        shares = (self.shrink(states) @ self.types.T).float().log_softmax(-1)
        return shares, shares.exp().to(states) @ self.types


class Reader(nn.Module):
    """One direction. A word's input holds the type that was expected of it, so it goes in steps."""

    def __init__(self, shape: Shape, types: int) -> None:
        super().__init__()
        self.gate = (
            Gate(shape.units, shape.type_size, types) if shape.feedback and types > 1 else None
        )
        first = shape.word_size + shape.type_size * bool(self.gate)
        sizes = [first] + [shape.units] * (shape.layers - 1)
        self.cells = nn.ModuleList(nn.LSTMCell(size, shape.units) for size in sizes)
        self.dropout, self._shape = nn.Dropout(shape.dropout), shape

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(words, lengths.cpu(), batch_first=True, enforce_sorted=False)
        expected = words.new_zeros(len(words), self._shape.type_size * bool(self.gate))
        memory = [(words.new_zeros(len(words), self._shape.units),) * 2] * len(self.cells)
        states = []
        for own in packed.data.split(packed.batch_sizes.tolist()):
            state, rows = torch.cat([own, expected[: len(own)]], 1), len(own)
            for layer, cell in enumerate(self.cells):
                before = memory[layer][0][:rows], memory[layer][1][:rows]
                memory[layer] = cell(self.dropout(state) if layer else state, before)
                state = memory[layer][0]
            states.append(state)
            expected = self.gate(state)[1] if self.gate else expected
        return pad_packed_sequence(packed._replace(data=torch.cat(states)), batch_first=True)[0]


class Kalm(Headed):
    """Each type's output layer is a projection of its own onto the embeddings of its words."""

    places: Tensor

    def __init__(self, table: Network, lexicon: Lexicon, shape: Shape, ways: int) -> None:
        super().__init__()
        self.table, self.lexicon = table, lexicon
        types, size = len(lexicon.members), ways * shape.units
        self.readers = nn.ModuleList(Reader(shape, types) for _ in range(ways))
        is_shared = ways == 1 and shape.feedback and types > 1
        self.gate = None if is_shared else Gate(size, shape.type_size, types)
        self.outputs = nn.ModuleList(nn.Linear(size, shape.word_size) for _ in range(types))
        self.biases = nn.ParameterList(torch.zeros(len(own)) for own in lexicon.members)
        self.dropout = nn.Dropout(shape.dropout)
        places = torch.full([types, table.config.vocab_size], -1)
        for own, members in zip(places, lexicon.members, strict=True):
            own[members] = torch.arange(len(members))
        self.register_buffer("places", places, persistent=False)

    @property
    def packs(self) -> bool:
        return True

    def save_pretrained(self, folder: Path, **options: Any) -> None:
        super().save_pretrained(folder, **options)
        self.lexicon.write(str(folder))

    def forward(self, input_ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """For the words between each row's first and last: their contexts, and log P(type | c).

        The directions run apart, and each stops before the word, which so never sees itself.
        """
        words, inner = self.dropout(self.table(input_ids)[0]), lengths - 2
        with torch.autocast(words.device.type, enabled=False):  # small products gain nothing
            states = [self.readers[0](words, inner)]
            if len(self.readers) > 1:
                states.append(backwards(self.readers[1](backwards(words, lengths), inner), inner))
        contexts = self.dropout(torch.cat(states, 2)[real_steps(inner, states[0].shape[1])])
        gate: Any = self.gate or self.readers[0].gate
        return contexts, gate(contexts)[0]

    def log_shares(self, contexts: Tensor, types: Tensor, wanted: Tensor) -> Tensor:
        """log P(word | c). A type's softmax is computed only where the word is of that type."""
        joint = torch.full_like(types, float("-inf"))
        layers = zip(self.outputs, self.biases, self.places, strict=True)
        for kind, (output, bias, places) in enumerate(layers):
            rows = (places[wanted] >= 0).nonzero()[:, 0]
            vectors = self.table((places >= 0).nonzero()[:, 0])[0]
            logits = nn.functional.linear(output(contexts[rows]), vectors, bias)
            losses = nn.functional.cross_entropy(logits, places[wanted[rows]], reduction="none")
            joint[rows, kind] = types[rows, kind] - losses
        return joint.logsumexp(1)
