"""Files and folders on any fsspec store, written without half-done files."""

import functools
import json
import os
import posixpath
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, cast

import fsspec
from fsspec.implementations.local import LocalFileSystem

from lexmill.runtime import faults
from lexmill.runtime.errors import UserError
from lexmill.runtime.errors import redact as redact

taken_over: set[str] = set()
"""Folders whose lease this process has lost. It may touch them no more."""


def locate(uri: str) -> tuple[Any, str]:
    """The file system of a URI, and the path on it."""
    for folder in tuple(taken_over):
        if f"{uri}/".startswith(f"{folder}/"):
            raise UserError(f"Another run has taken over {folder}.")
    # `remote` tries again by itself, and the two counts would multiply.
    options = {"retries": 0} if uri.startswith(("http://", "https://")) else {}
    try:
        # Another process may have written since the last listing.
        filesystem, path = fsspec.url_to_fs(uri, **options)
        filesystem.invalidate_cache()
    except (ImportError, ValueError) as error:
        raise UserError(f"Cannot open {redact(uri)}: {error}") from None
    return filesystem, path


@contextmanager
def located(uri: str) -> Iterator[tuple[Any, str]]:
    """`locate`, for a block in which a failure of the disk or the store is a `StorageFault`."""
    with faults.named(uri):
        yield locate(uri)


def is_local(uri: str) -> bool:
    return isinstance(locate(uri)[0], LocalFileSystem)


def absolute(uri: str) -> str:
    """A form of `uri` that means the same in any working directory."""
    return locate(uri)[1] if is_local(uri) else uri.rstrip("/")


def lies_in(uri: str, folder: str) -> bool:
    """A folder lies in itself. A relative name, such as a model's on a hub, lies in none."""
    return bool(those_in([uri], folder))


def those_in(uris: Iterable[str], folder: str) -> set[str]:
    """`lies_in` for many files. The links that lead to a folder are followed once."""
    parent_of = functools.cache(os.path.realpath)

    def real(uri: str) -> str:
        parent, name = os.path.split(uri)
        if not os.path.isabs(uri):
            return uri
        is_plain = name not in ("", ".", "..") and not os.path.islink(uri)
        return os.path.join(parent_of(parent), name) if is_plain else os.path.realpath(uri)

    outer = f"{real(folder)}/"
    return {uri for uri in uris if f"{real(uri)}/".startswith(outer)}


def is_uploaded(path: str) -> bool:
    """Whether a local path lies in the throwaway copy that Ray makes of `--working-dir`."""
    return "/runtime_resources/working_dir_files/" in path


@contextmanager
def write_atomically(uri: str) -> Iterator[IO[bytes]]:
    """Writes a file that appears whole or not at all."""
    with located(uri) as (filesystem, path):
        folder, name = posixpath.split(path)
        filesystem.makedirs(folder, exist_ok=True)
        draft = f"{folder}/.{name}.{uuid.uuid4().hex[:8]}.draft"
        try:
            with filesystem.open(draft, "wb") as stream:
                yield stream
            filesystem.mv(draft, path)
        except BaseException:
            with suppress(Exception):  # the first error is the one to tell
                filesystem.rm_file(draft)
            raise


def write_text(uri: str, text: str) -> None:
    with write_atomically(uri) as stream:
        stream.write(text.encode())


def write_json(uri: str, value: Any) -> None:
    write_text(uri, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_bytes(uri: str) -> bytes:
    with located(uri) as (filesystem, path):
        return cast(bytes, filesystem.cat_file(path))


def read_json(uri: str) -> Any:
    return json.loads(read_bytes(uri))


def exists(uri: str) -> bool:
    with located(uri) as (filesystem, path):
        return bool(filesystem.exists(path))


def require_reachable(uri: str) -> None:
    """So that missing credentials or a wrong address show as such, and not in the midst of work."""
    filesystem, path = locate(uri)
    try:
        filesystem.exists(path)
    except Exception as error:  # each store has error types of its own
        raise UserError(f"Cannot reach {uri}: {error}.") from None


def is_folder(uri: str) -> bool:
    with located(uri) as (filesystem, path):
        return bool(filesystem.isdir(path))


def names_in(folder: str) -> list[str]:
    """The names of a folder's entries; none if it does not exist."""
    with located(folder) as (filesystem, path):
        entries = filesystem.ls(path, detail=False) if filesystem.isdir(path) else []
    return sorted(posixpath.basename(entry.rstrip("/")) for entry in entries)


def remove(uri: str) -> None:
    with located(uri) as (filesystem, path):
        if not filesystem.exists(path):
            return
        if isinstance(filesystem, LocalFileSystem) and os.path.isdir(path):
            shutil.rmtree(path)
        else:
            filesystem.rm(path, recursive=True)


def files_under(folder: str) -> list[str]:
    """At any depth. Each is what follows `folder` in the file's URI."""
    with located(folder) as (filesystem, path):
        return [name[len(path) :] for name in filesystem.find(path)]


def is_draft(name: str) -> bool:
    return bool(re.search(r"\.[0-9a-f]{8}\.draft$", name))


def remove_drafts(folder: str) -> None:
    """Those that killed writers left."""
    with located(folder) as (filesystem, path):
        for name in filter(is_draft, filesystem.find(path)):
            filesystem.rm_file(name)


def copy_file(source: str, target: str) -> None:
    """Between any two stores."""
    with (
        located(source) as (filesystem, path),
        filesystem.open(path, "rb") as old,
        write_atomically(target) as new,
    ):
        shutil.copyfileobj(old, new, 4 << 20)


def copy_folder(source: str, target: str) -> None:
    for name in files_under(source):
        copy_file(source + name, target + name)


def replace_folder(folder: str, parts: Mapping[str, str]) -> None:
    """Makes it of other folders, each at its place in it.

    A model loads without its tokenizer or its card, and then answers wrongly. It does not load
    without its `config.json`, so that goes first and comes last.
    """
    remove(seal := f"{folder}/config.json")
    remove(folder)
    sources = {
        f"{folder}/{place}".rstrip("/") + name: source + name
        for source, place in parts.items()
        for name in files_under(source)
    }
    for target in sorted(sources, key=lambda own: own == seal):
        copy_file(sources[target], target)


@contextmanager
def reading_folder(uri: str) -> Iterator[Path]:
    """A local folder with the content of `uri`, for libraries that need one."""
    if is_local(uri):
        yield Path(absolute(uri))
        return
    with tempfile.TemporaryDirectory() as folder:
        copy_folder(uri, folder)
        yield Path(folder)


@contextmanager
def writing_folder(uri: str) -> Iterator[Path]:
    """A local folder whose content ends up under `uri`."""
    if is_local(uri):
        with faults.named(uri):
            (local := Path(absolute(uri))).mkdir(parents=True, exist_ok=True)
            for draft in local.glob(".tmp??????"):  # of safetensors, in a killed attempt
                draft.unlink()
            yield local
        return
    with tempfile.TemporaryDirectory() as folder, faults.named(folder):
        yield Path(folder)
        copy_folder(folder, uri)
