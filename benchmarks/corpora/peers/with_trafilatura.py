"""FastWARC and trafilatura in a process pool: INPUT OUT CORES."""

import sys
from multiprocessing import Pool
from pathlib import Path

import orjson
import trafilatura
from fastwarc.warc import ArchiveIterator, WarcRecordType


def extract(path, kept):
    with path.open("rb") as stream, (kept / f"{path.name}.jsonl").open("wb") as file:
        for record in ArchiveIterator(stream, WarcRecordType.response):
            if text := trafilatura.extract(record.reader.read(), fast=True, include_comments=False):
                url = record.headers["WARC-Target-URI"]
                file.write(orjson.dumps({"id": record.record_id, "url": url, "text": text}) + b"\n")


def main(source, out, cores):
    kept = Path(out, "kept")
    kept.mkdir()
    with Pool(int(cores)) as pool:
        pool.starmap(extract, [(path, kept) for path in Path(source).iterdir()], chunksize=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
