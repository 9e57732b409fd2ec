"""Makes a table from input files, a shard for each block of each file.

A shard's name holds a hash of its files and of the settings. So a run resumes block by block, and
a file that was fetched again costs only its own shards.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from lexmill.runtime import progress, reading, sampling, storage, tables, workers
from lexmill.runtime.compression import plain_name
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, fingerprint
from lexmill.runtime.tables import Output

# Ray takes seconds to start, so fewer bytes than this are done sooner without it.
RAY_BYTES = 256 << 20
EXPANSION = 4
"""A compressed file counts as so many times its size."""
# So many files keep a cluster busy by themselves, and their blocks would be too many shards.
WHOLE_FILES = 1000
_CUT = "_cut"

Source = tuple[InputFile, ...]
"""The files that are read together: one dump, or the two sides of a parallel corpus."""


@dataclass(frozen=True)
class Reader:
    schema: pa.Schema
    cut: Callable[[Source], Iterator[Any]]
    """Blocks that can be pickled. Raises a UserError that names a damaged file."""
    parse: Callable[[Any], Iterable[Output]]


def _is_packed(name: str) -> bool:
    return plain_name(name) != name or name.lower().endswith((".tgz", ".zip", ".parquet"))


def is_large(sources: Sequence[Source]) -> bool:
    """A remote file of unknown size counts as large."""
    files = [file for source in sources for file in source]
    unknown = (not file.size and "://" in file.uri for file in files)
    work = sum(file.size * (EXPANSION if _is_packed(file.name) else 1) for file in files)
    return work > RAY_BYTES or any(unknown)


def map_dumps(
    table: Step, reader: Reader, sources: Sequence[Source], earlier: Iterable[str] = ()
) -> Facts:
    """Reads all that can be read, and only then raises for the files that are damaged.

    Shards that the folders `earlier` hold already are copied from there, without asides.
    """
    if sampling.current:
        reader, sources = _sampled(reader, sources, sampling.current)
    whole, prefixes = len(sources) >= WHOLE_FILES, shard_prefixes(table, reader, sources)
    remove_shards(table.folder, keep=set(prefixes))
    for folder in earlier:
        for part in ("", f"/{_CUT}"):
            _adopt(folder + part, table.folder + part, set(prefixes))
    written: dict[str, set[str]] = {prefix: set() for prefix in prefixes}
    for name in storage.names_in(table.folder):
        written.get(name.rpartition("-")[0], set()).add(name)
    counts = _block_counts(table)
    jobs = [
        _Job(prefix, source, written[prefix])
        for prefix, source in zip(prefixes, sources, strict=True)
        if counts.get(prefix) != len(written[prefix])
    ]
    run = _Run(table, reader, whole)
    reports = workers.each_piece(
        run.cut, run.commit, jobs, large=is_large([job.source for job in jobs])
    )
    _follow(table.name, jobs, reports)
    counts = _block_counts(table)
    names = (_shard(prefix, block) for prefix in prefixes for block in range(counts[prefix]))
    return tables.summarise(table, names)


def shard_prefixes(table: Step, reader: Reader, sources: Sequence[Source]) -> list[str]:
    """How the names of each source's shards start."""
    whole, columns = len(sources) >= WHOLE_FILES, reader.schema.to_string(truncate_metadata=False)
    return [
        f"part-{number:06d}-{fingerprint(table.digest, source, whole, columns)[:8]}"
        for number, source in enumerate(sources)
    ]


@dataclass(frozen=True)
class _Job:
    prefix: str
    source: Source
    written: set[str]


@dataclass(frozen=True)
class _Piece:
    """A block that is to become a shard, and how many bytes of input it stands for."""

    shard: str
    block: Any
    size: int


