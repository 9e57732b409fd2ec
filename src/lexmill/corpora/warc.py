"""Web pages from WARC files, their text from WET files, and their links from WAT files."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import pyarrow as pa
from fastwarc.warc import ArchiveIterator, WarcRecordType
from w3lib.encoding import html_to_unicode

from lexmill.corpora import blocks
from lexmill.corpora.html import main_text
from lexmill.formats.archives import Member
from lexmill.runtime import reading, storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.tables import Outcome, Rejected, Row

MAX_PAGE_BYTES = 32 << 20
MAX_HEADER_BYTES = 1 << 20
SCHEMA = pa.schema(
    {
        **dict.fromkeys(["id", "url", "date", "text"], pa.string()),
        "outlinks": pa.list_(pa.struct({"url": pa.string(), "text": pa.string()})),
    }
)
_LENGTH = re.compile(rb"\ncontent-length:[ \t]*(\d{1,15})[ \t]*\r?\n", re.IGNORECASE)
_UNDECODED = re.compile(rb"[\0-\x08]|^[0-9a-fA-F]+\r\n")
_HOLDS_PAGE = re.compile(
    rb"\n(warc-type:\s*(response|conversion)|content-type:\s*application/json)", re.IGNORECASE
)


@dataclass
class Block:
    """Whole records that may hold a page, and counts of those passed over."""

    records: list[bytes] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    size: int = 0


def is_warc(member: Member) -> bool:
    return member.stream.peek().startswith(b"WARC/")


def cut(member: Member) -> Iterator[Block]:
    """Frames records by their lengths, which FastWARC does too, but without noticing a cut."""
    block, stream = Block(), member.stream
    while header := _header(member):
        if not (length := _LENGTH.search(header)):
            raise UserError(f"{member.place} is corrupt: a record has no Content-Length.")
        size = missing = int(length[1])
        if size <= MAX_PAGE_BYTES and _HOLDS_PAGE.search(header):
            block.records.append(body := header + stream.read(size))
            missing -= len(body) - len(header)
            block.size += len(body)
        else:
            block.passed_over["not a page" if size <= MAX_PAGE_BYTES else "over 32 MiB"] += 1
            while missing and (skipped := len(stream.read(min(missing, 1 << 20)))):
                missing -= skipped
        if missing:
            raise UserError(f"{member.place} is cut short inside a record. Fetch it again.")
        if block.size >= blocks.BLOCK_BYTES:
            yield block
            block = Block()
    if block.records or block.passed_over:
        yield block


def parse(block: Block) -> Iterator[Outcome]:
    for reason, count in block.passed_over.items():
        yield Rejected(reason, count=count)
    for data in block.records:
        try:
            try:
                yield _row(data, "all")
            except (OSError, ValueError):  # many crawls store a decoded body under its old headers
                yield _row(data, "none")
        except (OSError, ValueError, StopIteration) as error:
            yield Rejected("malformed record", f"{error}: {data[:200]!r}")


def listed_files(listing: InputFile, base_url: str, limit: int) -> list[InputFile]:
    """The first files of a crawl's `*.paths.gz`. They never change, so none is looked up."""
    with reading.open_text(listing) as lines:
        paths = [line.strip() for line in lines if line.strip()]
    if not limit:
        raise UserError(
            f"{listing} lists {len(paths):,} files. Read some with `lexmill ingest` and limit=."
        )
    base = storage.absolute(base_url)
    return [InputFile(path, 0, path, f"{base}/{path}") for path in paths[:limit]]


def _header(member: Member) -> bytes:
    """The next record's header lines; none at the end of the file."""
    while (line := member.stream.readline(MAX_HEADER_BYTES)) in (b"\r\n", b"\n"):
        pass
    if line and not b"WARC/".startswith(line[:5]):
        raise UserError(
            f"{member.place} is no WARC file, or corrupt: a record starts {line[:20]!r}."
        )
    header = bytearray(line)
    while header and line not in (b"\r\n", b"\n"):
        if not (line := member.stream.readline(MAX_HEADER_BYTES)) or len(header) > MAX_HEADER_BYTES:
            raise UserError(f"{member.place} is cut short inside a header. Fetch it again.")
        header += line
    return bytes(header)


def _row(data: bytes, decoding: Literal["all", "none"]) -> Outcome:
    stream = io.BytesIO(data + b"\r\n\r\n")
    record = next(ArchiveIterator(stream, parse_http=False, stream_detect=False))
    url = (record.headers.get("WARC-Target-URI") or "").strip("<>")
    row = {"id": record.record_id or url, "url": url, "date": record.headers.get("WARC-Date")}
    if record.record_type == WarcRecordType.metadata:
        return _described(row, msgspec.json.decode(record.reader.read()))
    if record.record_type == WarcRecordType.conversion:
        text = record.reader.read().decode("utf-8-sig", "replace").strip()
    elif record.record_type != WarcRecordType.response or not record.is_http:
        return Rejected("not a page", url)
    else:
        record.parse_http(auto_decode=decoding, strict_mode=False)
        kind = record.http_headers.get("Content-Type") or "text/html"
        if record.http_headers.status_code != 200:
            return Rejected("HTTP redirect or error", url)
        if not re.search("html|text/plain", kind.lower()):
            return Rejected("not a page", url)
        body = record.reader.read(MAX_PAGE_BYTES + 1)
        if len(body) > MAX_PAGE_BYTES:
            return Rejected("over 32 MiB", url)
        if decoding == "none" and _UNDECODED.search(body, 0, 1000):
            return Rejected("malformed record", url)
        _, page = html_to_unicode(kind, body, url=url)
        text = main_text(page) if "html" in kind.lower() else page.strip()
    return row | {"text": text} if text else Rejected("no text", url)


def _described(row: Row, description: Any) -> Outcome:
    """A WAT record holds no body, so a page's text is its title."""
    page = description
    for key in ("Envelope", "Payload-Metadata", "HTTP-Response-Metadata", "HTML-Metadata"):
        if not isinstance(page, dict) or not isinstance(page := page.get(key), dict):
            return Rejected("no text" if key == "HTML-Metadata" else "not a page", row["url"])
    links = msgspec.convert(page.get("Links", []), list[dict[str, Any]])
    outlinks = [{"url": str(a["url"]), "text": str(a.get("text", ""))} for a in links if "url" in a]
    title = msgspec.convert(page.get("Head", {}), dict[str, Any]).get("Title", "")
    return row | {"text": str(title).strip(), "outlinks": outlinks}
