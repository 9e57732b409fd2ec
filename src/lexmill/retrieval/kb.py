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
    plan: Plan, name: str, files: Sequence[InputFile], id_column: str = "id"
) -> tuple[list[Step], Step | None]:
    """The tables of rows for `join_entities`, and the pages, if some files are Wikipedia's."""
    dumps = [file for file in files if wikipedia.holds_articles(file)]
    sources, pages = [], None
    if others := [file for file in files if file not in dumps]:
        sources.append(plan.add(f"read-{name}", entities.read_entities, others, id_column))
    if dumps:
        pages = plan.add(f"{name}-pages", wikipedia.read_pages, dumps)
        articles = plan.add(f"{name}-articles", wikipedia.annotate, pages)
        sources.append(plan.add(f"{name}-titles", wikipedia.list_titles, pages))
        sources.append(plan.add(f"{name}-links", wikipedia.count_links, articles, False))
    return sources, pages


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
        rows = sorted(run, key=lambda row: (not row["is_listed"], row["place"]))
        if not (rows[0]["is_listed"] or (unlisted and any(row["aliases"] for row in rows))):
            yield Rejected("referred to, but not in the knowledge base", id, len(rows))
            continue
        if len(rows) > 1:
            yield Rejected("joined to another row of its entity", id, len(rows) - 1)
        pairs = dict.fromkeys((a["name"], a["value"]) for row in rows for a in row["attributes"])
        counts: Counter[str] = Counter() if pairs else Counter({id: 1})
        for alias in (alias for row in rows for alias in row["aliases"]):
            counts[alias["text"]] += alias["count"]
        yield {
            "id": id,
            "attributes": [{"name": n, "value": v} for n, v in pairs or [("name", id)]],
            "aliases": [{"text": text, "count": count} for text, count in counts.items()],
            "also": sorted({other for row in rows for other in row["also"]} - {id}),
        }
