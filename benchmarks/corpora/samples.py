"""The real records that the inputs are made of, read from the folder of sample files."""

import bz2
import gzip
import json
import re
import tarfile
from pathlib import Path

from compression import zstd
from fastwarc.warc import ArchiveIterator, WarcRecordType

LONG_WINDOW = {zstd.DecompressionParameter.window_log_max: 31}


def _gold(corpora):
    return json.loads(gzip.decompress((corpora / "html/ground-truth.json.gz").read_bytes()))


def _pages(corpora):
    """The URL, content type and body of the articles and of the crawled pages."""
    gold = _gold(corpora)
    with tarfile.open(corpora / "html/pages.tar.xz") as tar:
        for member in tar:
            yield gold[Path(member.name).stem]["url"], "text/html", tar.extractfile(member).read()
    for name in "CC-MAIN-2020-34-head.warc.gz", "other-wget.warc.gz":
        with (corpora / "commoncrawl" / name).open("rb") as stream:
            for record in ArchiveIterator(stream, WarcRecordType.response, auto_decode="all"):
                url = record.headers["WARC-Target-URI"].strip("<>")
                yield url, record.http_headers["Content-Type"], record.reader.read()


def responses(corpora):
    """The WARC headers and block of each page."""
    for url, content_type, body in _pages(corpora):
        headers = {
            "WARC-Type": "response",
            "WARC-Date": "2020-08-08T00:00:00Z",
            "WARC-Target-URI": url,
            "WARC-Identified-Payload-Type": "text/html",
            "Content-Type": "application/http; msgtype=response",
        }
        http = f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\nContent-Length: {len(body)}"
        yield headers, http.encode() + b"\r\n\r\n" + body


def conversions(corpora):
    """The WARC headers and text of each WET record."""
    with (corpora / "commoncrawl/CC-MAIN-2026-12-head.warc.wet.gz").open("rb") as stream:
        for record in ArchiveIterator(stream, WarcRecordType.conversion, parse_http=False):
            yield record.headers.asdict(), record.reader.read()


def english_texts(corpora):
    """Articles, which mostly pass the quality rules, and WET texts, which mostly fail."""
    articles = [entry["articleBody"] for entry in _gold(corpora).values()]
    return [text for text in articles if " the " in text and " and " in text] + [
        block.decode("utf-8-sig")
        for headers, block in conversions(corpora)
        if headers.get("WARC-Identified-Content-Language", "").startswith("eng")
    ]


def english_sentences(corpora):
    found = (part for text in english_texts(corpora) for part in re.split(r"\n|(?<=\.) ", text))
    return sorted({sentence for sentence in found if 8 <= len(sentence.split()) <= 60})


def wikipedia_streams(corpora):
    """The bz2 streams of a multistream dump: header, pages and footer."""
    data = (corpora / "wikipedia/enwiki-2022-head-multistream.xml.bz2").read_bytes()
    while data:
        decompressor = bz2.BZ2Decompressor()
        xml = decompressor.decompress(data)
        yield data[: len(data) - len(decompressor.unused_data)], xml
        data = decompressor.unused_data


def comments(corpora):
    months = [bz2.decompress((corpora / "reddit/RC_2006-02.bz2").read_bytes())]
    for name in "RC_2005-12.zst", "RC_2006-01.zst":
        months.append(
            zstd.decompress((corpora / "reddit" / name).read_bytes(), options=LONG_WINDOW)
        )
    return [json.loads(line) for month in months for line in month.splitlines()]


def sentence_pairs(corpora):
    sides = (corpora / f"opus/moses/multi30k-train.{language}.gz" for language in ("en", "de"))
    lines = (gzip.decompress(side.read_bytes()).decode().rstrip("\n").split("\n") for side in sides)
    return list(zip(*lines, strict=True))
