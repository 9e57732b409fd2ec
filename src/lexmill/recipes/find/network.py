"""The two extractors of features, their relevance of words, and the last layer with its mask.

Relevance is LRP's: an input gets its share of a neuron's weighted sum, of whose bias all real
inputs have equal parts. Through an LSTM, the gates get none (Arras et al. 2017).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lexmill.recipes.find.settings import Shape
from lexmill.tasks.base import Network
from lexmill.tasks.composite import Headed
from lexmill.tasks.recurrent import TwoWay, backwards, real_steps

WIDTHS, EPSILON = (2, 3, 4), 1e-7


class Convolutions(nn.Module):
    def __init__(self, size: int, filters: int) -> None:
        super().__init__()
        self.filters = filters
        self.weigh = nn.Linear(size, sum(WIDTHS) * filters, bias=False)
        self.bias = nn.Parameter(torch.zeros(len(WIDTHS), filters))

    def forward(self, vectors: Tensor, places: Tensor, lengths: Tensor) -> Tensor:
        """`vectors` are those of the distinct words, and `places` says which stands where."""
        return torch.cat([own.amax(1) for own, _ in self._sums(vectors, places, lengths)], 1).relu()

    def relevance(self, vectors: Tensor, places: Tensor, lengths: Tensor) -> Tensor:
        found, steps = [], torch.arange(places.shape[1], device=places.device)[:, None]
        for (sums, parts), bias in zip(
            self._sums(vectors, places, lengths), self.bias, strict=True
        ):
            best, start = sums.max(1, keepdim=True)
            offsets, width = steps - start, parts.shape[2]  # (rows, words, filters)
            inside = (offsets >= 0) & (offsets < width) & real_steps(lengths, len(steps))[..., None]
            own = parts[:, : len(steps)].gather(2, offsets.clamp(0, width - 1)[:, :, None])[:, :, 0]
            found.append(
                inside * (own + bias / inside.sum(1, keepdim=True)) * best.relu() / _steady(best)
            )
        return torch.cat(found, 2)

    def _sums(
        self, vectors: Tensor, places: Tensor, lengths: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        """For each width: the n-grams' sums, and what each word adds at each offset.

        A text that is shorter than the width is one n-gram.
        """
        count, found = places.shape[1], []
        weighed = (
            functional.embedding(places, self.weigh(vectors))
            * real_steps(lengths, count)[..., None]
        )
        weighed = functional.pad(weighed, (0, 0, 0, max(WIDTHS) - 1)).unflatten(
            2, (-1, self.filters)
        )
        for parts, bias, width in zip(
            weighed.split(list(WIDTHS), 2), self.bias, WIDTHS, strict=True
        ):
            sums = sum((own[:, n : n + count] for n, own in enumerate(parts.unbind(2))), bias)
            is_whole = real_steps((lengths - width + 1).clamp(min=1), count)
            found.append((sums.masked_fill(~is_whole[..., None], float("-inf")), parts))
        return found


class Recurrence(nn.Module):
    def __init__(self, size: int, units: int) -> None:
        super().__init__()
        self.lstm = TwoWay(nn.LSTM, size, units, 1)

    def forward(self, vectors: Tensor, places: Tensor, lengths: Tensor) -> Tensor:
        return _highest(self.lstm(vectors[places], lengths), lengths)[0]

    def relevance(self, vectors: Tensor, places: Tensor, lengths: Tensor) -> Tensor:
        ahead = _lstm_relevance(self.lstm.ahead[0], vectors[places], lengths)
        behind = _lstm_relevance(self.lstm.back[0], backwards(vectors[places], lengths), lengths)
        return torch.cat([ahead, backwards(behind, lengths)], 2)


class Maskable(Headed):
    def __init__(self, words: Network, shape: Shape, labels: int) -> None:
        super().__init__()
        self.words, size = words.requires_grad_(False), words.config.hidden_size
        is_cnn = shape.kind == "cnn"
        self.extractor = (
            Convolutions(size, shape.filters) if is_cnn else Recurrence(size, shape.units)
        )
        self.classifier = nn.Linear(features_of(shape), labels)
        self.mask = nn.Buffer(torch.ones(features_of(shape)))

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return self.classifier(self.features(ids, lengths) * self.mask)  # type: ignore[no-any-return]

    def features(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return self.extractor(*self._distinct(ids), lengths)  # type: ignore[no-any-return]

    def relevance(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Of shape (rows, words, features). Over a row's words, it sums to the feature."""
        return self.extractor.relevance(*self._distinct(ids), lengths)

    def _distinct(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        distinct, places = ids.unique(return_inverse=True)
        return self.words(distinct)[0], places


def features_of(shape: Shape) -> int:
    return len(WIDTHS) * shape.filters if shape.kind == "cnn" else 2 * shape.units


def _highest(states: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    padding = ~real_steps(lengths, states.shape[1])[..., None]
    return states.masked_fill(padding, float("-inf")).max(1)


def _steady(sums: Tensor) -> Tensor:
    return sums + torch.where(sums < 0, -EPSILON, EPSILON)


def _lstm_relevance(lstm: nn.Module, inputs: Tensor, lengths: Tensor) -> Tensor:
    """In 64 bits, as small sums divide again and again."""
    by_word, by_state, *biases = (own.double() for own in lstm.parameters())
    (rows, _, size), units = inputs.shape, by_state.shape[1]
    from_words, bias = inputs.double() @ by_word.T, biases[0] + biases[1]
    states, cells, steps = (
        [from_words.new_zeros(rows, units)],
        [from_words.new_zeros(rows, units)],
        [],
    )
    for own in from_words.unbind(1):
        admit, forget, sums, show = (own + bias + states[-1] @ by_state.T).chunk(4, 1)
        steps.append((admit.sigmoid() * sums.tanh(), forget.sigmoid() * cells[-1], sums))
        cells.append(steps[-1][0] + steps[-1][1])
        states.append(show.sigmoid() * cells[-1].tanh())
    features, when = _highest(torch.stack(states[1:], 1), lengths)
    signal, found = slice(2 * units, 3 * units), []
    held = from_words.new_zeros(rows, units, units)  # for each feature, the cells' relevance
    for at, (added, kept, sums) in reversed([*enumerate(steps)]):
        held = (held + torch.diag_embed(features * (when == at))) / _steady(cells[at + 1])[:, None]
        shares = held * (added / _steady(sums))[:, None]
        of_bias = shares @ bias[signal] / (size + units * (at > 0))
        found.append((shares @ from_words[:, at, signal, None])[..., 0] + size * of_bias)
        held = (
            held * kept[:, None]
            + shares @ by_state[signal] * states[at][:, None]
            + of_bias[..., None]
        )
    return torch.stack(found[::-1], 1).to(inputs.dtype)