@dataclass(frozen=True)
class _Run:
    table: Step
    reader: Reader
    whole: bool

    def cut(self, job: _Job) -> Iterator[_Piece | workers.Report]:
        """Ends by noting the number of blocks, which a damaged file never gets to."""
        count = shown = 0
        size = sum(file.size for file in job.source)
        try:
            for block in [job.source] if self.whole else self.reader.cut(job.source):
                reached = size if self.whole else sum(map(reading.position_in, job.source))
                name, new = _shard(job.prefix, count), max(min(reached, size) - shown, 0)
                count, shown = count + 1, shown + new
                yield new if name in job.written else _Piece(name, block, new)
        except UserError as error:
            yield error
            return
        if not count:  # so that an empty result still has its columns
            tables.write_shard(self.table.path(_shard(job.prefix, 0)), self.reader.schema, [])
        storage.write_text(self.table.path(f"{_CUT}/{job.prefix}-{max(count, 1)}"), "")
        yield size - shown if size else 1

    def commit(self, piece: _Piece | workers.Report) -> workers.Report:
        if not isinstance(piece, _Piece):
            return piece
        try:
            blocks = self.reader.cut(piece.block) if self.whole else [piece.block]
            outputs = (output for block in blocks for output in self.reader.parse(block))
            tables.write_shard(self.table.path(piece.shard), self.reader.schema, outputs)
        except UserError as error:
            return error
        return piece.size


def _sampled(
    reader: Reader, sources: Sequence[Source], sample: sampling.Sample
) -> tuple[Reader, Sequence[Source]]:
    """Of the stored bytes, about a MiB for each row of the sample."""
    limit, sizes = sample.rows << 20, [sum(file.size for file in own) for own in sources]
    totals = list(itertools.accumulate(sizes))

    def cut(source: Source) -> Iterator[Any]:
        before, size = sample.taken, sum(file.size for file in source)
        for block in reader.cut(source):
            sample.taken = before + sum(map(reading.position_in, source))
            yield block
            if limit <= sample.taken < before + size:
                return
        sample.taken = before + size

    sample.whole, sample.is_all = sum(sizes), sum(sizes) <= limit
    return replace(reader, cut=cut), sources[: 1 + sum(total < limit for total in totals)]


def _shard(prefix: str, block: int) -> str:
    return f"{prefix}-{block:06d}.parquet"


def _adopt(source: str, target: str, prefixes: Collection[str]) -> None:
    for name in set(storage.names_in(source)) - set(storage.names_in(target)):
        if name.rpartition("-")[0] in prefixes:
            storage.copy_file(f"{source}/{name}", f"{target}/{name}")


def _block_counts(table: Step) -> dict[str, int]:
    notes = (name.rpartition("-") for name in storage.names_in(table.path(_CUT)))
    return {prefix: int(count) for prefix, _, count in notes if count.isdigit()}


def remove_shards(folder: str, keep: Collection[str] = ()) -> None:
    """Removes a table's shards and their asides, but for those of some sources."""
    for name in storage.names_in(folder):
        if name.startswith("part-") and name.rpartition("-")[0] not in keep:
            storage.remove(f"{folder}/{name}")
        elif name.startswith("_") and "." not in name and name != "_steps":
            remove_shards(f"{folder}/{name}", keep)


def _follow(name: str, jobs: list[_Job], reports: Iterable[workers.Report]) -> None:
    sizes = [sum(file.size for file in job.source) for job in jobs]
    mistakes: dict[str, None] = {}
    with progress.bar(name, sum(size or 1 for size in sizes), "B" if any(sizes) else "file") as bar:
        for report in reports:
            if not isinstance(report, UserError):
                bar.update(report)
            elif str(report) in mistakes or len(mistakes) == 10:  # no one file is at fault
                if str(report) not in mistakes:
                    mistakes["More files failed, so the rest were not read."] = None
                break
            else:
                mistakes[str(report)] = None
                if len(jobs) > 1:
                    progress.log.info("  going on with the other files, though %s", report)
    if mistakes:
        raise UserError("\n".join(mistakes))
