"""TMX translation memories. A block is the file's own opening, some whole units, and an ending."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from lxml import etree

from lexmill.corpora import blocks
from lexmill.corpora.opus import common
from lexmill.runtime import reading
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.tables import Outcome, Rejected

MISSING_LANGUAGE = "missing language"

_SAFE = {"resolve_entities": False, "load_dtd": False, "no_network": True}
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# These hold the formatting codes of the translated file, not its text.
_CODES = ("{*}bpt", "{*}ept", "{*}it", "{*}ph", "{*}ut")
_UNIT_START = re.compile(rb"<tu[\s/>]")
_NOT_MARKUP = re.compile(rb"<!(?:--.*?(?:-->|\Z)|\[CDATA\[.*?(?:\]\]>|\Z))", re.DOTALL)


@dataclass(frozen=True)
class Units:
    """A TMX document, and how many units and lines of the file were left out before its units."""

    file: InputFile
    languages: tuple[str, ...]
    encoding: str | None
    units_before: int
    lines_before: int
    xml: bytes


def elements(stream: IO[bytes], place: str, *tags: str) -> Iterator[Any]:
    """Streams the elements with these tags. Each is emptied once the next is asked for."""
    try:
        for _, element in etree.iterparse(stream, tag=[f"{{*}}{tag}" for tag in tags], **_SAFE):
            yield element
            element.clear()
            while element.getprevious() is not None and element.getparent() is not None:
                del element.getparent()[0]
    except etree.XMLSyntaxError as error:
        raise _damaged(place, error) from None


def _damaged(place: str, error: Any, lines_before: int = 0) -> UserError:
    # The parser's own line numbers count from the start of the block.
    problem = re.sub(r",? line \d+(, column \d+)?", "", str(error.msg)).strip()
    return UserError(
        f"{place} is cut short or not valid XML at line {(error.lineno or 1) + lines_before} "
        f"({problem}). Mend it or fetch it again."
    )


def blanked(xml: bytes) -> bytes:
    """`xml` with spaces for its comments and CDATA, in which a tag is no tag."""
    return _NOT_MARKUP.sub(lambda match: b" " * len(match[0]), xml)


def cut(file: InputFile, languages: tuple[str, ...]) -> Iterator[Units]:
    languages = _languages(file, languages)
    opening, held, units, lines = b"", b"", 0, 0
    with reading.open_bytes(file) as stream:
        # UTF-16 arrives as UTF-8, whatever it declares.
        encoding = "utf-8" if stream.peek().startswith(common.UTF16_MARKS) else None
        for chunk in common.without_bom(stream, str(file), blocks.BLOCK_BYTES):
            held += chunk
            markup = blanked(held)
            if (last := markup.rfind(b"</tu>")) < 0:
                if len(held) > blocks.MAX_RECORD_BYTES:
                    raise UserError(f"{file} has a unit of over 256 MiB, or is not TMX.")
                continue
            end = last + len(b"</tu>")
            first = None if opening else _UNIT_START.search(markup)
            start = first.start() if first else 0
            opening = opening or held[:start]
            xml = b"".join([opening, held[start:end], b"</body></tmx>"])
            yield Units(file, languages, encoding, units, lines, xml)
            units += len(_UNIT_START.findall(markup, start, end))
            lines += held.count(b"\n", start, end)
            held = held[end:]
    ending = Units(file, languages, encoding, units, lines, opening + held)
    # Parsing the ending here tells a whole file from one that was cut between two units.
    if _root(ending).find(".//{*}tu") is not None:
        yield ending


def _languages(file: InputFile, wanted: tuple[str, ...]) -> tuple[str, ...]:
    """Reads only until two languages are known, which is mostly the first unit."""
    codes: dict[str, None] = {}
    source, has_units = "", False
    with reading.open_bytes(file) as stream:
        for element in elements(stream, str(file), "header", "tu"):
            if etree.QName(element).localname == "header":
                source = element.get("srclang", "").lower()
                continue
            has_units = True
            codes |= dict.fromkeys(_segments(element))
            if all(_find_sides(codes, wanted)) if wanted else len(codes) > 1:
                break
    if not has_units:
        raise UserError(f"{file} holds no translation units. Check that it is the right file.")
    first = common.find_language(source, codes, "")
    picked = common.pick_languages(sorted(codes, key=lambda c: c != first), wanted, str(file))
    return wanted or picked


def _find_sides(codes: dict[str, Any], wanted: tuple[str, ...]) -> tuple[str | None, str | None]:
    src, tgt = wanted
    return common.find_language(src, codes, tgt), common.find_language(tgt, codes, src)


def _segments(unit: Any) -> dict[str, str]:
    """Language to text. Of two variants in one language, the first counts."""
    segments: dict[str, str] = {}
    for variant in unit.iterchildren("{*}tuv"):
        code = variant.get(_XML_LANG) or variant.get("lang")  # the latter in TMX 1.1
        if code:
            text = "".join(map(_text, variant.iterchildren("{*}seg")))
            segments.setdefault(code.lower(), text.strip())
    return segments


def _text(segment: Any) -> str:
    return "".join(segment.itertext()) if len(segment) else segment.text or ""


def _root(block: Units) -> Any:
    parser = etree.XMLParser(encoding=block.encoding, **_SAFE)
    try:
        return etree.fromstring(block.xml, parser)
    except etree.XMLSyntaxError as error:
        raise _damaged(str(block.file), error, block.lines_before) from None


def parse(block: Units) -> Iterator[Outcome]:
    root = _root(block)
    etree.strip_elements(root, *_CODES, with_tail=False)
    for number, unit in enumerate(root.iter("{*}tu"), block.units_before + 1):
        place = f"{block.file.name}:{number}"
        segments = _segments(unit)
        src_lang, tgt_lang = _find_sides(segments, block.languages)
        if src_lang is None or tgt_lang is None:
            yield Rejected(MISSING_LANGUAGE, place)
        elif (src := segments[src_lang]) and (tgt := segments[tgt_lang]):
            yield {"id": place, "src": src, "tgt": tgt, "src_lang": src_lang, "tgt_lang": tgt_lang}
        else:
            yield Rejected(common.EMPTY_SIDE, place)
