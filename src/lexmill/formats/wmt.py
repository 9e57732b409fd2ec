"""WMT's files of word-level quality: a line for each sentence in `.src`, `.mt` and the tags'."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import IO

import pyarrow as pa

from lexmill.formats.blocks import read_table
from lexmill.formats.records import bounded_lines
from lexmill.runtime import reading
from lexmill.runtime.compression import plain_name
from lexmill.runtime.dumps import Source
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

KINDS = ("source", "word", "gap")
SOURCE_NAMES, MT_NAMES = ("src", "source", "original"), ("mt", "translation", "tgt", "target")
"""Of a table's columns."""
TAG_FILES = ("tags", "source_tags", "word_tags", "gap_tags")
TAGS = pa.schema({f"{kind}_tags": pa.list_(pa.string()) for kind in KINDS})
SCHEMA = pa.schema([*pa.schema(dict.fromkeys(["id", "text", "pair"], pa.string())), *TAGS])
_PART = re.compile(r"(.*?[./])(src|mt|tags|source_tags|src_tags|word_tags|gap_tags)(\.txt)?", re.I)
_TAGS = {"OK": "OK", "BAD": "BAD", "0": "OK", "1": "BAD"}

Parts = Mapping[str, InputFile]
"""The files of one set, by their extensions."""


def group_files(files: Iterable[InputFile]) -> Mapping[str, Parts]:
    """By what their paths share. Others, such as `.pe` and `.hter`, are left out."""
    sets: dict[str, dict[str, InputFile]] = {}
    for file in files:
        if match := _PART.fullmatch(plain_name(str(file))):
            own, part = (
                sets.setdefault(match[1].removesuffix("."), {}),
                match[2].lower().replace("src_", "source_"),
            )
            if own.setdefault(part, file) != file:
                raise UserError(f"{own[part]} and {file} are both a set's .{part}. Name one.")
    return sets


def require_parts(stem: str, parts: Parts, *, labelled: bool) -> Parts:
    """Those that are to be read."""
    targets = (
        ["word_tags", "gap_tags"] if "word_tags" in parts and "tags" not in parts else ["tags"]
    )
    needed = ["src", "mt", *["source_tags", *targets] * labelled]
    if missing := [f".{part}" for part in needed if part not in parts]:
        raise UserError(f"{stem} lacks {' and '.join(missing)}. Name all its files: '{stem}.*'.")
    return {part: parts[part] for part in needed}


def unlabelled(sets: Mapping[str, Parts], files: Sequence[InputFile]) -> list[Parts]:
    """The texts of each set. All of `files` must belong to one."""
    for file in files:
        if not str(file).startswith(tuple(sets)):
            raise UserError(
                f"{file} is neither .src nor .mt. Give only such files, or only others."
            )
    return [require_parts(stem, own, labelled=False) for stem, own in sets.items()]


@step(version=1)
def read_sets(here: Step, sets: Sequence[Parts]) -> Facts:
    sources = {tuple(parts.values()): parts for parts in sets}
    return read_table(here, SCHEMA, partial(_read_source, sources), list(sources))


def words_of(line: str) -> list[str]:
    """A no-break space is part of a word."""
    return re.findall(r"[^ \t\r\n]+", line)


def read_wmt(parts: Parts) -> Iterator[Row]:
    """Rows of `text` and `pair`, and with files of tags, `KIND_tags` for each kind."""
    with ExitStack() as stack:
        texts = [
            bounded_lines(stack.enter_context(reading.open_text(f)), str(f)) for f in parts.values()
        ]
        blank: list[Row] = []
        for number, lines in enumerate(itertools.zip_longest(*texts), 1):
            words = {part: words_of(line or "") for part, line in zip(parts, lines, strict=True)}
            if len(parts) > 2 and not _is_matched(words):  # perhaps no-break spaces do part them
                parted = {part: " ".join(own).split() for part, own in words.items()}
                words = parted if _is_matched(parted) else words
            row = {"id": f"{parts['src'].name}:{number}"}
            row |= {"text": " ".join(words["src"]), "pair": " ".join(words["mt"])}
            if not any(words.values()):  # a line of its own, unless only such follow
                blank += [row] * (len(parts) == 2)
                continue
            if None in lines:
                short = list(parts.values())[lines.index(None)]
                raise UserError(f"{short} ends at line {number - 1}, and its other files go on.")
            yield from blank
            yield row | (_tags(parts, words, number) if len(parts) > 2 else {})
            blank = []


def merged[T](gaps: Sequence[T], words: Sequence[T]) -> list[T]:
    """A gap, a word, a gap and so on."""
    return [*itertools.chain(*zip(gaps, words, strict=False)), *gaps[-1:]]


def write_tags(part: str, stream: IO[bytes], rows: Iterable[Row]) -> None:
    """A row without tags gives an empty line."""
    for row in rows:
        tags = (
            merged(row["gap_tags"] or [], row["word_tags"] or []) if part == "tags" else row[part]
        )
        stream.write(f"{' '.join(tags or ())}\n".encode())


def _read_source(sets: Mapping[Source, Parts], source: Source) -> Iterator[Row]:
    return read_wmt(sets[source])


def _sizes(words: Mapping[str, list[str]]) -> dict[str, int]:
    """How many tags each file needs for a line."""
    source, mt = len(words["src"]), len(words["mt"])
    return {"source_tags": source, "tags": 2 * mt + 1, "word_tags": mt, "gap_tags": mt + 1}


def _is_matched(words: Mapping[str, list[str]]) -> bool:
    return all(len(words[part]) == size for part, size in _sizes(words).items() if part in words)


def _tags(parts: Parts, words: Mapping[str, list[str]], number: int) -> Row:
    sizes, tags = _sizes(words), {}
    for part in sorted(sizes.keys() & parts.keys()):
        place, found = f"{parts[part]}, line {number}", words[part]
        if wrong := [tag for tag in found if tag.upper() not in _TAGS]:
            raise UserError(f"{place}: {wrong[0][:60]!r} is neither OK nor BAD.")
        if len(found) != sizes[part]:
            count = len(words["src" if part == "source_tags" else "mt"])
            raise UserError(
                f"{place}: {count} words need {sizes[part]} tags, and it has {len(found)}."
            )
        tags[part] = [_TAGS[tag.upper()] for tag in found]
    if both := tags.pop("tags", None):
        tags |= {"gap_tags": both[::2], "word_tags": both[1::2]}
    return tags
