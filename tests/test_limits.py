"""Input past a limit is refused, and input below it is read, under a cap on memory and time."""

import gzip
import resource
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from lexmill.formats.archives import each_member
from lexmill.formats.records import read_records, whole_text
from lexmill.formats.vectors import read_vectors
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import one_file
from lexmill.runtime.settings import read_config

MIB = 1 << 20
READERS = {
    ".csv": lambda path: read_records(one_file(path), ["text"]),
    ".jsonl": lambda path: read_records(one_file(path), ["text"]),
    ".txt": lambda path: each_member(lambda member: [whole_text(member)], [one_file(path)]),
    ".vec": lambda path: read_vectors([one_file(path)]),
    ".bin": lambda path: read_vectors([one_file(path)]),
    ".yaml": read_config,
}


def bomb(start, repeated):
    """A few MiB that unpack to 4 GiB."""
    block = gzip.compress((repeated * (MIB // len(repeated))).encode())
    return gzip.compress(start.encode()) + block * 4096


def cases():
    aliases = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(18))
    names = "".join(f",C{n}" for n in range(100_000))
    return {
        "line.csv": (bomb("text\n", "a"), "a line may hold 64 Mi"),
        "cell.csv": (bomb('text\n"', "a" * 1023 + "\n"), "a row may hold 64 Mi"),
        "cells.csv": ("text,id\n" + "," * MIB, "200,000 cells"),
        "wide.csv": (f"text{names}\na\nb\n", "read 2"),
        "deep.jsonl": ('{"text":' + "[" * MIB + "]" * MIB + "}\n", "not a JSON object"),
        "paper.txt": (bomb("", "a line\n"), "64 Mi characters"),
        "long.vec": ("a" + " 1" * 4 * MIB, "100,000 numbers"),
        "number.vec": ('{"id": "a", "x": "' + "1" * MIB + 'x"}', "not a number"),
        "word.bin": (bomb("1 2\n", "a"), "does not end"),
        "long.yaml": (bomb("model: ", "a"), "1 Mi characters"),
        "deep.yaml": ("a: " + "{a: " * 2000, "20 deep"),
        "aliases.yaml": (f"a0: &a0 x\n{aliases}", "100,000 values"),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_limits_hold_within_1_gib_and_30_seconds(tmp_path):
    files = cases()
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    command = [sys.executable, __file__, *files]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for line, (_, expected) in zip(done.stdout.splitlines(), files.values(), strict=True):
        assert expected in line


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 1024 * MIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    for path in sys.argv[1:]:
        try:
            print("read", sum(1 for _ in READERS[Path(path).suffix](path)), flush=True)
        except UserError as error:
            print(error, flush=True)
