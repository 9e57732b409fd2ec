"""XCES: a file of links between sentence ids, and a zip of XML documents for each language."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from lexmill.corpora import blocks
from lexmill.corpora.opus import common, tmx
from lexmill.formats.archives import open_zipped, reporting_damage
from lexmill.runtime import reading
from lexmill.runtime.compression import plain_name
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.tables import Outcome, Rejected

MISSING_DOCUMENT = "missing document"
MISSING_SENTENCE = "missing sentence"

_CORPUS_FOLDERS = re.compile(r"^(?:[^/]+/)?(raw|xml|parsed)/")


@dataclass(frozen=True)
class _Document:
    """`xml` is None for a document that its language's zip lacks."""

    place: str
    language: str | None
    xml: bytes | None


@dataclass(frozen=True)
class _Pair:
    """Two documents, and for each link the sentence ids in the one and in the other."""

    first: int
    src: _Document
    tgt: _Document
    links: list[tuple[str, str]]


@dataclass(frozen=True)
class Documents:
    name: str
    pairs: list[_Pair]


class _Shelf:
    """The documents of some zips, by the names that alignments use: de/1988.xml.gz."""

    def __init__(self, archives: dict[InputFile, zipfile.ZipFile]) -> None:
        self.archives = archives
        self.members: dict[str, list[tuple[InputFile, str]]] = {}
        for file, archive in archives.items():
            for name in archive.namelist():
                key = plain_name(_CORPUS_FOLDERS.sub("", name))
                self.members.setdefault(key, []).append((file, name))
        self.languages = set(map(_language_of, self.members))

    def fetch(self, name: str, alignment: InputFile) -> _Document:
        language = _language_of(name)
        if language not in self.languages:
            raise UserError(f"{alignment} links to {name}. Give the zip of that language too.")
        members = self.members.get(plain_name(name), [])
        if not members:
            return _Document(name, language, None)
        (file, member), *others = [m for m in members if "raw" in m[1].split("/")[:2]] or members
        if others:
            raise UserError(f"{name} is in {file} and in {others[0][0]}. Give only one of them.")
        with reporting_damage(file), open_zipped(self.archives[file], member, str(file)) as stream:
            xml = reading.decompressed(stream).read(blocks.MAX_RECORD_BYTES + 1)
        if len(xml) > blocks.MAX_RECORD_BYTES:
            raise UserError(f"{file}/{member} is over 256 MiB. Use this corpus's Moses files.")
        return _Document(f"{file}/{member}", language, xml)


def _language_of(document: str) -> str | None:
    folder, slash, _ = document.partition("/")
    return folder.lower() if slash else None


def cut(
    alignment: InputFile, zips: Sequence[InputFile], languages: tuple[str, ...]
) -> Iterator[Documents]:
    pairs: list[_Pair] = []
    size, first = 0, 1
    with ExitStack() as stack:
        shelf = _Shelf({file: stack.enter_context(common.open_zip(file)) for file in zips})
        for src_name, tgt_name, links in _groups(alignment, languages):
            src, tgt = shelf.fetch(src_name, alignment), shelf.fetch(tgt_name, alignment)
            pairs.append(_Pair(first, src, tgt, links))
            first += len(links)
            size += len(src.xml or b"") + len(tgt.xml or b"") + 16 * len(links)
            if size >= blocks.BLOCK_BYTES:
                yield Documents(alignment.name, pairs)
                pairs, size = [], 0
    if pairs:
        yield Documents(alignment.name, pairs)


def _groups(
    alignment: InputFile, languages: tuple[str, ...]
) -> Iterator[tuple[str, str, list[tuple[str, str]]]]:
    """The source document, the target document and the links of each group."""
    links: list[tuple[str, str]] = []
    with reading.open_bytes(alignment) as stream:
        for element in tmx.elements(stream, str(alignment), "link", "linkGrp"):
            if element.tag.endswith("link"):
                src_ids, _, tgt_ids = element.get("xtargets", "").partition(";")
                links.append((src_ids, tgt_ids))
                continue
            src, tgt = (_document_name(element, key, alignment) for key in ("fromDoc", "toDoc"))
            codes = (_language_of(src) or "", _language_of(tgt) or "")
            if languages and common.pick_languages(codes, languages, str(alignment)) != codes:
                src, tgt, links = tgt, src, [(right, left) for left, right in links]
            yield src, tgt, links
            links = []


def _document_name(group: Any, key: str, alignment: InputFile) -> str:
    name = group.get(key) or group.getroottree().getroot().get(key)
    if not name:
        raise UserError(f"{alignment}, line {group.sourceline}: the linkGrp needs a {key}.")
    return str(name)


def parse(block: Documents) -> Iterator[Outcome]:
    for pair in block.pairs:
        if pair.src.xml is None or pair.tgt.xml is None:
            missing = pair.src if pair.src.xml is None else pair.tgt
            if pair.links:
                yield Rejected(MISSING_DOCUMENT, missing.place, len(pair.links))
            continue
        src_texts = _sentences(pair.src.xml, pair.src.place)
        tgt_texts = _sentences(pair.tgt.xml, pair.tgt.place)
        languages = {"src_lang": pair.src.language, "tgt_lang": pair.tgt.language}
        for number, (src_ids, tgt_ids) in enumerate(pair.links, pair.first):
            place = f"{block.name}:{number}"
            src, tgt = _joined(src_ids, src_texts), _joined(tgt_ids, tgt_texts)
            if src is None or tgt is None:
                yield Rejected(MISSING_SENTENCE, place)
            elif src and tgt:
                yield {"id": place, "src": src, "tgt": tgt, **languages}
            else:
                yield Rejected(common.EMPTY_SIDE, place)


def _sentences(xml: bytes, place: str) -> dict[str, str]:
    return {s.get("id"): _text(s) for s in tmx.elements(io.BytesIO(xml), place, "s")}


def _text(sentence: Any) -> str:
    """Tokens or lines, joined by spaces: the white space around them only lays the XML out."""
    parts = [word.text or "" for word in sentence.iter("{*}w")]
    parts = parts or "".join(sentence.itertext()).split("\n")
    return " ".join(filter(None, map(str.strip, parts)))


def _joined(ids: str, texts: dict[str, str]) -> str | None:
    try:
        return " ".join(filter(None, [texts[key] for key in ids.split()]))
    except KeyError:
        return None
