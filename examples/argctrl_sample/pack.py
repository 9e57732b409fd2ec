"""Packs the YAML files here into the dumps that ship with the package.

Pages go in turn into a WARC and a WET file, laid out as Common Crawl's are. Comments go into a
zstd file of JSON Lines, as Reddit's dumps do.
"""

import gzip
import html
import json
import uuid
from pathlib import Path

import yaml

from lexmill.runtime.compression import zstd

HERE = Path(__file__).parent
SAMPLE = HERE.parents[1] / "src/lexmill/recipes/argctrl/sample"


def record(kind, url, content_type, block):
    headers = {
        "WARC-Type": kind,
        "WARC-Date": "2026-01-01T00:00:00Z",
        "WARC-Record-ID": f"<urn:uuid:{uuid.uuid5(uuid.NAMESPACE_URL, kind + url)}>",
        "WARC-Target-URI": url,
        "Content-Type": content_type,
        "Content-Length": len(block),
    }
    head = "WARC/1.0\r\n" + "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return gzip.compress(head.encode() + b"\r\n" + block + b"\r\n\r\n", mtime=0)


def response(page):
    title = html.escape(page["title"])
    body = "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in page["paragraphs"])
    return (
        "HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n"
        f"<!doctype html><html><head><title>{title}</title></head><body>"
        '<nav><a href="/">Home</a> <a href="/opinion">Opinion</a></nav>'
        f"<article><h1>{title}</h1>{body}</article><footer>Model-written.</footer></body></html>"
    ).encode()


def pack(folder):
    sources = [yaml.safe_load(path.read_text("utf-8")) for path in sorted(HERE.glob("*.yaml"))]
    info = record(
        "warcinfo", "sample", "application/warc-fields", b"description: model-written\r\n"
    )
    warc, wet = [info], [info]
    for number, page in enumerate(page for source in sources for page in source["pages"]):
        url = f"https://example.org/opinion/{number}"
        if number % 2:
            text = "\n".join(["Home", "Opinion", page["title"], *page["paragraphs"]])
            wet.append(record("conversion", url, "text/plain", text.encode()))
        else:
            warc.append(
                record("response", url, "application/http; msgtype=response", response(page))
            )
    comments = [
        json.dumps({"id": f"s{number}", "created_utc": 1767225600 + number, "score": 1, **comment})
        for number, comment in enumerate(c for source in sources for c in source["comments"])
    ]
    folder.mkdir(exist_ok=True)
    (folder / "sample.warc.gz").write_bytes(b"".join(warc))
    (folder / "sample.warc.wet.gz").write_bytes(b"".join(wet))
    (folder / "RC_sample.zst").write_bytes(zstd.compress("\n".join([*comments, ""]).encode()))


if __name__ == "__main__":
    pack(SAMPLE)
