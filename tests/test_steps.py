import bz2
import gzip
import json
import lzma
import os
import random
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import table_of, write

from lexmill.runtime import cluster, compression, reading, shards, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.faults import StorageFault
from lexmill.runtime.settings import placement
from lexmill.runtime.steps import Plan, Step, step
from lexmill.runtime.tables import Rejected

NUMBERS = pa.schema({"id": pa.string(), "n": pa.int64()})


@dataclass(frozen=True)
class Options:
    factor: int = 2
    workers: int = placement(1)


@step(version=1)
def describe(here, *inputs):
    return {"inputs": len(inputs)}


def digest(*inputs):
    return Plan("unused").add("a", describe, *inputs).digest


def test_the_hash_follows_results_and_not_placement():
    assert digest(Options()) == digest(Options(workers=8)) != digest(Options(factor=3))


def test_the_hash_follows_input_steps():
    plan = Plan("unused")
    first, second = plan.add("a", describe, 1), plan.add("a", describe, 2)
    assert digest(first) != digest(second)


def test_the_hash_follows_files(tmp_path):
    before = write(tmp_path / "a/x.txt", "one")
    assert digest(before) == digest(reading.one_file(before.uri))
    twin = write(tmp_path / "b/x.txt", "two")
    for file in (before, twin):
        os.utime(file.uri, (5, 5))
    assert len({digest(before), *(digest(reading.one_file(f.uri)) for f in (before, twin))}) == 3


def test_a_linked_file_is_stamped_by_its_target(tmp_path):
    write(tmp_path / "real.txt", "one")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/link.txt").symlink_to(tmp_path / "real.txt")
    before = reading.find_files([str(tmp_path / "in")])
    write(tmp_path / "real.txt", "longer")
    assert reading.find_files([str(tmp_path / "in")]) != before


def test_inputs_are_found_once_in_order_without_hidden_files(tmp_path):
    for name in ("b.txt", "a [1].txt", "deep/c.txt", ".hidden", "_manifest.json"):
        write(tmp_path / name, "x")
    patterns = [str(tmp_path), f"{tmp_path}/*.txt", f"{tmp_path}/a [1].txt"]
    assert [f.name for f in reading.find_files(patterns)] == ["a [1].txt", "b.txt", "deep/c.txt"]
    with pytest.raises(UserError, match=r"No file matches .*none\.txt"):
        reading.find_files([f"{tmp_path}/none.txt"])


@pytest.mark.parametrize("module", [gzip, bz2, lzma, compression.zstd])
def test_a_cut_file_is_named(tmp_path, module):
    packed = module.compress(os.urandom(50_000))
    with reading.open_bytes(write(tmp_path / "whole", packed + packed)) as stream:
        assert len(stream.read()) == 100_000
    cut = write(tmp_path / "cut", packed[:-100])
    with pytest.raises(UserError, match="cut is cut short"), reading.open_bytes(cut) as stream:
        stream.read()


@pytest.mark.parametrize("module", [gzip, bz2, lzma, compression.zstd])
@pytest.mark.parametrize("place", [2, 30])
def test_a_damaged_later_stream_is_not_taken_for_the_end(tmp_path, module, place):
    first, second = (bytearray(module.compress(random.Random(n).randbytes(500))) for n in (0, 1))
    second[0 if module is compression.zstd else place] ^= 0x10
    with (
        pytest.raises(UserError, match="is cut short or corrupt"),
        reading.open_bytes(write(tmp_path / "a", bytes(first + second))) as stream,
    ):
        stream.read()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", range(3))
def test_the_encoding_sample_may_end_inside_a_character(tmp_path, encoding, shift):
    text = "x" * shift + "Die Größe ändert sich – 日本語.\n" * 150_000
    with reading.open_text(write(tmp_path / "a.txt", text.encode(encoding))) as stream:
        assert stream.read() == text


def evens(source):
    for n in range(source * 1500, (source + 1) * 1500):
        yield Rejected("odd", str(n)) if n % 2 else {"id": f"{n:05d}", "n": n}


@pytest.mark.parametrize("store", ["", "memory://"])
def test_a_broken_table_resumes_with_its_missing_shards(tmp_path, store):
    calls, broken = [], {2}

    def watched(source):
        calls.append(source)
        yield from evens(source)
        if source in broken:
            raise UserError("bad input")

    @step(version=1)
    def numbers(here):
        return shards.map_shards(here, NUMBERS, range(4), watched)

    plan = Plan(f"{store}{tmp_path}")
    table = plan.add("numbers", numbers)
    with pytest.raises(UserError, match="bad input"):
        plan.run()
    assert storage.names_in(table.folder) == [tables.shard_name(0), tables.shard_name(1)]
    broken.clear()
    plan.run()
    plan.run()
    assert calls == [0, 1, 2, 2, 3]
    assert [row["n"] for row in tables.read_rows(table)] == list(range(0, 6000, 2))
    facts = table.facts()
    assert (facts["rows_read"], facts["rows_kept"], facts["rejected"]) == (
        6000,
        3000,
        {"odd": 3000},
    )
    if not store:
        assert pq.read_table(table.folder).num_rows == 3000


@pytest.mark.ray
def test_ray_data_writes_what_one_process_writes(tmp_path):
    def first_of_each(rows):
        seen = set()
        for row in rows:
            yield Rejected("duplicate") if row["n"] in seen else row
            seen.add(row["n"])

    def refuse(rows):
        raise UserError("said by a worker")

    @step(version=1)
    def distinct(here, source):
        return shards.map_buckets(here, NUMBERS, [source], "n", first_of_each)

    @step(version=1)
    def copy(here, source):
        return shards.map_table(here, NUMBERS, source, lambda rows: rows, uses_model=True)

    @step(version=1)
    def fail(here, source):
        return shards.map_table(here, NUMBERS, source, refuse)

    def overflow(rows):
        with storage.write_atomically(f"{tmp_path}/a"), open("/dev/full", "wb", 0) as disk:
            disk.write(b"a")

    results = []
    for use in ("never", "always"):
        plan = Plan(str(tmp_path / use))
        # Only even keys, so that half of the buckets stay empty.
        rows = table_of(plan, "rows", [{"id": f"{n:04d}", "n": n % 300 * 2} for n in range(1500)])
        last = plan.add("copy", copy, plan.add("distinct", distinct, rows))
        plan.add("fail", fail, last)
        with cluster.session(use):
            with pytest.raises(UserError, match="said by a worker"):
                plan.run()
            with pytest.raises(StorageFault, match=r"^Cannot use .*/a: No space left on device"):
                shards.map_table(Step("full", "", plan.folder_of("full")), NUMBERS, last, overflow)
        results.append(list(tables.read_rows(last)))
    assert results[0] == results[1]
    assert sorted(row["id"] for row in results[0]) == [f"{n:04d}" for n in range(300)]


def test_a_later_format_is_refused(tmp_path):
    plan = Plan(str(tmp_path))
    done = plan.add("a", describe)
    plan.run()
    storage.write_text(done.path("_manifest.json"), json.dumps(done.facts() | {"format": 99}))
    with pytest.raises(UserError, match=r"format 99.*Upgrade"):
        plan.run()
