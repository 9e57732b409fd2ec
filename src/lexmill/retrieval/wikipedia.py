"""What a Wikipedia dump teaches a linker: its entities, their redirects, and links as labels."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa

from lexmill.corpora import wikipedia
from lexmill.formats import entities, linked, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.entities import resolved
from lexmill.runtime import dumps, shards, storage, tables
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Aside, Outcome, Output, Row

DESCRIPTION_CHARS = 300
_DUMP = re.compile(r"(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*<mediawiki[\s>]", re.DOTALL)


def holds_articles(file: InputFile) -> bool:
    """Whether it is a dump, or a shard of what `lexmill ingest wikipedia` wrote."""

    def judge(member: Member) -> list[bool]:
        if member.suffix == "parquet":
            return [
                set(wikipedia.SCHEMA.names) <= {*records.open_parquet(member).schema_arrow.names}
            ]
        return [bool(_DUMP.match(member.start))]

    return next(each_member(judge, [file]), False)


@step(version=1)
def read_pages(here: Step, files: Sequence[InputFile]) -> Facts:
    reader = dumps.Reader(wikipedia.SCHEMA, _cut, _parse)
    return dumps.map_dumps(here, reader, [(file,) for file in files])


@step(version=1)
def annotate(here: Step, pages: Step) -> Facts:
    """The articles as documents, in which a link is a mention of the page that it leads to."""
    return _map_pages(here, linked.SCHEMA, pages, _annotated)


@step(version=1)
def list_titles(here: Step, pages: Step) -> Facts:
    """A row for each article, and one for each redirect, which is an alias and another id."""
    return _map_pages(here, entities.SCHEMA, pages, _titles)


@step(version=1)
def count_links(here: Step, documents: Step, listed: bool) -> Facts:
    """How often each text names each entity. With `listed`, being named makes it an entity."""
    return shards.map_table(here, entities.SCHEMA, documents, partial(_links, listed))


def _cut(source: dumps.Source) -> Iterator[Any]:
    return iter(source) if source[0].uri.endswith(".parquet") else wikipedia.READER.cut(source)


def _parse(block: wikipedia.Block | InputFile) -> Iterator[Output]:
    if isinstance(block, wikipedia.Block):
        yield from wikipedia.parse(block)
        return
    yield tables.read_shard(block.uri)
    yield Aside("redirects", _redirects_beside(block.uri))


def _redirects_beside(shard: str) -> pa.Table:
    uri = "/_redirects/".join(shard.rsplit("/", 1))
    return tables.read_shard(uri) if storage.exists(uri) else wikipedia.REDIRECTS.empty_table()


@lru_cache(maxsize=1)
def redirects_of(pages: Step) -> dict[str, str]:
    parts = (_redirects_beside(pages.path(name)).to_pydict() for name in pages.facts()["shards"])
    return {old: new for part in parts for old, new in zip(*part.values(), strict=True)}


def _map_pages(here: Step, schema: pa.Schema, pages: Step, function: Any) -> Facts:
    """Over every shard, since one without articles may have redirects."""
    uris = [pages.path(name) for name in pages.facts()["shards"]]
    large = tables.count_rows(pages) > shards.RAY_MODEL_ROWS
    return shards.map_shards(here, schema, uris, partial(function, pages), large=large)


def _annotated(pages: Step, uri: str) -> Iterator[Row]:
    redirects = redirects_of(pages)
    for page in tables.shard_rows(uri, ["title", "text", "links"]):
        text = page["text"]
        mentions = [
            linked.mention(text, link["start"], link["end"], [resolved(link["target"], redirects)])
            for link in page["links"]
            if link["target"] and text[link["start"] : link["end"]].strip()
        ]
        yield {"id": page["title"], "text": text, "mentions": mentions}


def _titles(pages: Step, uri: str) -> Iterator[Outcome]:
    for page in tables.shard_rows(uri, ["title", "text"]):
        title, opening = page["title"], page["text"][:DESCRIPTION_CHARS].partition("\n")[0]
        if title.endswith("(disambiguation)") or opening.endswith("refer to:"):
            yield entities.entity_row(title, is_listed=None)
            continue
        row = entities.entity_row(title, [("title", title), ("description", opening)])
        if (short := re.sub(r" \([^()]*\)$", "", title)) != title:
            row["aliases"].append({"text": short, "count": 1})
        yield row
    for old in _redirects_beside(uri)["title"].to_pylist():
        columns: Row = {"aliases": [{"text": old, "count": 1}], "also": [old], "is_listed": False}
        if new := resolved(old, redirects_of(pages)):
            yield entities.entity_row(new, **columns, place=old)


def _links(listed: bool, documents: Iterator[Row]) -> Iterator[Row]:
    counts: dict[str, Counter[str]] = {}
    for document in documents:
        for one in document["mentions"]:
            for id in one["gold"]:
                counts.setdefault(id, Counter())[linked.surface(document, one)] += 1
    for id, texts in counts.items():
        aliases = [{"text": text, "count": count} for text, count in texts.items()]
        yield entities.entity_row(id, aliases=aliases, is_listed=listed, place=repr(aliases)[:200])
