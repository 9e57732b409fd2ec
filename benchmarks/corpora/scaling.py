"""Times small files, and how time and memory grow with the input. Then kills a run and resumes it.

    python benchmarks/corpora/scaling.py CORPORA

Memory is the peak of the proportional set size, summed over the command and all of Ray.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import inputs
import psutil
import pyarrow.parquet as pq

SMALL = {
    "ingest commoncrawl": ["commoncrawl/CC-MAIN-2020-34-head.warc.gz"],
    "ingest reddit": ["reddit/RC_2006-02.bz2"],
    "ingest wikipedia": ["wikipedia/tnwiki-20190720-pages-articles-multistream.xml.bz2"],
    "ingest wikidata": ["wikidata/wikidata-20151109-head.json.bz2"],
    "ingest opus": ["opus/moses/multi30k-train.en.gz", "opus/moses/multi30k-train.de.gz"],
    "curate": ["commoncrawl/CC-MAIN-2026-12-head.warc.wet.gz"],
}
GROWING = {"ingest reddit": (inputs.reddit, 500_000), "curate": (inputs.near_duplicates, 15_000)}


def start(command, files, out, *settings):
    words = [sys.executable, "-m", "lexmill", *command.split(), *files, *settings, "--out", out]
    return psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def memory(process):
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                total += member.memory_full_info().pss
    return total


def measured(*arguments):
    """Seconds and gigabytes."""
    began, process, peak = time.perf_counter(), start(*arguments), 0
    while process.poll() is None:
        with suppress(psutil.TimeoutExpired):
            process.wait(1)
        peak = max(peak, memory(process))
    if not (arguments[2] / "_manifest.json").exists():
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - began, peak / 1e9


def killed_and_resumed(command, source, unbroken, out):
    process = start(command, [source], out, "ray=always")
    while len(list(out.rglob("part-*"))) < 12 and process.poll() is None:
        time.sleep(0.2)
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            member.kill()
    ended_early = not (out / "_manifest.json").exists()
    measured(command, [source], out, "ray=never")
    same = pq.read_table(out).equals(pq.read_table(unbroken))
    print(f"  killed midway on Ray: {ended_early}; same rows, resumed in one process: {same}")


def main(corpora, work):
    for command, names in SMALL.items():
        files = [corpora / name for name in names]
        seconds, _ = measured(command, files, work / f"small {command}")
        print(f"{command}, {sum(f.stat().st_size for f in files) / 1e6:.1f} MB: {seconds:.1f} s")
    for command, (builder, count) in GROWING.items():
        for times in (1, 10):
            source, out = work / f"{command} {times}", work / f"{command} {times} out"
            size = inputs.build(builder, count * times, corpora, source).size
            seconds, peak = measured(command, [source], out, "ray=always")
            print(f"{command}, {size / 1e6:,.0f} MB: {seconds:.1f} s, {peak:.1f} GB", flush=True)
    killed_and_resumed(command, source, out, work / "resumed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
