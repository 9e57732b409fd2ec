"""Skip-gram vectors of both languages' subwords in one space, and the lexicon that they give."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.numpy

from lexmill.formats import delimited, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.recipes.lexical_unmt import mapping
from lexmill.recipes.lexical_unmt.settings import Vectors
from lexmill.recipes.lexical_unmt.skipgram import SkipGram
from lexmill.runtime import storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array, load_tokenizer

FILE, CANDIDATES = "vectors.safetensors", 200_000
_ENTRIES = pa.schema(dict.fromkeys(["word", "translation"], pa.string()))
_SEPARATOR = re.compile(f"[{delimited.SEPARATORS}]")
_WORD = re.compile(r"[^\W\d_]+")


@step(version=1)
def skip_gram(here: Step, words: Model, rows: Step, how: Vectors, seed: int) -> Facts:
    tokenizer = load_tokenizer(words)
    counts = np.zeros(len(tokenizer), int)
    for text, _ in _subwords(tokenizer, rows):
        np.add.at(counts, text, 1)
    ids = np.argsort(-counts, kind="stable")[: (counts >= how.least).sum()]
    if len(ids) < 2:
        raise UserError(
            f"{rows.name} has no two tokens that occur {how.least} times. Give more text."
        )
    numbers, shares = np.full(len(tokenizer), -1), counts[ids] / counts.sum()
    numbers[ids] = np.arange(len(ids))
    tokens = tokenizer.convert_ids_to_tokens(ids.tolist())
    model, done = SkipGram(tokens, shares, how.size, how.window, how.ngrams, seed), 0
    for _ in range(how.epochs):
        for text, sentences in _subwords(tokenizer, rows):
            known = numbers[text] >= 0
            model.learn(numbers[text][known], sentences[known], done / (how.epochs * counts.sum()))
            done += len(text)
    _save(here, vectors=model.vectors(), ids=ids, shares=shares)
    return {"tokens": len(ids)}


@step(version=1)
def align_vectors(here: Step, words: Model, sides: Sequence[Step], most: int, seed: int) -> Facts:
    """A token of both languages takes its vector from the one in which it is commoner."""
    first, second = map(stored, sides)
    ours, theirs = (mapping.normalised(own["vectors"]) for own in (first, second))
    _, *same = np.intersect1d(first["ids"][:most], second["ids"][:most], return_indices=True)
    theirs = theirs @ mapping.rotation(ours[:most], theirs[:most], [*zip(*same, strict=True)], seed)
    table = np.zeros((len(load_tokenizer(words)), ours.shape[1]), np.float32)
    shares = np.zeros(len(table))
    for own, vectors in ((first, ours), (second, theirs)):
        wins = own["shares"] > shares[own["ids"]]
        table[own["ids"][wins]], shares[own["ids"][wins]] = vectors[wins], own["shares"][wins]
    _save(here, vectors=table)
    return {"same": len(same[0])}


@step(version=1)
def read_dictionary(here: Step, files: Sequence[InputFile]) -> Facts:
    return read_table(here, _ENTRIES, partial(each_member, _entries), [(own,) for own in files])


@step(version=1)
def induce_lexicon(
    here: Step, words: Model, table: Step | Model, texts: Sequence[Step], dictionary: Step
) -> Facts:
    """Precision at 1, for the dictionary's words that the texts have, with one of their answers.

    A word is the mean of its subwords, and every word of the second text is a candidate.
    """
    if isinstance(table, Model):
        weights = storage.read_bytes(f"{table.location}/model.safetensors")
        vectors = safetensors.numpy.load(weights)["words.weight"]
    else:
        vectors = stored(table)["vectors"]
    tokenizer, (sources, targets) = load_tokenizer(words), map(_commonest_words, texts)
    answers = defaultdict(set)
    for row in tables.read_rows(dictionary):
        answers[row["word"]].add(row["translation"])
    asked = [word for word, own in answers.items() if word in sources and own & targets.keys()]
    if not asked:
        return {"scores": {"coverage": 0.0}}

    def embedded(own: Sequence[str]) -> Array:
        ids = tokenizer(own, add_special_tokens=False)["input_ids"]
        return mapping.unit(np.stack([vectors[one].mean(0) for one in ids]))

    ours, theirs = embedded([sources[own] for own in asked]), embedded([*targets.values()])
    names = [*targets]
    found = {
        name: [names[n] for n in mapping.nearest(ours, theirs, crowd)]
        for name, crowd in (("cosine", None), ("csls", embedded([*sources.values()])))
    }
    scores = {
        name: fmean(one in answers[word] for word, one in zip(asked, own, strict=True))
        for name, own in (found | {"same": asked}).items()
    }
    return {
        "scores": scores | {"coverage": len(asked) / len(answers)},
        "samples": tables.spread([*zip(asked, found["csls"], strict=True)], 20),
    }


def stored(own: Step) -> dict[str, Array]:
    return safetensors.numpy.load(storage.read_bytes(own.path(FILE)))


def _save(here: Step, **arrays: Array) -> None:
    with storage.write_atomically(here.path(FILE)) as stream:
        stream.write(safetensors.numpy.save(arrays))


def _subwords(tokenizer: Any, rows: Step) -> Iterator[tuple[Array, Array]]:
    """Stretches of the text: the tokens' ids, and the number of each one's sentence."""
    for chunk in tables.batched(tables.read_rows(rows, ["text"]), 1024):
        ids = tokenizer([row["text"] for row in chunk], add_special_tokens=False)["input_ids"]
        text = np.fromiter(itertools.chain.from_iterable(ids), int)
        yield text, np.repeat(np.arange(len(ids)), [len(own) for own in ids])


def _commonest_words(rows: Step) -> dict[str, str]:
    """In lower case, each with its commonest spelling."""
    counts = Counter(
        word for row in tables.read_rows(rows, ["text"]) for word in _WORD.findall(row["text"])
    )
    return {word.lower(): word for word, _ in counts.most_common(CANDIDATES)[::-1]}


def _entries(member: Member) -> Iterator[Row]:
    """Spaces part a line that has no other separator."""
    for number, line in records.filled_lines(member):
        cells = _SEPARATOR.split(line) if _SEPARATOR.search(line) else line.split()
        filled = [text for own in cells if (text := own.strip(' "').lower())]
        if len(filled) == 1:
            raise UserError(f"{member.place}, line {number}: expected a word and its translation.")
        if filled:
            yield {"word": filled[0], "translation": filled[1]}
