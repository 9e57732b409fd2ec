"""`lexmill ingest`: a corpus's dumps to a table. It drops what has no text or is not asked for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from lexmill.corpora import blocks, reddit
from lexmill.corpus_commands.output import write_output
from lexmill.formats.archives import Member, each_member
from lexmill.runtime import cluster, dumps, settings
from lexmill.runtime.cluster import RayUse
from lexmill.runtime.compression import plain_name
from lexmill.runtime.dumps import Reader, Source
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.reading import InputFile
from lexmill.runtime.settings import Count, placement
from lexmill.runtime.steps import Facts

VERSION = 1


@dataclass(frozen=True)
class Command:
    ray: RayUse = placement("auto")
    overwrite: bool = placement(False)


@dataclass(frozen=True)
class CommonCrawl(Command):
    limit: Count = placement(0)
    """How many of the files in a `*.paths.gz` listing to read."""
    base_url: str = placement("https://data.commoncrawl.org")


@dataclass(frozen=True)
class Reddit(Command, reddit.Selection):
    pass


@dataclass(frozen=True)
class Wikidata(Command):
    language: str = "en"


@dataclass(frozen=True)
class Opus(Command):
    languages: tuple[str, ...] = ()
    """Source and target, where the files hold more or another order."""


KINDS: dict[str, Command] = {
    "commoncrawl": CommonCrawl(),
    "reddit": Reddit(),
    "wikipedia": Command(),
    "wikidata": Wikidata(),
    "opus": Opus(),
}


def ingest(kind: str, inputs: Sequence[str], out: str, changes: Mapping[str, Any]) -> Facts:
    if (kind := kind.lower()) not in KINDS:
        raise UserError(f"There is no kind of corpus {kind!r}. {suggest(kind, KINDS)}")
    chosen = settings.override(KINDS[kind], changes)
    reader, sources = open_corpus(kind, chosen, find_dumps(inputs, out, kind))
    work = partial(dumps.map_dumps, reader=reader, sources=sources)
    return write_output(f"ingest {kind}", VERSION, chosen, sources, out, work)


def find_dumps(patterns: Sequence[str], out: str, kind: str) -> tuple[InputFile, ...]:
    # One Moses file may be the source of several targets.
    return find_inputs(patterns, repeats=kind == "opus", outside=cluster.durable(out))


def open_corpus(kind: str, chosen: Any, files: Sequence[InputFile]) -> tuple[Reader, list[Source]]:
    """Imports only the reader that is asked for, since each takes its own libraries."""
    singly: list[Source] = [(file,) for file in files]
    if kind == "commoncrawl":
        from lexmill.corpora import warc

        listed = (
            warc.listed_files(file, chosen.base_url, chosen.limit)
            if plain_name(file.name).endswith(".paths")
            else [file]
            for file in files
        )
        reader = Reader(warc.SCHEMA, partial(each_member, warc.cut), warc.parse)
        return reader, [(file,) for some in listed for file in some]
    if kind == "reddit":
        chosen.seconds()  # a mistaken date shows now, and not in a worker
        parse = partial(reddit.parse, selection=chosen)
        return Reader(reddit.SCHEMA, partial(each_member, _reddit_lines), parse), singly
    if kind == "wikipedia":
        from lexmill.corpora import wikipedia

        dumped = [one for one in singly if not re.search(r"index\d*\.txt[^/]*$", one[0].name)]
        return wikipedia.READER, dumped or singly
    if kind == "wikidata":
        from lexmill.corpora import wikidata

        return wikidata.reader(chosen.language), singly
    from lexmill.corpora import opus

    return opus.reader(chosen.languages), opus.sources(files)


def _reddit_lines(member: Member) -> Iterator[blocks.Lines]:
    head = member.stream.peek()
    has_posts = b'"body"' in head or b'"title"' in head
    if head.strip() and (not has_posts or re.match(rb"\s*(\[|\{\s*\n)", head)):
        raise UserError(
            f"{member.place} is no Reddit dump: that is UTF-8, with a post in JSON on each line."
        )
    return blocks.json_lines(member)
