"""Steps on tables of documents that both linking recipes take."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib import resources

from lexmill.formats import linked
from lexmill.formats.records import column_key
from lexmill.inference.settings import LINKER_CARD
from lexmill.retrieval.building import listing_of
from lexmill.retrieval.index import Index
from lexmill.runtime import shards, storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log
from lexmill.runtime.steps import Facts, Step, step, write_versioned
from lexmill.runtime.tables import Row


def open_index(index: Step) -> Index:
    """One that `plan_index` made."""
    return Index(*listing_of(index))


def set_names(patterns: Sequence[str]) -> list[str]:
    """`test` for one set of files. Several add the shortest ends that tell their paths apart."""
    if len(patterns) < 2:
        return ["test"] * len(patterns)
    paths = [re.sub(r"\.[^/]*$", "", storage.redact(p).rstrip("/*")).split("/") for p in patterns]
    for depth in range(1, max(map(len, paths), default=0) + 2):
        names = [column_key(" ".join(path[-depth:])) for path in paths]
        if len(set(names)) == len(names) and all(names):
            short = [name.removesuffix("_test") for name in names]
            return [f"test-{name}" for name in (short if len(set(short)) == len(names) else names)]
    raise UserError(f"Two of {', '.join(map(storage.redact, patterns))} have one name. Rename one.")


def sample_files(package: str, names: Mapping[str, str]) -> dict[str, list[str]]:
    """The settings that name a recipe's bundled files."""
    log.info("No data is given, so this runs on a bundled, model-written sample.")
    return {key: [str(resources.files(package) / "sample" / name)] for key, name in names.items()}


@step(version=1)
def take_share(here: Step, documents: Step, start: float, end: float, seed: int) -> Facts:
    """The documents whose texts' hashes lie between two shares, so equal texts stay together."""
    select = partial(_between, start, end, seed)
    return shards.map_table(here, linked.SCHEMA, documents, select)


@step(version=1)
def write_card(here: Step, recipe: str, ranker: Facts) -> Facts:
    write_versioned(here.path(f"files/{LINKER_CARD}"), {"recipe": recipe, "ranker": ranker})
    return {}


def _between(start: float, end: float, seed: int, documents: Iterator[Row]) -> Iterator[Row]:
    for document in documents:
        if start <= shards.stable_hash(f"{seed} {document['text']}") / 2**63 < end:
            yield document
