"""What a listing of 100,000 files costs the driver.

    python benchmarks/listing.py [FILES]

Each file is the bundled WET sample. A command's seconds, with Ray's start, are counted until its
first shard is written, and it is then stopped. The last row is the driver's work once every
shard is there.
"""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SAMPLE = Path(__file__).parents[1] / "src/lexmill/recipes/argctrl/sample/sample.warc.wet.gz"
LEXMILL = [sys.executable, "-m", "lexmill"]


def until_first_shard(words, folder):
    before, start = len(list(folder.glob("part-*"))), time.perf_counter()
    with subprocess.Popen([*LEXMILL, *words], stderr=subprocess.DEVNULL) as run:
        while len(list(folder.glob("part-*"))) <= before:
            assert run.poll() is None, words
            time.sleep(0.1)
        seconds = time.perf_counter() - start
        run.send_signal(signal.SIGINT)
    return seconds


def timed(words):
    start = time.perf_counter()
    subprocess.run([*LEXMILL, *words], check=True, capture_output=True)
    return time.perf_counter() - start


def fill(out, listing, base):
    """As if workers had written every shard: each is a link to the first."""
    from lexmill.corpus_commands import ingest
    from lexmill.runtime import dumps
    from lexmill.runtime.steps import Step, fingerprint

    chosen = ingest.CommonCrawl(limit=10**9, base_url=str(base))
    files = ingest.find_dumps([str(listing)], str(out), "commoncrawl")
    table = Step("", fingerprint("ingest commoncrawl", ingest.VERSION, chosen), str(out))
    first = min(out.glob("part-*"))
    for prefix in dumps.shard_prefixes(table, *ingest.open_corpus("commoncrawl", chosen, files)):
        if not (shard := out / f"{prefix}-000000.parquet").exists():
            shard.symlink_to(first)
        (out / "_cut" / f"{prefix}-1").touch()


def main(count=100_000):
    with tempfile.TemporaryDirectory() as name:
        folder, count = Path(name), int(count)
        paths = [f"segments/{n // 1000:03d}/wet/{n:06d}.warc.wet.gz" for n in range(count)]
        for number, path in enumerate(paths):
            if number % 1000 == 0:
                (folder / path).parent.mkdir(parents=True)
                original = shutil.copy(SAMPLE, folder / path)
            else:
                os.link(original, folder / path)
        (listing := folder / "wet.paths.gz").write_bytes(gzip.compress("\n".join(paths).encode()))
        out, ingest = folder / "out", ["ingest", "commoncrawl"]
        listed = [
            *ingest,
            listing,
            f"limit={count}",
            f"base_url={folder}",
            "ray=always",
            "--out",
            out,
        ]
        whole = [*ingest, folder / "segments", "--out", folder / "whole"]
        rows = {
            "A `wet.paths.gz`, to the first shard": until_first_shard(listed, out),
            "The same, resumed": until_first_shard(listed, out),
            "A folder, to the first shard": until_first_shard(whole, folder / "whole"),
        }
        fill(out, listing, folder)
        rows["From the last shard to the manifest"] = timed(listed)
    print(f"| {count:,} files | Seconds |\n| --- | --: |")
    print(*(f"| {row} | {seconds:.1f} |" for row, seconds in rows.items()), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
