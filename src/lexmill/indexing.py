"""`lexmill index`: builds an index of a knowledge base, or adds and removes entities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from lexmill.formats import entities
from lexmill.formats.archives import each_member
from lexmill.inference.settings import LISTING
from lexmill.retrieval.settings import DEFAULT_ENCODER, Indexing
from lexmill.runtime import cluster, settings, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.outputs import claimed, find_inputs
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Plan, Step

if TYPE_CHECKING:
    from lexmill.retrieval.listing import Listing

RECORD = "_index.json"


@dataclass(frozen=True)
class Settings(Indexing, entities.Columns):
    encoder: str = DEFAULT_ENCODER
    pageless: bool = False
    """Whether what a Wikipedia dump links to, but has no page for, is an entity."""
    overwrite: bool = False
    ray: cluster.RayUse = "auto"


def build(inputs: Sequence[str], out: str, changes: Mapping[str, Any]) -> Facts:
    """Returns the number of `entities`, the `kinds` of the parts, and the rows `rejected`."""
    chosen, plan = settings.override(Settings(), changes), Plan(cluster.durable(out))
    files = find_inputs(inputs)

    from lexmill.retrieval import building
    from lexmill.retrieval.encoder import find_encoder
    from lexmill.retrieval.listing import Listing

    tables_read = _plan_entities(plan, files, chosen)
    index = building.plan_index(
        plan, "index", tables_read[-1], find_encoder(chosen.encoder), chosen
    )
    with claimed(plan.out, RECORD, {}):
        if storage.exists(f"{plan.out}/{LISTING}") and not chosen.overwrite:
            if (listing := Listing.read(plan.out)).built != index.digest:
                raise UserError(
                    f"--out {storage.redact(out)} holds the index of other inputs or settings. "
                    "Give new entities with --add, name a new folder, or add overwrite=yes."
                )
            return _finish(plan, listing, [])
        with cluster.session(chosen.ray):
            plan.run()
        return _finish(plan, building.listing_of(index)[1], tables_read)


def change(
    add: Sequence[str], remove: Sequence[str], out: str, changes: Mapping[str, Any]
) -> Facts:
    """Removes the ids that the files `remove` list. Each entity in `add` replaces any of its id."""
    chosen, plan = settings.override(Settings(), changes), Plan(cluster.durable(out))
    if fixed := sorted({"encoder", "max_length", "context"} & {key.lower() for key in changes}):
        raise UserError(f"{fixed[0]} was settled when the index was built. Leave it out.")
    ids = list(each_member(partial(entities.read_ids, chosen.id_column), find_inputs(remove)))

    from lexmill.retrieval.listing import Listing

    Listing.read(plan.out)
    if not storage.exists(f"{plan.out}/{RECORD}"):
        raise UserError(f"{storage.redact(out)} belongs to a run. Build one with `lexmill index`.")
    tables_read = _plan_entities(plan, find_inputs(add), chosen) if add else []
    with claimed(plan.out, RECORD, {}):
        before = Listing.read(plan.out)
        listing, removed = before.without(plan.out, ids)
        facts: Facts = {"removed": len(removed), "unknown": sorted(set(ids) - removed)}
        if add:
            listing, replaced = _add(plan, listing, tables_read[-1], chosen)
            facts |= {"added": tables.count_rows(tables_read[-1]) - replaced, "replaced": replaced}
        return facts | _finish(plan, listing, tables_read, before)


def _add(plan: Plan, listing: "Listing", new: Step, chosen: Settings) -> tuple["Listing", int]:
    from lexmill.retrieval import building, kb

    counted = plan.add("index-attributes", kb.count_attributes, [new])
    built = building.plan_parts(
        plan, "index", new, listing.model(plan.out), listing.weights, chosen
    )
    with cluster.session(chosen.ray):
        plan.run()
    firsts = {
        row["id"]: row["attributes"][0]["name"]
        for row in tables.read_rows(new, ["id", "attributes"])
    }
    listing, replaced = listing.without(plan.out, firsts)
    for id in (id for id in sorted(replaced) if entities.ALIASES.fullmatch(firsts[id])):
        raise UserError(f"Aliases alone would replace all of {id!r}. Add its own row with them.")
    attributes = (*dict.fromkeys([*listing.attributes, *counted.facts()["attributes"]]),)
    parts = listing.parts + building.listed_parts(built)
    return replace(listing, attributes=attributes[: kb.MAX_ATTRIBUTES], parts=parts), len(replaced)


def _plan_entities(plan: Plan, files: Sequence[InputFile], chosen: Settings) -> list[Step]:
    """The tables that are read, and last the one that joins them."""
    from lexmill.retrieval import kb

    sources = kb.plan_sources(
        plan, "kb", files, entities.Columns(chosen.id_column, chosen.name_column)
    )
    return [*sources, plan.add("entities", kb.join_entities, sources, chosen.pageless)]


def _finish(
    plan: Plan, listing: "Listing", tables_read: Sequence[Step], before: "Listing | None" = None
) -> Facts:
    """Publishes the listing, and clears away what neither it nor the one `before` needs.

    A service may still be opening that one.
    """
    rejected = {
        f"{why}, such as {facts['samples'][why][0]}": count
        for facts in (table.facts() for table in tables_read)
        for why, count in facts["rejected"].items()
    }
    listing.write(plan.out)
    needed = {
        "/".join(path.split("/")[:2]) for own in (listing, before) if own for path in own.paths()
    }
    for folder in ("steps", "removed"):
        for name in storage.names_in(f"{plan.out}/{folder}"):
            if f"{folder}/{name}" not in needed:
                storage.remove(f"{plan.out}/{folder}/{name}")
    kinds = [part.kind for part in listing.parts]
    return {"entities": listing.count(plan.out), "kinds": kinds, "rejected": rejected}
