"""A recipe's sets of rows: their names, its bundled sample, and shares of them."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from importlib import resources

from lexmill.formats.records import column_key
from lexmill.runtime import shards, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row


def set_names(patterns: Sequence[str], side: str = "test") -> list[str]:
    """`side` for one set of files. Several add the shortest ends that tell their paths apart."""
    if len(patterns) < 2:
        return [side] * len(patterns)
    paths = [storage.redact(pattern).rstrip("/*") for pattern in patterns]
    # Files such as `verbs.gen_s.json.gz` differ only between their dots.
    for dropped in (r"\.[^/]*$", rf"^.*\.({side}_)?(?=\w+\.(json|tsv|txt))|\.(json|tsv|txt).*"):
        parts = [re.sub(dropped, "", path).split("/") for path in paths]
        for depth in range(1, max(map(len, parts)) + 1):
            names = [column_key(" ".join(own[-depth:])) for own in parts]
            short = [name.removesuffix(f"_{side}") for name in names]
            for own in (short, names):
                if len(set(own)) == len(own) and all(own):
                    return [f"{side}-{name}" for name in own]
    raise UserError(f"Two of {', '.join(map(storage.redact, patterns))} have one name. Rename one.")


def sample_folder(package: str) -> str:
    """Of a recipe's bundled files."""
    log.info("No data is given, so this runs on a bundled, model-written sample.")
    return str(resources.files(package) / "sample")


@step(version=1)
def take_share(here: Step, rows: Step, start: float, end: float, seed: int) -> Facts:
    """The rows whose texts' hashes lie between two shares, so equal texts stay together."""
    select = partial(_between, start, end, seed)
    return shards.map_table(here, tables.schema_of(rows), rows, select)


def _between(start: float, end: float, seed: int, rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        if start <= shards.stable_hash(f"{seed} {row['text']}") / 2**63 < end:
            yield row
