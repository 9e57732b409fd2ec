"""The files that `ingest` and `curate` read: none of their own output, and no unfinished table."""

from collections.abc import Sequence

from lexmill.corpus_commands.output import RECORD
from lexmill.runtime import cluster, reading, storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import MANIFEST


def find_inputs(patterns: Sequence[str], out: str, kind: str) -> tuple[InputFile, ...]:
    # One Moses file may be the source of several targets.
    files = reading.find_files(patterns, repeats=kind == "opus", outside=cluster.durable(out))
    shards = (file.uri for file in files if not file.uri.startswith("http"))
    for folder in {uri.rpartition("/part-")[0] for uri in shards if "/part-" in uri}:
        if storage.exists(f"{folder}/{RECORD}") and not storage.exists(f"{folder}/{MANIFEST}"):
            raise UserError(f"{folder} is not finished. Run its command again first.")
    return files
