"""One tagger for the source's words, the translation's, and the gaps between those."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from lexmill.formats import wmt
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row
from lexmill.tasks import pieces
from lexmill.tasks.base import Array, Network, tokenizer_with
from lexmill.tasks.classify import second_shares
from lexmill.tasks.tag import Tag

GAP = "<GAP>"


@dataclass(frozen=True)
class GapTag(Tag):
    """Predicts P(BAD) for the words of a row's `text`, then for its `pair`'s gap, word, gap..."""

    labels: tuple[str, ...] = ("OK", "BAD")

    @property
    def tokenizer(self) -> Any:
        return tokenizer_with(self.model, GAP, add_prefix_space=True)

    def check(self) -> None:
        super().check()
        if self.head.crf:
            raise UserError(
                "head.crf does not go with thresholds, which need each tag's own chance."
            )

    def build(self, dtype: torch.dtype, attention: int = 0) -> Network:
        network = super().build(dtype)
        encoder = network.base_model
        if (size := encoder.get_input_embeddings().num_embeddings) < len(self.tokenizer):
            table = encoder.resize_token_embeddings(len(self.tokenizer), mean_resizing=False).weight
            table.data[size:] = table.data[:size].mean(0)
        return network

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        before, after = pieces.frame(self.model)
        room = self.limit - len(before) - 2 * len(after) - 1
        sides = [[wmt.words_of(row[key]) for key in ("text", "pair")] for row in rows]
        words = list(dict.fromkeys(word for own in sides for side in own for word in side))
        unknown, gap = [self.tokenizer.unk_token_id], self.tokenizer.convert_tokens_to_ids(GAP)
        spelt = zip(words, pieces.tokenise(self, words), strict=True)
        ids = {word: own[: room // 4 - 1] or unknown for word, own in spelt}
        for number, (row, (source, mt)) in enumerate(zip(rows, sides, strict=True)):
            flat = {"words": [*source, *wmt.merged([GAP] * (len(mt) + 1), mt)]}
            if row.get("gap_tags"):
                flat["tags"] = row["source_tags"] + wmt.merged(row["gap_tags"], row["word_tags"])
            items = [ids[word] for word in source]
            items += wmt.merged([[gap]] * (len(mt) + 1), [ids[word] for word in mt])
            sizes = [len(ids[word]) for word in source], [len(ids[word]) + 1 for word in mt]
            for left, right in pieces.side_by_side(sizes, room):
                target = range(len(source) + 2 * right.start, len(source) + 2 * right.stop + 1)
                tokens, starts = list(before), [-1] * len(before)
                for side in (range(left.start, left.stop), target):
                    tokens += [*itertools.chain(*(items[n] for n in side)), *after]
                    starts += [w for n in side for w in [n, *[-1] * (len(items[n]) - 1)]]
                    starts += [-1] * len(after)
                yield {"row": number} | self.window(flat, tokens, starts)

    def merge(self, row: Row, examples: Sequence[Row], outputs: Sequence[Array]) -> Array:
        count = len(wmt.words_of(row["text"])) + 2 * len(wmt.words_of(row["pair"])) + 1
        return second_shares(super().merge({"words": range(count)}, examples, outputs))

    def result(self, row: Row, output: Array) -> Row:
        source, target = np.split(output, [len(wmt.words_of(row["text"]))])
        parts = zip(wmt.KINDS, (source, target[1::2], target[::2]), strict=True)
        return {f"{kind}_scores": own.tolist() for kind, own in parts}
