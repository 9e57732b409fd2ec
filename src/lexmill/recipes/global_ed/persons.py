"""Candidates for mentions, where a person's short name follows the long one."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

from lexmill.formats import linked
from lexmill.linking.candidates import Lookup, with_candidates
from lexmill.linking.steps import open_index
from lexmill.recipes.global_ed.titles import read_titles
from lexmill.runtime import shards, storage, tables
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

PERSONS = "persons.txt"
_PERSON = re.compile(r"Living people|.* (births|deaths)")


@step(version=1)
def list_persons(here: Step, given: InputFile | None, pages: Step | None) -> Facts:
    titles = read_titles(given)
    for page in tables.read_rows(pages, ["title", "categories"]) if pages and not given else ():
        titles += [page["title"]] * any(map(_PERSON.fullmatch, page["categories"]))
    storage.write_text(here.path(f"files/{PERSONS}"), "".join(f"{title}\n" for title in titles))
    return {"persons": len(titles)}


def read_persons(folder: str) -> frozenset[str]:
    return frozenset(storage.read_bytes(f"{folder}/{PERSONS}").decode().splitlines())


@step(version=1)
def find_candidates(
    here: Step, documents: Step, index: Step, lookup: Lookup, persons: Step
) -> Facts:
    complete = partial(_complete, index, lookup, persons)
    return shards.map_table(here, linked.SCHEMA, documents, complete, uses_model=True)


def with_coreference(document: Row, persons: Collection[str], k: int) -> Row:
    """`Obama` takes the candidates of `Barack Obama`, if the likeliest of those is a person."""
    named = [
        (linked.surface(document, one).casefold().split(), one) for one in document["mentions"]
    ]
    longer: dict[tuple[str, ...], list[Row]] = {}
    for words, one in named:
        if one["candidates"] and one["candidates"][0] in persons:
            places = range(min(len(words), 8) + 1)
            parts = {tuple(words[a:b]) for a in places for b in places if 0 < b - a < len(words)}
            for part in parts:
                longer.setdefault(part, []).append(one)
    averaged = {part: _averaged(own, k) for part, own in longer.items()}
    return document | {"mentions": [one | averaged.get(tuple(words), {}) for words, one in named]}


def _averaged(mentions: Sequence[Row], k: int) -> Mapping[str, object]:
    priors: dict[str, float] = {}
    for one in mentions:
        total = sum(one["priors"]) or 1
        for title, prior in zip(one["candidates"], one["priors"], strict=True):
            priors[title] = priors.get(title, 0) + prior / total / len(mentions)
    best = sorted(priors, key=lambda title: -priors[title])[:k]
    return {"candidates": best, "priors": [priors[title] for title in best]}


def _complete(index: Step, lookup: Lookup, persons: Step, rows: Iterator[Row]) -> Iterator[Row]:
    opened, people = open_index(index), read_persons(persons.path("files"))
    for chunk in tables.batched(rows, 64):
        yield from (
            with_coreference(d, people, lookup.k) for d in with_candidates(opened, chunk, lookup)
        )
