"""Parallel text as OPUS ships it: Moses files, Moses zips, TMX, and XCES alignments with zips."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

import pyarrow as pa

from lexmill.corpora.opus import common, moses, tmx, xces
from lexmill.runtime import reading
from lexmill.runtime.compression import plain_name
from lexmill.runtime.dumps import Reader, Source
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.tables import Output

SCHEMA = pa.schema([(name, pa.string()) for name in ("id", "src", "tgt", "src_lang", "tgt_lang")])

Block = moses.Lines | tmx.Units | xces.Documents
_Kind = Literal["lines", "moses zip", "tmx", "alignment", "sentence zip"]
_HEAD_BYTES = 1 << 16


def reader(languages: tuple[str, ...]) -> Reader:
    """`languages` is empty, or the source and target codes."""
    codes = tuple(code.lower() for code in languages)
    if codes and (len(codes) != 2 or codes[0] == codes[1]):
        raise UserError(
            f"Give two different languages, the source and the target, not {', '.join(languages)}."
        )
    return Reader(SCHEMA, partial(_cut, languages=codes), _parse)


def sources(files: Sequence[InputFile]) -> list[Source]:
    """Groups files, given in the user's order, into those that are read together."""
    kinds = {file: _kind(file) for file in files}
    zips = sorted((file for file in kinds if kinds[file] == "sentence zip"), key=str)
    if zips and "alignment" not in kinds.values():
        raise UserError(f"{zips[0]} holds XCES sentences. Give their alignment (xx-yy.xml.gz) too.")
    found: list[Source] = []
    remaining = (file for file in files if kinds[file] != "sentence zip")
    for file in remaining:
        if kinds[file] == "lines":
            target = next(remaining, None)
            if target is None or kinds[target] != "lines":
                raise UserError(
                    f"{file} has no partner. Give each Moses source file, then its target file."
                )
            found.append((file, target))
        elif kinds[file] == "alignment":
            if not zips:
                raise UserError(f"{file} holds only links. Give the zips of both languages too.")
            found.append((file, *zips))
        else:
            found.append((file,))
    for source, times in Counter(found).items():
        if times > 1 or len(set(source)) < len(source):
            raise UserError(f"{source[0]} is given twice. Give it once.")
    return found


def _kind(file: InputFile) -> _Kind:
    with reading.open_bytes(file) as stream:
        head = next(common.without_bom(stream, str(file), _HEAD_BYTES), b"")
    name = plain_name(file.name).lower()
    if head.startswith(b"PK\x03\x04") or name.endswith(".zip"):
        return _zip_kind(file)
    root = re.match(rb"\s*(?:<[?!][^>]*>\s*)*+<(\w+)", tmx.blanked(head))
    tag = root[1] if root else b""
    if tag == b"cesAlign":
        return "alignment"
    if tag == b"tmx" or name.endswith(".tmx") or b"<!DOCTYPE tmx" in head[:200]:
        return "tmx"
    if name.endswith(".xml") or head[257:262] == b"ustar":
        raise UserError(f"{file} is not Moses text, TMX, an XCES alignment or an OPUS zip.")
    return "lines"


def _zip_kind(file: InputFile) -> _Kind:
    with common.open_zip(file) as archive:
        names = archive.namelist()
    if len(moses.zipped_sides(names)) > 1:
        return "moses zip"
    if any(plain_name(name).endswith(".xml") for name in names):
        return "sentence zip"
    raise UserError(
        f"{file} holds neither Moses files (such as Corpus.de-en.de and Corpus.de-en.en) "
        "nor XCES sentences. Unpack it and name the files."
    )


def _cut(source: Source, languages: tuple[str, ...]) -> Iterator[Block]:
    first, *others = source
    match _kind(first):
        case "tmx":
            yield from tmx.cut(first, languages)
        case "alignment":
            yield from xces.cut(first, others, languages)
        case "moses zip":
            yield from moses.cut_zip(first, languages)
        case _:
            yield from moses.cut_files(first, others[0], languages)


def _parse(block: Block) -> Iterator[Output]:
    if isinstance(block, moses.Lines):
        return moses.parse(block)
    return tmx.parse(block) if isinstance(block, tmx.Units) else xces.parse(block)
