"""Tables of sentences: from the grammar, or from files in the paper's two formats."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from lexmill.formats import records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.examples import unnested
from lexmill.recipes.syntax.grammar import DECLARATIVE, Grammar, Split
from lexmill.recipes.syntax.settings import Transformation
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row

SCHEMA = pa.schema(dict.fromkeys(["prefix", "source", "text", "label", "language"], pa.string()))
"""The model reads `text`: the prefix and the source."""
MAX_PREFIXES = 100
_SOURCE, _TARGET = ("src", "source", "text"), ("tgt", "target", "label")
_LINE = re.compile(r'"?(?P<source>[^\t\r\n]*[.?!]) +(?P<task>\w+)"? *\t *"?(?P<target>[^\t"]+)"?')
_FORM = "a sentence, its full stop, its task, a tab and the target"


@step(version=1)
def draw(
    here: Step, language: str, transformation: Transformation, split: Split, count: int, seed: int
) -> Facts:
    """In zero-shot, each third training sentence is a German declarative, and `gen` is German."""

    def rows(code: str, *, transforms: bool = True) -> Iterator[Row]:
        grammar = Grammar(code, transformation, f"{seed} {code} {split}")
        return grammar.rows(split, transforms=transforms)

    if language != "zero_shot":
        turns = [rows(language)]
    elif split in ("train", "dev"):
        turns = [rows("en")] * 2 + [rows("de", transforms=False)]
    else:
        turns = [rows("en" if split == "test" else "de")]
    drawn = itertools.islice(map(next, itertools.cycle(turns)), count)
    return tables.write_table(here, SCHEMA, map(_with_text, drawn))


@step(version=1)
def read(here: Step, files: Sequence[InputFile], language: str, declaratives: bool) -> Facts:
    """`language` is that of lines which name none. With `declaratives`, the others are left out."""
    rows = partial(each_member, partial(_rows, language, declaratives))
    return read_table(here, SCHEMA, rows, [(file,) for file in files])


@step(version=1)
def join(here: Step, sources: Sequence[Step]) -> Facts:
    facts = shards.map_shards(here, SCHEMA, tables.shard_uris(*sources), tables.shard_rows)
    if len(prefixes := _prefixes(*sources)) > MAX_PREFIXES:
        raise UserError(f"data.train has over {MAX_PREFIXES} prefixes. Each line needs its task's.")
    return facts | {"prefixes": sorted(prefixes)}


@step(version=1)
def compare(here: Step, train: Step, other: Step, name: str) -> Facts:
    if unseen := sorted(_prefixes(other) - set(train.facts()["prefixes"])):
        raise UserError(f"The set {name} has the prefix {unseen[0]!r}, which no training line has.")
    return {}


def _prefixes(*sources: Step) -> set[str]:
    return {row["prefix"] for table in sources for row in tables.read_rows(table, ["prefix"])}


def _with_text(row: Row) -> Row:
    return row | {"text": f"{row['prefix']} {row['source']}"}


def _rows(language: str, declaratives: bool, member: Member) -> Iterator[Outcome]:
    for place, prefix, source, target, own in _lines(member):
        if not re.fullmatch(r"\w+", prefix := prefix.rstrip(": ").lower()):
            raise UserError(f"{place}: the prefix must be one word, such as decl or quest.")
        row = {
            "prefix": f"{prefix}:",
            "source": source.removeprefix(f"{prefix}: "),
            "label": target,
        }
        if declaratives and row["prefix"] != DECLARATIVE:
            yield Rejected("no declarative", source)
        else:
            yield _with_text(row | {"language": own or language})


def _lines(member: Member) -> Iterator[tuple[str, str, str, str, str]]:
    """Each one's place, prefix, source, target and language."""
    if _LINE.match(member.start):
        for number, line in records.filled_lines(member):
            place = f"{member.place}, line {number}"
            if not (match := _LINE.fullmatch(line.strip())):
                raise UserError(f"{place}: expected {_FORM}.")
            yield place, match["task"], match["source"], match["target"], ""
        return
    try:
        for record in map(unnested, records.sound_records(member, _SOURCE + _TARGET)):
            texts = record.text("prefix", "task"), record.text(*_SOURCE), record.text(*_TARGET)
            language = str(record.get("lang", "language") or "")
            yield f"{record.file}, line {record.line}", *texts, language
    except records.NoHeaderError as error:
        raise UserError(f"{error}\nWithout a header, each line is {_FORM}.") from None
