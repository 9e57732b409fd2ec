"""Makes titles comparable: by their spelling, by redirects, and by a list of valid ones."""

import html
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from lexmill.formats import entities, linked
from lexmill.formats.archives import Member, each_member
from lexmill.formats.records import filled_lines
from lexmill.retrieval import wikipedia
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row


@dataclass(frozen=True)
class TitleFiles:
    valid: InputFile | None
    redirects: InputFile | None
    pages: Step | None
    """A dump, for its redirects."""


def read_titles(file: InputFile | None) -> list[str]:
    lines = each_member(filled_lines, [file] if file else [])
    return list(dict.fromkeys(plain(line) for _, line in lines))


@step(version=1)
def settle_titles(here: Step, documents: Step, files: TitleFiles) -> Facts:
    """Redirects count for right answers and candidates alike. A title that is not valid is gone."""
    return shards.map_table(here, linked.SCHEMA, documents, partial(_settled_documents, files))


@step(version=1)
def settle_entities(here: Step, sources: Sequence[Step], files: TitleFiles) -> Facts:
    """The same for the rows of a knowledge base. Each given redirect becomes another id."""
    settle = partial(_settled_entities, files)
    large = tables.count_rows(*sources) > shards.RAY_ROWS
    return shards.map_shards(
        here, entities.SCHEMA, ["", *tables.shard_uris(*sources)], settle, large=large
    )


def retitled(document: Row, title_of: Callable[[str], str]) -> Row:
    """Candidates that get one title add their priors up, and those that get "" are left out."""
    mentions = []
    for one in document["mentions"]:
        priors: dict[str, float] = {}
        titles = map(title_of, one["candidates"] or ())
        for title, prior in zip(titles, one["priors"] or (), strict=True):
            priors[title] = priors.get(title, 0) + prior
        priors.pop("", None)
        listed = (
            {"candidates": [*priors], "priors": [*priors.values()]} if one["candidates"] else {}
        )
        mentions.append(one | listed | {"gold": list(filter(None, map(title_of, one["gold"])))})
    return document | {"mentions": mentions}


@lru_cache(maxsize=1)
def _settler(files: TitleFiles) -> tuple[Callable[[str], str], list[str]]:
    """What gives a title's settled form, and the titles that the file of redirects leads from."""
    given = dict(each_member(_redirects, [files.redirects] if files.redirects else []))
    redirects = ChainMap(given, wikipedia.redirects_of(files.pages) if files.pages else {})
    valid = set(read_titles(files.valid))

    @lru_cache(maxsize=1 << 18)
    def settled(title: str) -> str:
        title = entities.resolved(plain(title), redirects)
        return title if not valid or title in valid else ""

    return settled, list(given)


def _settled_documents(files: TitleFiles, documents: Iterator[Row]) -> Iterator[Row]:
    return (retitled(document, _settler(files)[0]) for document in documents)


def _settled_entities(files: TitleFiles, uri: str) -> Iterator[Outcome]:
    """Of a shard, or without one, of the given redirects."""
    settled, redirected = _settler(files)
    others = (entities.entity_row(old, also=[old], is_listed=False) for old in redirected)
    for row in tables.shard_rows(uri) if uri else others:
        if title := settled(row["id"]):
            yield row | {"id": title, "key": shards.stable_hash(title)}
        else:
            yield Rejected("not a valid title", row["id"])


def plain(title: str) -> str:
    """Only whole references are unescaped: `Trick&reg` is no sign."""
    unescaped = re.sub(r"&#?\w+;", lambda match: html.unescape(match[0]), title)
    return unescaped.replace("_", " ").strip()


def _redirects(member: Member) -> Iterator[tuple[str, str]]:
    for number, line in filled_lines(member):
        if len(cells := line.strip().split("\t")) != 2:
            raise UserError(
                f"{member.place}, line {number}: expected a title, a tab and its target."
            )
        yield plain(cells[0]), plain(cells[1])
