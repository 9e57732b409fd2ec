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
    by_words: dict[tuple[str, ...], list[Row]] = {}
    for name, given in more.formalisms.items():
        for words, roles in {
            _forms(one): [*_roles(name, one)] for one in each_member(read_treebank, given)
        }.items():
            by_words.setdefault(words, []).extend(roles)
    by_number: dict[str, list[Row]] = defaultdict(list)
    for name, own in each_member(_protoroles, more.protoroles):
        by_number[name] += [own] * (name not in more.skip)

    def of_member(member: Member) -> Iterator[Row]:
        if records.holds_records(member) and not re.match(r"#|1\t", member.start):
            yield from _listed(member)
            return
        splits = {name.rpartition("-")[0] for name in by_number}
        named = set(re.split(r"[\W_]", member.place.rpartition("/")[2].lower()))
        splits = {own for own in splits if own.rpartition("-")[2] in named}
        for number, one in enumerate(read_treebank(member), 1):
            words = _forms(one)
            rated = [own for split in splits for own in by_number.get(f"{split}-{number}", ())]
            if any(max(own["source"], own["target"]) >= len(words) for own in rated):
                raise UserError(
                    f"{member.place}, line {one.line}: sentence {number} is shorter than its "
                    "proto-roles say. Name it in data.skip."
                )
            row = {"id": f"{member.name}:{one.line}", "text": " ".join(words), "words": words}
            yield row | {"edges": [*_edges(one), *by_words.get(words, ()), *rated]}

    return each_member(of_member, files)


def _forms(parsed: Parsed) -> tuple[str, ...]:
    return tuple(word.form for word in parsed.words)


def _edges(parsed: Parsed) -> Iterator[Row]:
    for at, word in enumerate(parsed.words):
        yield edge("ttype", word.form, at)
        yield from [edge("lex.unit", f"{word.lemma}.{word.pos[0]}", at)] * (word.lemma != "_")
        yield from [edge("pos", word.pos, at)] * (word.pos != "_")
        yield from [edge("token.ix", at, at)] * (at < PLACES)
        yield from [edge("deprel", word.relation, word.head, at)] * (word.head >= 0)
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
    sentences: dict[tuple[str, ...], Row] = {}
    for record in records.sound_records(member, ["source"]):
        given, text = (
            record.get("words", "text", "sentence"),
            record.text("words", "text", "sentence"),
        )
        words = tuple(map(str, cells.as_list(given)) if cells.holds_list(text) else text.split())
        places = [
            record.number(k) for k in ("source", "target")[: 1 + (record.get("target") is not None)]
        ]
        if not all(place in range(1, len(words) + 1) for place in places):
            raise record.error(
                f"source and target must be numbers of words, from 1 to {len(words)}."
            )
        answer = record.text("label") if record.get("value") is None else record.number("value")
        row = {
            "id": f"{member.name}:{record.line}",
            "text": " ".join(words),
            "words": words,
            "edges": [],
        }
        own = edge(str(record.get("task") or "own"), answer, *(int(place) - 1 for place in places))
        sentences.setdefault(words, row)["edges"].append(own)
    return iter(sentences.values())
