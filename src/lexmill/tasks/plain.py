"""Classifiers of whole lower-case words, and the table of vectors that they start from."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from lexmill.formats.vectors import read_vectors
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks import table
from lexmill.tasks.base import IGNORED, Array, Batch, Network, load_tokenizer
from lexmill.tasks.batching import pad
from lexmill.tasks.classify import Classify
from lexmill.tasks.words import COMMON_WORDS

MOST_WORDS = 200_000
Vectors = Model | Sequence[InputFile]
"""Files of word vectors, or a model, in which a word is the mean of its subwords."""

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\S")


@dataclass(frozen=True)
class PlainClassify(Classify):
    """Its network takes `ids` and `lengths`. It reads a text's first `max_length` words."""

    pass_factor = 16

    def encode(self, rows: Sequence[Row]) -> Iterator[Row]:
        known = table.word_ids(self.model)
        for number, row in enumerate(rows):
            words = plain_words(row["text"])[: self.max_length]
            ids = [known.get(word, known[table.UNKNOWN]) for word in words]
            label = self.numbers.get(row.get("label", ""), IGNORED)
            yield {"row": number, "input_ids": ids, "label": label}

    def inputs(self, network: Network, examples: Sequence[Row]) -> dict[str, torch.Tensor]:
        ids = [example["input_ids"] for example in examples]
        return {"ids": pad(ids, 0), "lengths": torch.tensor(list(map(len, ids)))}

    def predict(self, network: Network, batch: Batch) -> torch.Tensor:
        logits: torch.Tensor = network(**batch.inputs)
        return logits.float()


def plain_words(text: str) -> list[str]:
    """Each mark of punctuation is a word too."""
    return _WORD.findall(text.lower().replace("’", "'"))


def vectors_of(words: Iterable[str], source: Vectors, others: int = 0) -> dict[str, Array]:
    """Of those words that the source has, and of so many of its commonest others."""
    wanted = dict.fromkeys(words)
    if not isinstance(source, Model):
        found: dict[str, Array] = {}
        for number, (word, vector) in enumerate(read_vectors(source)):
            if word in wanted or (
                (word.lower() in wanted or number < others) and word.lower() not in found
            ):
                found[word.lower()] = vector
        if wanted.keys().isdisjoint(found):
            raise UserError(f"{source[0]} has a vector for no word of the texts.")
        return found
    tokenizer, pieces = load_tokenizer(source), table.subword_vectors(source).numpy()
    whole = (
        tokenizer.batch_decode([[n] for n in range(min(others, len(tokenizer)))]) if others else []
    )
    listed = list(
        wanted | dict.fromkeys(own.strip().lower() for own in whole if own.strip().isalpha())
    )
    ids = tokenizer([f" {word}" for word in listed], add_special_tokens=False)["input_ids"]
    return {word: pieces[own].mean(0) for word, own in zip(listed, ids, strict=True) if own}


@step(version=1)
def learnt_words(here: Step, rows: Step, size: int, seed: int) -> Facts:
    """Random vectors for the training words."""
    table.save_new_table(here, table.word_tokenizer(_training_words(rows)), size, seed)
    return {}


@step(version=1, uses_model=True)
def pretrained_words(here: Step, rows: Step, source: Vectors) -> Facts:
    """For the training words and common others. They are scaled to GloVe's size, as one."""
    found = vectors_of(words := _training_words(rows), source, COMMON_WORDS)
    found = {word: own for word, own in found.items() if word not in table.SPECIAL}
    vectors = np.stack([*found.values()])
    vectors *= 0.4 / (vectors.std() or 1)
    blank = np.zeros((len(table.SPECIAL), vectors.shape[1]), np.float32)
    table.save_table(
        here, table.word_tokenizer(found), torch.from_numpy(np.vstack([blank, vectors]))
    )
    return {"covered": sum(word in found for word in words) / len(words)}


def _training_words(rows: Step) -> list[str]:
    texts = (row["text"] for row in tables.read_rows(rows, ["text"]))
    counts = Counter(word for text in texts for word in plain_words(text))
    return [word for word, _ in counts.most_common(MOST_WORDS)]
