"""Times Lexmill beside its peers on large corpus files, and prints a Markdown table.

    python benchmarks/corpora/run.py CORPORA --prepare    # needs the network
    python benchmarks/corpora/run.py CORPORA              # does not

CORPORA holds the sample files that samples.py names. Each whole command is timed once, on all
cores. Sizes suit two cores; raise --scale for more. Logs are kept in the work folder.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path

import inputs
import venvs
from outputs import Digest
from rows import ROWS

PEERS = Path(__file__).resolve().parent / "peers"
# No telemetry, and nothing fetched or installed while a command is timed.
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "DAFT_ANALYTICS_ENABLED": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "PIP_NO_INDEX": "1",
    "UV_OFFLINE": "1",
}


class CommandFailed(Exception):
    pass


def timed(command, log):
    log.parent.mkdir(exist_ok=True)
    with log.open("w") as file:
        start = time.perf_counter()
        result = subprocess.run(command, stdout=file, stderr=file, env=os.environ | OFFLINE)
        seconds = time.perf_counter() - start
    if result.returncode:
        raise CommandFailed(f"exit status {result.returncode}; see {log}")
    return seconds


def empty_scratch(work):
    """Outputs run to gigabytes, so there is one at a time."""
    scratch = work / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    return scratch


def run_ours(name, contents, work):
    row, folder, out = ROWS[name], work / "inputs" / name, empty_scratch(work) / "out"
    command = [sys.executable, "-m", "lexmill"]
    for word in row.command.split():
        files = word == "FILES"
        command += sorted(folder.iterdir()) if files else [word.replace("INPUT", str(folder))]
    seconds = timed([*command, "ray=always", "--out", out], work / "logs" / f"{name}-lexmill.log")
    return seconds, row.read(out, contents.probes)


def run_peer(name, peer, contents, work, reuse):
    """The peer's seconds and digest, which are also stored for --ours-only."""
    label = f"{name}-{contents.records}-{peer.name.replace(', ', '-')}"
    stored = work / "results" / f"{label}-{inputs.CORES}-cores.json"
    if not reuse:
        (script, *words), out = peer.script.split(), empty_scratch(work)
        command = [venvs.install(peer.venv, work), PEERS / script, *words]
        command += [work / "inputs" / name, out, str(inputs.CORES)]
        seconds = timed(command, work / "logs" / f"{label}.log")
        stored.parent.mkdir(exist_ok=True)
        stored.write_text(json.dumps([seconds, asdict(peer.read(out / "kept", contents.probes))]))
    elif not stored.exists():
        raise CommandFailed(f"no {stored}; run this row once without --ours-only")
    seconds, digest = json.loads(stored.read_text())
    return seconds, Digest(**digest)


def print_line(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def run_row(name, contents, work, reuse, without):
    row = ROWS[name]
    row = replace(row, peers=[peer for peer in row.peers if peer.venv != without])
    size = f"{contents.records:,} {row.unit}, {contents.size / 1e6:,.0f} MB"
    # Peers go first, so that their results are stored even if ours fails.
    results = [run_peer(name, peer, contents, work, reuse) for peer in row.peers]
    our_seconds, ours = run_ours(name, contents, work)
    for peer, (seconds, digest) in zip(row.peers, results, strict=True):
        times = f"{seconds:.1f}{' (stored)' if reuse else ''}", f"{our_seconds:.1f}"
        agreed = row.agree(ours, digest, contents.records)
        print_line(row.work, size, peer.name, *times, f"{seconds / our_seconds:.1f}x", agreed)


def prepare(name, options):
    row = ROWS[name]
    if not options.ours_only:
        for peer in row.peers:
            venvs.install(peer.venv, options.work)
    count = max(inputs.FILES, round(row.count * options.scale))
    return inputs.build(row.builder, count, options.corpora, options.work / "inputs" / name)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path, help="the folder of sample files")
    parser.add_argument("--work", type=Path, default="runs/benchmark", help="for inputs and peers")
    parser.add_argument("--only", default=",".join(ROWS), help="rows, of %(default)s")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each input's size")
    parser.add_argument("--ours-only", action="store_true", help="reuse the peers' stored results")
    parser.add_argument("--without", help="a peer to leave out, such as datatrove")
    parser.add_argument("--prepare", action="store_true", help="only build inputs, install peers")
    options = parser.parse_args()
    options.work, options.only = options.work.resolve(), options.only.split(",")
    if unknown := set(options.only) - ROWS.keys():
        parser.error(f"no row {', '.join(sorted(unknown))}; choose from {', '.join(ROWS)}")
    return options


def main():
    options = parse_options()
    prepared = {name: prepare(name, options) for name in options.only}
    if options.prepare:
        return 0
    print(f"Wall seconds on {inputs.CORES} cores. Input sizes are uncompressed.")
    if options.ours_only:
        print("The peers did not run: their times and outputs are stored from an earlier run.")
    print()
    print_line("Work", "Input", "Peer", "Peer, s", "Lexmill, s", "Ratio", "Agreement")
    print_line("---", "---", "---", "--:", "--:", "--:", "---")
    failed = False
    for name, contents in prepared.items():
        try:
            run_row(name, contents, options.work, options.ours_only, options.without)
        except CommandFailed as error:
            failed = True
            print_line(ROWS[name].work, *[""] * 5, f"FAILED: {error}")
    empty_scratch(options.work)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
