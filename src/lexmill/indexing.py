"""`lexmill index`: builds an index of a knowledge base, or adds and removes entities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from lexmill.formats import records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.entities import as_text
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
class Settings(Indexing):
    encoder: str = DEFAULT_ENCODER
    id_column: str = "id"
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
        facts = _finish(plan, building.listing_of(index)[1], tables_read)
        storage.remove(f"{plan.out}/removed")
        return facts


def change(
    add: Sequence[str], remove: Sequence[str], out: str, changes: Mapping[str, Any]
) -> Facts:
    """Removes the ids that the files `remove` list. Each entity in `add` replaces any of its id."""
    chosen, plan = settings.override(Settings(), changes), Plan(cluster.durable(out))
    if fixed := sorted({"encoder", "max_length", "context"} & {key.lower() for key in changes}):
        raise UserError(f"{fixed[0]} was settled when the index was built. Leave it out.")
    ids = list(each_member(lambda member: _ids(member, chosen.id_column), find_inputs(remove)))

    from lexmill.retrieval import building
    from lexmill.retrieval.listing import Listing

    Listing.read(plan.out)
    if not storage.exists(f"{plan.out}/{RECORD}"):
        raise UserError(f"{storage.redact(out)} belongs to a run. Build one with `lexmill index`.")
    with claimed(plan.out, RECORD, {}):
        listing, removed = Listing.read(plan.out).without(plan.out, ids)
        facts: Facts = {"removed": len(removed), "unknown": sorted(set(ids) - removed)}
        tables_read = _plan_entities(plan, find_inputs(add), chosen) if add else []
        if add:
            encoder, entities = listing.model(plan.out), tables_read[-1]
            built = building.plan_parts(plan, "index", entities, encoder, listing.weights, chosen)
            with cluster.session(chosen.ray):
                plan.run()
            new = [row["id"] for row in tables.read_rows(entities, ["id"])]
            listing, replaced = listing.without(plan.out, new)
            listing = replace(listing, parts=listing.parts + building.listed_parts(built))
            facts |= {"added": len(new) - len(replaced), "replaced": len(replaced)}
        return facts | _finish(plan, listing, tables_read)


def _plan_entities(plan: Plan, files: Sequence[InputFile], chosen: Settings) -> list[Step]:
    """The tables that are read, and last the one that joins them."""
    from lexmill.retrieval import kb

    sources, _ = kb.plan_sources(plan, "kb", files, chosen.id_column)
    return [*sources, plan.add("entities", kb.join_entities, sources, chosen.pageless)]


def _ids(member: Member, column: str) -> list[str]:
    key = records.column_key(column)
    try:
        return [as_text(r.get(key) or r.text(key)) for r in records.sound_records(member, [key])]
    except records.NoHeaderError:
        raise UserError(f"{member.place} must be a table with a column {column!r}.") from None


def _finish(plan: Plan, listing: "Listing", tables_read: Sequence[Step]) -> Facts:
    """Publishes the listing, and clears away the steps that it does not need."""
    rejected = {why: n for table in tables_read for why, n in table.facts()["rejected"].items()}
    listing.write(plan.out)
    needed = {folder.split("/")[1] for folder in listing.folders()}
    for name in set(storage.names_in(f"{plan.out}/steps")) - needed:
        storage.remove(f"{plan.out}/steps/{name}")
    kinds = [part.kind for part in listing.parts]
    return {"entities": listing.count(plan.out), "kinds": kinds, "rejected": rejected}
