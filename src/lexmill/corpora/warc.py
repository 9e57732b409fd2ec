"""Web pages from WARC files, and their text from WET files."""

from collections.abc import Iterator
from typing import BinaryIO, cast

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from lexmill.formats.archives import Member
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Outcome, Rejected

MAX_PAGE_BYTES = 32 << 20


def is_warc(member: Member) -> bool:
    return member.stream.peek().startswith(b"WARC/")


def read_warc(member: Member) -> Iterator[Outcome]:
    """A row of `id`, `url` and `text` for each response or conversion record."""
    for record in _records(member):
        if record.record_type not in (WarcRecordType.response, WarcRecordType.conversion):
            continue
        url = (record.headers.get("WARC-Target-URI") or "").strip("<>")
        if record.content_length > MAX_PAGE_BYTES:
            yield Rejected("larger than 32 MiB", url)
            continue
        size, block = record.content_length, record.reader.read()
        if len(block) < size:
            raise UserError(f"{member.place} is cut short inside {url}. Fetch it again.")
        if record.record_type == WarcRecordType.conversion:
            text = block.decode("utf-8-sig", "replace").strip()
        else:
            record.set_bytes_content(block)
            text = _page_text(record)
        yield (
            {"id": record.record_id, "url": url, "text": text} if text else Rejected("no text", url)
        )


class _Watched:
    """Remembers how a stream ended."""

    def __init__(self, member: Member) -> None:
        self._stream, self.end = member.stream, b""

    def read(self, size: int = -1) -> bytes:
        data = self._stream.read(size)
        self.end = (self.end + data[-4:])[-4:]
        return data

    def tell(self) -> int:
        return self._stream.tell()


def _records(member: Member) -> Iterator[WarcRecord]:
    stream = _Watched(member)
    yield from ArchiveIterator(cast(BinaryIO, stream), parse_http=False, stream_detect=False)
    if stream.end != b"\r\n\r\n":  # FastWARC takes half a record for a whole one
        raise UserError(f"{member.place} is cut short in its last record. Fetch it again.")


def _page_text(record: WarcRecord) -> str:
    import trafilatura

    if not record.is_http:
        return ""
    record.parse_http(auto_decode="all")
    if record.http_headers.status_code != 200 or "html" not in (record.http_content_type or ""):
        return ""
    return trafilatura.extract(record.reader.read(), fast=True, include_comments=False) or ""
