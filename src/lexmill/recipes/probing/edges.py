"""Sentences with edges: a task, a source word, perhaps a target word, and a label or value."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from lexmill.formats import cells, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.treebank import Parsed, read_treebank
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

_EDGE = {"task": pa.string(), "source": pa.int32(), "target": pa.int32()}
_EDGE |= {"label": pa.string(), "value": pa.float64()}
SCHEMA = pa.schema(
    dict.fromkeys(["id", "text", "pair"], pa.string())
    | {"words": pa.list_(pa.string()), "edges": pa.list_(pa.struct(_EDGE))}
)
PLACES = 20
_NOT_CORE = re.compile(r"[RC]-|(ARGM|AM)\b", re.IGNORECASE)
_PROTO = re.compile(r"-pred-(\d+)%%.*-arg-(\d+)$")
_FIRST_WORD = re.compile(r"(#[^\r\n]*[\r\n]+)*1[\t-]")
_TEXT = ("words", "text", "sentence")

Words = tuple[str, ...]


@dataclass(frozen=True)
class Annotations:
    formalisms: Mapping[str, Sequence[InputFile]]
    protoroles: Sequence[InputFile]
    skip: Sequence[str]


def edge(task: str, answer: str | float, source: int = 0, target: int | None = None) -> Row:
    key = "label" if isinstance(answer, str) else "value"
    return {"task": task, "source": source, "target": target, key: answer}


@step(version=1)
def read_edges(here: Step, files: Sequence[InputFile], more: Annotations) -> Facts:
    return read_table(here, SCHEMA, partial(_sentences, more), [(file,) for file in files])


@step(version=1)
def pair_edges(here: Step, pairs: Step) -> Facts:
    rows = (row | {"edges": [edge("nli", row["label"].lower())]} for row in tables.read_rows(pairs))
    return tables.write_table(here, SCHEMA, rows)


def _sentences(more: Annotations, files: Sequence[InputFile]) -> Iterator[Row]:
    by_words, by_name = _further_roles(more.formalisms), defaultdict(list)
    for name, own in each_member(_protoroles, more.protoroles):
        if name not in more.skip:
            by_name[name].append(own)

    def of_member(member: Member) -> Iterator[Row]:
        is_table = records.holds_records(member) or records.has_header(member, ["source", *_TEXT])
        if is_table and not _FIRST_WORD.match(member.start):  # a treebank may be saved as .tsv
            return _listed(member)
        return _parsed(by_words, by_name, member)

    return each_member(of_member, files)


def _further_roles(formalisms: Mapping[str, Sequence[InputFile]]) -> dict[Words, list[Row]]:
    """A sentence may come once for each of its predicates."""
    found: dict[Words, list[Row]] = defaultdict(list)
    for name, files in formalisms.items():
        for one in each_member(read_treebank, files):
            known = found[_forms(one)]
            known += [own for own in _roles(name, one) if own not in known]
    return found


def _parsed(
    by_words: Mapping[Words, list[Row]], by_name: Mapping[str, list[Row]], member: Member
) -> Iterator[Row]:
    """Proto-roles name a sentence as in `ewt-dev-12`: a word of its file's name, and a number."""
    named = set(re.split(r"[\W_]", member.place.rpartition("/")[2].lower()))
    splits = {name.rpartition("-")[0] for name in by_name}
    ours = sorted(own for own in splits if own.rpartition("-")[2] in named)
    for number, one in enumerate(read_treebank(member), 1):
        words = _forms(one)
        rated = [own for split in ours for own in by_name.get(f"{split}-{number}", ())]
        if any(max(own["source"], own["target"]) >= len(words) for own in rated):
            raise UserError(
                f"{member.place}, line {one.line}: sentence {number} is shorter than its "
                f"proto-roles say. Give the file that they annotate, or name {ours[0]}-{number} "
                "in data.skip."
            )
        row = {"id": f"{member.name}:{one.line}", "text": " ".join(words), "words": words}
        yield row | {"edges": [*_edges(one), *by_words.get(words, ()), *rated]}


def _forms(parsed: Parsed) -> Words:
    return tuple(word.form for word in parsed.words)


def _edges(parsed: Parsed) -> Iterator[Row]:
    for at, word in enumerate(parsed.words):
        yield edge("ttype", word.form, at)
        if word.lemma != "_":
            yield edge("lex.unit", f"{word.lemma}.{word.pos[0]}", at)
        if word.pos != "_":
            yield edge("pos", word.pos, at)
        if at < PLACES:
            yield edge("token.ix", at, at)
        if word.head >= 0:
            yield edge("deprel", word.relation, word.head, at)
    yield from _roles("pb", parsed)
    yield from (edge("role.pb.all", role, *places) for *places, role in parsed.roles)


def _roles(name: str, parsed: Parsed) -> Iterator[Row]:
    return (
        edge(f"role.{name}", role, *at) for *at, role in parsed.roles if not _NOT_CORE.match(role)
    )


def _protoroles(member: Member) -> Iterator[tuple[str, Row]]:
    """In the layout of the Decomp toolkit. Each comes with its sentence's name."""
    for record in records.sound_records(member, ["data"]):
        try:
            for name, rated in record.fields["data"].items():
                for key, own in rated.items():
                    source, target = (int(n) - 1 for n in _PROTO.findall(key)[0])
                    for quality, rating in own["protoroles"].items():
                        yield name, edge(f"spr.{quality}", float(rating["value"]), source, target)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise record.error("expected proto-roles as the Decomp toolkit stores them.") from None


def _listed(member: Member) -> Iterator[Row]:
    """A table has a row for each edge, and counts words from 1."""
    sentences: dict[Words, Row] = {}
    numbers = records.Numbers()
    for record in records.sound_records(member, ["source"]):
        text = record.text(*_TEXT)
        is_list = cells.holds_list(text)
        words = tuple(map(str, cells.as_list(record.get(*_TEXT))) if is_list else text.split())
        ends = ["source", "target"] if cells.as_text(record.get("target")) else ["source"]
        places = [record.number(key) for key in ends]
        if not all(place.is_integer() and 1 <= place <= len(words) for place in places):
            raise record.error(
                f"source and target must be numbers of words, from 1 to {len(words)}."
            )
        has_value = cells.as_text(record.get("value"))
        answer = numbers.read(record, "value") if has_value else record.text("label")
        task = cells.as_text(record.get("task")).lower() or "own"
        row = {"id": f"{member.name}:{record.line}", "text": " ".join(words), "words": words}
        sentence = sentences.setdefault(words, row | {"edges": []})
        sentence["edges"].append(edge(task, answer, *(int(place) - 1 for place in places)))
    return iter(sentences.values())
