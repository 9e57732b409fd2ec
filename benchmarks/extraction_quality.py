"""Quality and speed of main-text extraction, against gold text and against trafilatura.

    python benchmarks/extraction_quality.py CORPORA

CORPORA holds `html/` (the pages and gold text of scrapinghub/article-extraction-benchmark) and
`commoncrawl/`. The extractor's rules were chosen on the even half of the gold pages.
"""

import argparse
import gzip
import json
import re
import tarfile
import time
from collections import Counter
from pathlib import Path
from statistics import fmean

import trafilatura
from charset_normalizer import from_bytes
from fastwarc.warc import ArchiveIterator, WarcRecordType

from lexmill.corpora.html import clear_body, main_text


def shingles(text):
    words = re.findall(r"\w+", text)
    starts = range(max(1, len(words) - 3)) if words else []
    return Counter(tuple(words[start : start + 4]) for start in starts)


def shingle_f1(found, wanted):
    """F1 of the mean precision and the mean recall of each page's runs of four words."""
    precisions, recalls = [], []
    for ours, gold in zip(map(shingles, found), map(shingles, wanted), strict=True):
        shared = (ours & gold).total()
        if ours:
            precisions.append(shared / ours.total())
        if gold:
            recalls.append(shared / gold.total())
    precision, recall = fmean(precisions or [0]), fmean(recalls or [0])
    return 2 * precision * recall / (precision + recall or 1)


def decode(data):
    try:
        return data.decode()
    except UnicodeDecodeError:
        return str(from_bytes(data).best() or data.decode(errors="replace"))


def gold_pages(corpora):
    """The pages and their gold texts, in order of id."""
    gold = json.loads(gzip.decompress((corpora / "html/ground-truth.json.gz").read_bytes()))
    with tarfile.open(corpora / "html/pages.tar.xz") as tar:
        pages = {Path(m.name).stem: decode(tar.extractfile(m).read()) for m in tar if m.isfile()}
    return [pages[key] for key in sorted(gold)], [gold[key]["articleBody"] for key in sorted(gold)]


def crawled_pages(corpora):
    for path in sorted((corpora / "commoncrawl").glob("*.warc*")):
        with path.open("rb") as stream:
            for record in ArchiveIterator(stream, WarcRecordType.response, auto_decode="all"):
                if "html" in (record.http_content_type or ""):
                    yield decode(record.reader.read())


def peer_text(page):
    return trafilatura.extract(page, fast=True, include_comments=False) or ""


def timed(extract, pages):
    start = time.process_time()
    texts = list(map(extract, pages))
    return texts, len(pages) / (time.process_time() - start)


def compare(pages):
    """Our texts and the peer's. Speed is the best of three turns, for the sake of busy machines."""
    turns = [(timed(main_text, pages), timed(peer_text, pages)) for _ in range(3)]
    (our_texts, ours), (peer_texts, peer) = (
        max(runs, key=lambda run: run[1]) for runs in zip(*turns, strict=True)
    )
    handed = sum(clear_body(page) is None for page in pages)
    print(f"  {handed} of {len(pages)} pages handed over ({handed / len(pages):.1%})")
    print(f"  pages per CPU second: ours {ours:.0f}, trafilatura {peer:.0f} ({ours / peer:.1f}x)")
    return our_texts, peer_texts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    corpora = parser.parse_args().corpora
    pages, gold = gold_pages(corpora)
    print("Gold articles")
    both = compare(pages)
    for name, part in ("even", slice(0, None, 2)), ("odd", slice(1, None, 2)), ("all", slice(None)):
        ours, peer = (shingle_f1(texts[part], gold[part]) for texts in both)
        print(f"  F1, {name}: ours {ours:.3f}, trafilatura {peer:.3f}")

    print("Sample WARCs")
    pages = list(crawled_pages(corpora))
    ours, peer = compare(pages)
    print(f"  agreement (F1), all pages: {shingle_f1(ours, peer):.3f}")
    kept = [index for index, page in enumerate(pages) if clear_body(page) is not None]
    agreement = shingle_f1([ours[index] for index in kept], [peer[index] for index in kept])
    print(f"  agreement (F1), the {len(kept)} not handed over: {agreement:.3f}")


if __name__ == "__main__":
    main()
