"""WMT's folders of translated documents, and tables of sentences, with their MQM scores."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import pyarrow as pa

from lexmill.formats import cells, records, wmt
from lexmill.formats.archives import Member, open_members
from lexmill.recipes.multimodal_qe.settings import Scale
from lexmill.runtime import reading, tables
from lexmill.runtime.compression import plain_name
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

SCHEMA = pa.schema(
    dict.fromkeys(["id", "text", "pair"], pa.string())
    | {"score": pa.float64(), "scores": pa.list_(pa.float64())}
)
"""A line of `text` and of `pair` for each sentence. The scores are MQM, which is 1 at best."""
PENALTIES = {"minor": 1, "major": 5, "critical": 10}
_TEXTS, _ERRORS = ("source.segments", "mt.segments"), "annotations.tsv"
_NUMBERS = ("document_mqm", "total_words")
_SPLITS = {"train": "train", "dev": "dev|valid", "test": "test|dev0"}
_SOURCE, _MT = (*wmt.SOURCE_NAMES, "text"), (*wmt.MT_NAMES, "pair")


@step(version=1)
def read_documents(here: Step, files: Sequence[InputFile], side: str, scale: Scale) -> Facts:
    """Without a `side`, no scores are read. A table's scores are on the given scale."""
    folders: dict[str, Row] = {}
    rows: list[Row] = []
    for file in files:
        with open_members(file) as members:
            for member in members:
                folder, _, name = plain_name(member.place).rpartition("/")
                if name.lower() in (*_TEXTS, *(_ERRORS, *_NUMBERS) * bool(side)):
                    folders.setdefault(folder, {})[name.lower()] = _content(name.lower(), member)
                elif records.holds_records(member) and name.lower() != _ERRORS:
                    rows += _from_table(member, bool(side), scale)
    rows += [_from_folder(own, folders[own], bool(side)) for own in _of_side([*folders], side)]
    if not rows:
        raise UserError(f"{files[0]}: expected a table, or folders with {' and '.join(_TEXTS)}.")
    for name, count in Counter(row["id"] for row in rows if side).most_common(1):
        if count > 1:
            raise UserError(
                f"data.{side} has {name!r} in {count} places. Keep a document together."
            )
    return tables.write_table(here, SCHEMA, rows)


def on_scale(score: float, scale: Scale) -> float:
    return max(100 * score, 0.0) if scale == "floored" else score


def shares_of(targets: Sequence[str]) -> list[float]:
    """Each sentence's share of the words. A document's MQM is its sentences' mean by these."""
    sizes = [max(len(line.split()), 1) for line in targets]
    total = sum(sizes)
    return [size / total for size in sizes]


def _of_side(folders: list[str], side: str) -> list[str]:
    """An archive may hold all splits, each in a folder that is named after it."""
    split = {own: own.split("/")[-2].lower() for own in folders}
    named = {
        s: [f for f in folders if re.search(rf"({p})\d{{2,}}$|({p})$", split[f])]
        for s, p in _SPLITS.items()
    }
    if not side or sum(map(bool, named.values())) < 2:
        return sorted(folders)
    if not named[side]:
        raise UserError(
            f"data.{side} has {', '.join(sorted({*split.values()}))}. Name one of them."
        )
    return sorted(named[side])


def _content(name: str, member: Member) -> object:
    if name == _ERRORS:
        return list(_errors(member)) if member.start else []
    with reading.as_text(member.stream, member.place) as text:
        lines = [" ".join(line.split()) for line in records.bounded_lines(text, member.place)]
    if name in _TEXTS:
        return lines
    return records.Record(member.place, 1, {"number": "".join(lines)}).number("number")


def _errors(member: Member) -> Iterator[tuple[int, int]]:
    """Each error's first sentence and its penalty. It counts once, whatever its spans."""
    for record in records.sound_records(member, ["segment_id"]):
        segment, severity = record.text("segment_id").split()[0], record.text("severity").lower()
        if not segment.isdecimal() or severity not in PENALTIES:
            raise record.error(f"expected a segment from 0 up, and {', '.join(PENALTIES)}.")
        yield int(segment), PENALTIES[severity]


def _from_folder(folder: str, parts: Mapping[str, Row], labelled: bool) -> Row:
    given: Row = dict(parts)
    needed = (_ERRORS, "total_words") if _ERRORS in given else ("document_mqm",)
    for name in (name for name in (*_TEXTS, *needed * labelled) if name not in given):
        raise UserError(f"{folder} lacks {name}.")
    count = max((n for name in _TEXTS for n, line in enumerate(given[name], 1) if line), default=0)
    sources, targets = (given[name][:count] for name in _TEXTS)
    if len(sources) != len(targets) or not sources:
        raise UserError(
            f"{folder} has {len(sources)} source segments and {len(targets)} translated."
        )
    row: Row = {
        "id": folder.rpartition("/")[2],
        "text": "\n".join(sources),
        "pair": "\n".join(targets),
    }
    if _ERRORS not in given:
        return row | {"score": given["document_mqm"] / 100} if labelled else row
    penalties, words = [0] * len(targets), given["total_words"]
    if words <= 0 or any(segment >= len(targets) for segment, _ in given[_ERRORS]):
        raise UserError(f"{folder}: total_words is 0, or an error lies past the last segment.")
    for segment, penalty in given[_ERRORS]:
        penalties[segment] += penalty
    score = 1 - sum(penalties) / words
    stated = given.get("document_mqm", 100 * score)
    if abs(max(stated, 0) - on_scale(score, "floored")) > 0.06:
        raise UserError(
            f"{folder}: its errors give {100 * score:.2f}, and document_mqm {stated:g}."
        )
    shared = zip(penalties, shares_of(targets), strict=True)
    return row | {"score": score, "scores": [1 - own / (words * share) for own, share in shared]}


def _from_table(member: Member, labelled: bool, scale: Scale) -> Iterator[Row]:
    """A row is a sentence. Those of one `document` stand together."""

    def document(record: records.Record) -> str:
        return cells.as_text(record.get("document", "id")) or f"{member.name}:{record.line}"

    numbers, unit = records.Numbers(), on_scale(1, scale)
    for name, run in itertools.groupby(records.sound_records(member, (*_SOURCE, *_MT)), document):
        own, row = list(run), dict[str, object](id=name)
        for key, names in (("text", _SOURCE), ("pair", _MT)):
            if labelled or not set(names) & set(records.keys_of(own[0])):
                for record in own:
                    record.text(*names)
            row[key] = "\n".join(" ".join(str(r.get(*names) or "").split()) for r in own)
        if labelled:
            scores = [
                numbers.read(r, "label" if "label" in r.fields else "score") / unit for r in own
            ]
            if max(scores) > 1 or (scale == "floored" and min(scores) < 0):
                raise own[0].error(
                    "scale=floored takes scores from 0 to 100, and scale=mqm up to 1."
                )
            row |= {
                "scores": scores,
                "score": fmean(scores, shares_of(str(row["pair"]).split("\n"))),
            }
        yield row
