"""A knowledge base as a table with one row for each entity, from tables and Wikipedia dumps."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import pyarrow as pa

from lexmill.formats import entities
from lexmill.retrieval import wikipedia
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row

SCHEMA = pa.schema([entities.SCHEMA.field(n) for n in ("id", "attributes", "aliases", "also")])
MAX_ATTRIBUTES = 100
"""A knowledge base keeps so many of its commonest."""
SURVEY_ENTITIES = 200_000


def plan_sources(
    plan: Plan,
    name: str,
    files: Sequence[InputFile],
    columns: entities.Columns,
    *,
    links: bool = True,
) -> list[Step]:
    """The tables of rows for `join_entities`. Without `links`, the caller counts a dump's."""
    is_dump = {file: wikipedia.holds_articles(file) for file in files}
    dumps, sources = [file for file in files if is_dump[file]], []
    if others := [file for file in files if not is_dump[file]]:
        sources.append(plan.add(f"read-{name}", entities.read_entities, others, columns))
    if dumps:
        pages = plan.add(f"{name}-pages", wikipedia.read_pages, dumps)
        sources.append(plan.add(f"{name}-titles", wikipedia.list_titles, pages))
        articles = plan.add(f"{name}-articles", wikipedia.annotate, pages)
        if links:
            sources.append(plan.add(f"{name}-links", wikipedia.count_links, articles, False))
    return sources


@step(version=1)
def join_entities(here: Step, sources: Sequence[Step], unlisted: bool) -> Facts:
    """Joins the rows of each id. With `unlisted`, what is only linked to is an entity too."""
    facts = shards.map_buckets(here, SCHEMA, sources, "key", partial(_join, unlisted))
    if not facts["rows_kept"]:
        raise UserError("The knowledge base has no entities.")
    return facts


@step(version=1)
def count_attributes(here: Step, kbs: Sequence[Step]) -> Facts:
    """The commonest `attributes`, by how many entities have them."""
    counts: Counter[str] = Counter()
    for row in (row for kb in kbs for row in sample(kb, ["attributes"])):
        counts.update({attribute["name"] for attribute in row["attributes"]})
    return {"attributes": sorted(counts, key=lambda name: (-counts[name], name))[:MAX_ATTRIBUTES]}


def sample(kb: Step, columns: Sequence[str]) -> Iterator[Row]:
    """The table is in the order of a hash, so its start is a fair sample."""
    return itertools.islice(tables.read_rows(kb, columns), SURVEY_ENTITIES)


def find(kb: Step, ids: Collection[str]) -> dict[str, list[Row]]:
    """The entity that has each id, or else those that have it among their other ids."""
    own: dict[str, list[Row]] = {}
    other: dict[str, list[Row]] = {}
    for row in tables.read_rows(kb, ["id", "attributes", "also"]):
        if row["id"] in ids:
            own[row["id"]] = [row]
        for id in filter(ids.__contains__, row["also"]):
            other.setdefault(id, []).append(row)
    return other | own


def _join(unlisted: bool, bucket: list[Row]) -> Iterator[Outcome]:
    for id, run in itertools.groupby(bucket, key=lambda row: row["id"]):
        rows = sorted(
            run, key=lambda row: (not row["is_named"], not row["is_listed"], row["place"])
        )
        listed = {row["is_listed"] for row in rows}
        is_linked = any(row["aliases"] and not row["also"] for row in rows)
        if None in listed or not (True in listed or (unlisted and is_linked)):
            yield Rejected("referred to, but no entity of the knowledge base", id, len(rows))
            continue
        if len(rows) > 1:
            names = {row["attributes"][0]["value"] for row in rows if row["is_named"]}
            why = "joined to another row with its id" + ", despite another name" * (len(names) > 1)
            yield Rejected(why, id, len(rows) - 1)
        yield _entity(id, rows)


def _entity(id: str, rows: list[Row]) -> Row:
    """Without a name, its first attribute serves as one, or else its id."""
    pairs = [(a["name"], a["value"]) for row in rows for a in row["attributes"]] or [("name", id)]
    counts: Counter[str] = Counter()
    if not rows[0]["is_named"]:
        for pair in [pair for pair in pairs if not entities.ALIASES.fullmatch(pair[0])][:1]:
            pairs.insert(0, pair)
            counts[pair[1]] = rows[0]["count"]
    for alias in (alias for row in rows for alias in row["aliases"]):
        counts[alias["text"]] += alias["count"]
    return {
        "id": id,
        "attributes": [{"name": name, "value": value} for name, value in dict.fromkeys(pairs)],
        "aliases": [{"text": text, "count": count} for text, count in counts.items()],
        "also": sorted({other for row in rows for other in row["also"]} - {id}),
    }
