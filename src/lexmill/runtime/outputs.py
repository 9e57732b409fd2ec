"""Claims the folder that a command writes to, and keeps unfinished ones from being read."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from lexmill.runtime import cluster, faults, lease, reading, storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import MANIFEST, Facts, read_versioned, write_versioned

TABLE_RECORD = "_command.json"


def find_inputs(patterns: Sequence[str], **options: Any) -> tuple[reading.InputFile, ...]:
    """`reading.find_files`, but refuses a table of ours that is unfinished or of a later format."""
    files = reading.find_files(patterns, **options)
    shards = (file.uri for file in files if not file.uri.startswith("http"))
    for folder in {uri.rpartition("/part-")[0] for uri in shards if "/part-" in uri}:
        if storage.exists(f"{folder}/{TABLE_RECORD}"):
            if not storage.exists(f"{folder}/{MANIFEST}"):
                raise UserError(f"{folder} is not finished. Run its command again first.")
            read_versioned(f"{folder}/{MANIFEST}")
    return files


@contextmanager
def claimed(out: str, record: str, first: Facts) -> Iterator[None]:
    """Makes sure that a command overwrites nothing but its own earlier results.

    The file `record` marks the folder as the command's, and starts out holding `first`.
    """
    storage.require_reachable(marker := f"{out}/{record}")
    names = storage.names_in(out)
    if not all(name.startswith(".") for name in names) and not storage.exists(marker):
        raise UserError(
            f"--out {out} holds files that this command did not write. Name a new folder."
        )
    with faults.named(out), ExitStack() as stack:
        try:
            stack.enter_context(lease.exclusive(out))
            if not storage.exists(marker):
                write_versioned(marker, first)
        except OSError as error:
            raise UserError(f"Cannot write to --out {out}: {error.strerror or error}.") from None
        read_versioned(marker)
        for draft in filter(storage.is_draft, names):
            storage.remove(f"{out}/{draft}")
        stack.enter_context(cluster.sharing(marker))
        yield
