"""Tagged text as rows of words with checked BIO tags, in documents and in passages."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from lexmill.curate.tokens import is_tokenised, sentence_slices, spacy_words
from lexmill.formats import examples, label_studio
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.columns import Columns, Layout
from lexmill.metrics.spans import bio_tags, tagged_spans
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.progress import log
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row

_WORDS = pa.list_(pa.string())
SCHEMA = pa.schema(
    dict.fromkeys(["id", "document", "text"], pa.string()) | {"words": _WORDS, "tags": _WORDS}
)
UNMARKED_WORDS, PAPER_WORDS = 3000, 1000
"""In a file that marks no documents, one ends after so many words, or with so long a row."""
LONGEST_PAPER = 20_000
"""A shorter one of several such files is one document."""
_TAG = re.compile(r"(?:([BIESLU])[-_])?(.+)", re.IGNORECASE)


@step(version=1)
def read_tagged(
    here: Step, files: Sequence[InputFile], types: Sequence[str], takes_others: bool = False
) -> Facts:
    """From CoNLL, tables or Label Studio's JSON. A tag must be of one of `types`, by default."""
    rows = partial(
        each_member, partial(_rows, types, takes_others, files[0].name * (not files[1:]))
    )
    return read_table(here, SCHEMA, rows, [(file,) for file in files])


@step(version=1)
def take_documents(here: Step, rows: Step, share: float, seed: int, is_dev: bool) -> Facts:
    """A share of the documents, or the others. One at the least is left to train on."""
    names = {row["document"] for row in tables.read_rows(rows, ["document"])}
    count = min(math.ceil(share * len(names)), len(names) - 1)
    held = set(shuffled(names, seed)[:count])
    return shards.map_table(here, SCHEMA, rows, partial(_of, held if is_dev else names - held))


@step(version=1)
def cut_passages(here: Step, rows: Step, most: int, drop: float, seed: int) -> Facts:
    """`drop` is the share of those without a span that is left out."""
    return shards.map_table(here, SCHEMA, rows, partial(_passages, most, drop, seed))


def labels_of(types: Iterable[str]) -> tuple[str, ...]:
    return ("O", *(f"{mark}-{kind}" for kind in types for mark in "BI"))


def shuffled(names: Iterable[str], seed: int) -> list[str]:
    return sorted(names, key=lambda name: shards.stable_hash(f"{seed} {name}"))


def is_drawn(row: Row, share: float, seed: int) -> bool:
    return shards.stable_hash(f"{seed} {row['id']}") < share * 2**63


def passages(words: Sequence[str], most: int, tags: Sequence[str] = ()) -> list[slice]:
    """Runs of whole sentences of `most` words at most, or single ones. None cuts a span."""
    found: list[slice] = []
    for own in sentence_slices(words):
        is_inside = bool(tags) and tags[own.start].startswith("I-")
        if found and (is_inside or own.stop - found[-1].start <= most):
            own = slice(found.pop().start, own.stop)
        found.append(own)
    return found


def _of(documents: set[str], rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in rows if row["document"] in documents)


def _passages(most: int, drop: float, seed: int, rows: Iterator[Row]) -> Iterator[Outcome]:
    for row in rows:
        for part in passages(row["words"], most, row["tags"]):
            words, tags = row["words"][part], row["tags"][part]
            own = {"id": f"{row['id']}+{part.start}", "text": " ".join(words)}
            if set(tags) == {"O"} and is_drawn(own, drop, seed):
                yield Rejected("no span, and drawn to be left out", own["text"])
            else:
                yield row | own | {"words": words, "tags": tags}


def _rows(types: Sequence[str], takes_others: bool, lone: str, member: Member) -> Iterator[Outcome]:
    """`lone` names the file, if there is just one."""
    if label_studio.is_export(member):
        read = list(_exported(member))
    else:
        read = list(examples.member_rows(Layout("tag", True, Columns(), where=""), member))
    rows = [row for row in read if isinstance(row, dict)]
    yield from (row for row in read if isinstance(row, Rejected))
    spelt: dict[str, str] = {}
    is_marked, words, block, mended = len({row["document"] for row in rows}) > 1, 0, 0, 0
    is_paper = member.name != lone and sum(len(row["tags"]) for row in rows) < LONGEST_PAPER
    for row in rows:
        for tag in set(row["tags"]) - spelt.keys():
            known = [tag[2:].upper(), *types] if takes_others and tag[1:2] == "-" else types
            spelt[tag] = _spelt(tag, known, f"{member.place}, at {row['id'].rpartition('/')[2]}")
        tags = [spelt[tag] for tag in row["tags"]]
        spans = tagged_spans(tags)
        mended += sum(tags[first].startswith("I-") for first, _, _ in spans)
        document = f"{member.name}#{row['document'] if is_marked or is_paper else block}"
        yield row | {"document": document, "tags": bio_tags(spans, len(tags))}
        if (words := words + len(tags)) > UNMARKED_WORDS or len(tags) > PAPER_WORDS:
            words, block = 0, block + 1
    if mended and any(tag.startswith("B-") for tag in spelt.values()):
        log.info("  %s: %d spans open with I-, which is read as B-", member.name, mended)


def _spelt(tag: str, types: Sequence[str], place: str) -> str:
    if tag.upper() == "O":
        return "O"
    known = {kind.casefold(): kind for kind in types}
    if not (match := _TAG.fullmatch(tag)) or match[2].casefold() not in known:
        raise UserError(
            f"{place}: the tag {tag[:60]!r} is of none of the types. "
            f"{suggest(match[2] if match else tag, types)}"
        )
    return f"{(match[1] or 'I').upper()}-{known[match[2].casefold()]}"


def _exported(member: Member) -> Iterator[Outcome]:
    """A row for each line of a task, which is a document."""
    for number, text, spans in label_studio.read_export(member):
        if spans is None:
            yield Rejected("not annotated", text)
            continue
        split = str.split if is_tokenised(text) else spacy_words
        cuts = [0, *(at for span in spans for at in (span.start, span.end)), len(text)]
        if cuts != sorted(cuts):
            raise UserError(f"{member.place}, task {number}: two spans overlap. Keep one.")
        lines: list[list[tuple[str, str]]] = [[]]
        for at, (start, end) in enumerate(itertools.pairwise(cuts)):
            if at % 2:
                words = split(text[start:end])
                tags = bio_tags([(0, len(words), spans[at // 2].labels[0])], len(words))
                lines[-1] += zip(words, tags, strict=True)
                continue
            first, *rest = ([(w, "O") for w in split(own)] for own in text[start:end].split("\n"))
            lines[-1] += first
            lines += rest
        for at, line in enumerate(filter(None, lines), 1):
            words, tags = map(list, zip(*line, strict=True))
            row = {"id": f"{member.name}:{number}.{at}", "document": str(number)}
            yield row | {"text": " ".join(words), "words": words, "tags": tags}
