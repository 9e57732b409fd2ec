"""Makes titles comparable, and lets a person's short name follow the long one."""

import html
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from lexmill.formats import linked
from lexmill.formats.archives import Member, each_member
from lexmill.formats.records import filled_lines
from lexmill.linking.candidates import Lookup, with_candidates
from lexmill.linking.steps import open_index
from lexmill.retrieval import wikipedia
from lexmill.runtime import shards, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

PERSONS = "persons.txt"
_PERSON = re.compile(r"Living people|.* (births|deaths)")


@dataclass(frozen=True)
class TitleFiles:
    valid: InputFile | None
    redirects: InputFile | None
    pages: Step | None
    """A dump, for its redirects."""


def read_titles(file: InputFile | None) -> list[str]:
    lines = each_member(filled_lines, [file] if file else [])
    return list(dict.fromkeys(_plain(line) for _, line in lines))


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
def settle_titles(here: Step, documents: Step, files: TitleFiles) -> Facts:
    """Redirects count for right answers and candidates alike. A title that is not valid is gone."""
    redirects = dict(each_member(_redirects, [files.redirects] if files.redirects else []))
    redirects = (wikipedia.redirects_of(files.pages) if files.pages else {}) | redirects
    valid = set(read_titles(files.valid))

    def settled(title: str) -> str:
        title = wikipedia.resolved(_plain(title), redirects)
        return title if not valid or title in valid else ""

    def mend(mention: Row) -> Row:
        mention["gold"] = list(filter(None, map(settled, mention["gold"])))
        if mention["candidates"] is not None:
            priors: dict[str, float] = {}
            for title, prior in zip(
                map(settled, mention["candidates"]), mention["priors"], strict=True
            ):
                priors[title] = priors.get(title, 0) + prior
            priors.pop("", None)
            mention |= {"candidates": [*priors], "priors": [*priors.values()]}
        return mention

    rows = (d | {"mentions": list(map(mend, d["mentions"]))} for d in tables.read_rows(documents))
    return tables.write_table(here, linked.SCHEMA, rows)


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
            for part in {
                tuple(words[a:b]) for a in places for b in places if 0 < b - a < len(words)
            }:
                longer.setdefault(part, []).append(one)
    averaged = {part: _averaged(own, k) for part, own in longer.items()}
    return document | {"mentions": [one | averaged.get(tuple(words), {}) for words, one in named]}


def _averaged(mentions: Sequence[Row], k: int) -> Mapping[str, object]:
    priors: dict[str, float] = {}
    for one in mentions:
        for title, prior in zip(one["candidates"], one["priors"], strict=True):
            priors[title] = priors.get(title, 0) + prior / (sum(one["priors"]) or 1) / len(mentions)
    best = sorted(priors, key=lambda title: -priors[title])[:k]
    return {"candidates": best, "priors": [priors[title] for title in best]}


def _complete(index: Step, lookup: Lookup, persons: Step, rows: Iterator[Row]) -> Iterator[Row]:
    opened, people = open_index(index), read_persons(persons.path("files"))
    for chunk in tables.batched(rows, 64):
        yield from (
            with_coreference(d, people, lookup.k) for d in with_candidates(opened, chunk, lookup)
        )


def _plain(title: str) -> str:
    """Only whole references are unescaped: `Trick&reg` is no sign."""
    unescaped = re.sub(r"&#?\w+;", lambda match: html.unescape(match[0]), title)
    return unescaped.replace("_", " ").strip()


def _redirects(member: Member) -> Iterator[tuple[str, str]]:
    for number, line in filled_lines(member):
        if len(cells := line.strip().split("\t")) != 2:
            raise UserError(
                f"{member.place}, line {number}: expected a title, a tab and its target."
            )
        yield _plain(cells[0]), _plain(cells[1])
