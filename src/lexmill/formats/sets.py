"""A recipe's sets of rows: their names, its bundled sample, and shares of them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib import resources

from lexmill.formats.records import column_key
from lexmill.runtime import shards, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.progress import log
from lexmill.runtime.settings import override
from lexmill.runtime.steps import Facts, Plan, Step, step
from lexmill.runtime.tables import Row


def named_sets(patterns: Sequence[str], side: str = "test") -> dict[str, tuple[str]]:
    """Each path as a set of its own, by its name."""
    return {name: (own,) for name, own in zip(set_names(patterns, side), patterns, strict=True)}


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


def require_apart(sides: Mapping[str, Sequence[str]]) -> None:
    """No file of `data.train` may be one of another side's too."""
    files = {side: {file.uri for file in find_inputs(own)} for side, own in sides.items()}
    for side in sorted(files.keys() - {"train"}):
        for uri in sorted(files["train"] & files[side]):
            raise UserError(f"{uri} is in both data.train and data.{side}. Name each side's own.")


def sample_folder(package: str) -> str:
    """Of a recipe's bundled files."""
    log.info("No data is given, so this runs on a bundled, model-written sample.")
    return str(resources.files(package) / "sample")


def or_sample[D](data: D, package: str, **files: str) -> D:
    """A recipe's data settings, with these files of its sample if the first one is not given."""
    needed = next(iter(files))
    if getattr(data, needed):
        return data
    for name in sorted({*files, "dev", "test"}):
        if getattr(data, name, ()):
            raise UserError(f"There is no data.{needed} to go with data.{name}.")
    folder = sample_folder(package)
    return override(data, {key: [f"{folder}/{name}"] for key, name in files.items()})


@step(version=1)
def take_share(here: Step, rows: Step, start: float, end: float, seed: int) -> Facts:
    """The rows whose texts' hashes lie between two shares, so equal texts stay together."""
    select = partial(_between, start, end, seed)
    return shards.map_table(here, tables.schema_of(rows), rows, select)


def plan_held_out(plan: Plan, rows: Step, count: int, seed: int) -> tuple[Step, Step | None]:
    """The rows to train on, and about `count` others, but a fifth at most."""
    if not count:
        return rows, None
    rest = plan.add(f"{rows.name}-rest", hold_out, rows, count, seed, False)
    return rest, plan.add(f"{rows.name}-dev", hold_out, rows, count, seed, True)


@step(version=1)
def hold_out(here: Step, rows: Step, count: int, seed: int, is_dev: bool) -> Facts:
    share = min(count / max(tables.count_rows(rows), 1), 0.2)
    return take_share(here, rows, *((0.0, share) if is_dev else (share, 1.0)), seed)


def _between(start: float, end: float, seed: int, rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        text = row["text"] if "text" in row else row["src"]
        if start <= shards.stable_hash(f"{seed} {text}") / 2**63 < end:
            yield row
