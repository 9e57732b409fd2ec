"""Which files make up each stance set."""

import re
from collections.abc import Sequence

from lexmill.formats.records import column_key
from lexmill.recipes.stance.labels import ENGLISH, FOREIGN, known_set
from lexmill.recipes.stance.settings import Data
from lexmill.runtime.compression import plain_name
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.progress import log
from lexmill.runtime.reading import InputFile

Files = dict[str, list[InputFile]]
"""By the names of sets."""

_SPLIT = "(train|dev|test|valid|val)(?:ing|ation)?"
_EXTENSION = r"\.(?:jsonl?|[ct]sv|txt|parquet)"
_NO_NAME = rf"(?<![a-z])(?:{_SPLIT}(?![a-z])|\d+-of-\d+|^part-.*)|{_EXTENSION}$"


def find_sets(data: Data) -> tuple[Files, Files, Files]:
    """For training, for choosing the checkpoint, and for testing."""
    if not data.folder:
        train, dev, test = (_by_name(find_inputs(own)) for own in (data.train, data.dev, data.test))
        return train, dev, test
    found = _in_folder(data.folder)
    train = _named(found, "train", data.train or _english(list(found["train"])))
    dev = _named(found, "dev", data.dev or [name for name in train if name in found["dev"]])
    return train, dev, _named(found, "test", data.test or list(found["test"]))


def _by_name(files: Sequence[InputFile]) -> Files:
    """A file's name without its split names its set. Its folder's does where that says more."""
    by_place: dict[tuple[str, str], list[InputFile]] = {}
    for file in files:
        folder, _, name = plain_name(str(file)).lower().rpartition("/")
        by_place.setdefault((folder, column_key(re.sub(_NO_NAME, "", name))), []).append(file)
    folders, names = ([place[n] for place in by_place] for n in (0, 1))
    found: Files = {}
    for (folder, name), own in by_place.items():
        outer = column_key(folder.rpartition("/")[2])
        if not name or (known_set(outer) and not known_set(name)):
            name = outer if folders.count(folder) == 1 else f"{outer}_{name}".rstrip("_")
        elif names.count(name) > 1:
            name = f"{outer}_{name}"
        if found.setdefault(name, own) is not own:
            raise UserError(f"{found[name][0]} and {own[0]} name one set, {name!r}. Rename one.")
    return found


def _in_folder(folder: str) -> dict[str, Files]:
    found: dict[str, Files] = {"train": {}, "dev": {}, "test": {}}
    unread = []
    for file in find_inputs([folder]):
        name = plain_name(file.name).lower()
        if not (match := re.fullmatch(rf"(\w[^/]*)[-_. ]{_SPLIT}{_EXTENSION}", name)):
            unread.append(file.name)
            continue
        own = found.get(match[2], found["dev"]).setdefault(column_key(match[1]), [file])
        if own != [file]:
            raise UserError(f"{own[0]} and {file.name} are one split of one set. Move one away.")
    note = f"Only files named as SET-SPLIT.json are read, and not {', '.join(unread)[:300]}."
    if not found["train"]:
        raise UserError(f"data.folder has no training file. {note * bool(unread)}".rstrip())
    if unread:
        log.info(note)
    return found


def _english(names: list[str]) -> list[str]:
    """Those known to be, or if there are none, all that are not known to be in another language."""
    chosen = [name for name in names if known_set(name) in ENGLISH]
    chosen = chosen or [name for name in names if known_set(name) not in FOREIGN]
    if rest := [name for name in names if name not in chosen]:
        log.info("Not trained on, unless data.train names them: %s.", ", ".join(rest))
    return chosen


def _named(found: dict[str, Files], side: str, names: Sequence[str]) -> Files:
    """A name may ask for another split, as `nlpcc-dev` does."""
    chosen: Files = {}
    for given in names:
        name, _, split = (key := column_key(given)).rpartition("_")
        name, split = (name, split) if split in found else (key, side)
        if name not in found[split]:
            raise UserError(
                f"With data.folder, data.{side} names sets, and {given!r} has no {split} file. "
                + (suggest(name, found[split]) if found[split] else "No set has.")
            )
        chosen.setdefault(name, []).extend(found[split][name])
    return chosen
