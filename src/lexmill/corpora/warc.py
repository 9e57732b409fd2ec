"""Web pages from WARC files, and their text from WET files."""

from collections.abc import Iterator

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from lexmill.formats.archives import Member
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Outcome, Rejected

MAX_PAGE_BYTES = 32 << 20


def is_warc(member: Member) -> bool:
    return member.stream.peek().startswith(b"WARC/")


def read_warc(member: Member) -> Iterator[Outcome]:
    """A row of `id`, `url` and `text` for each response or conversion record."""
    for record in ArchiveIterator(member.stream, parse_http=False):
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


def _page_text(record: WarcRecord) -> str:
    import trafilatura

    if not record.is_http:
        return ""
    record.parse_http(auto_decode="all")
    if record.http_headers.status_code != 200 or "html" not in (record.http_content_type or ""):
        return ""
    return trafilatura.extract(record.reader.read(), fast=True, include_comments=False) or ""
