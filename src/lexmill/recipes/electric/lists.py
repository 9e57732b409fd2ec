"""N-best lists as the paper's JSON, as ESPnet's folders or as tables; and minimal pairs."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa

from lexmill.formats import cells, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

SCHEMA = pa.schema(
    dict.fromkeys(["id", "set", "reference"], pa.string())
    | {"texts": pa.list_(pa.string()), "scores": pa.list_(pa.float64())}
)
_ID, _TEXT = ("id", "utterance", "utt_id", "uttid"), ("text", "hypothesis", "hyp")
_GOOD, _BAD = ("sentence_good", "good"), ("sentence_bad", "bad")
_RANKED = re.compile(r"(?:^|/)(\d+)best_recog/(text|scores?)(\.\w+)?$")
_SIDE = re.compile(r"(?<![a-z])(dev|test)(?![a-z])")

Lists = dict[tuple[str, str], dict[Any, Row]]
"""By set and utterance, and then by any key, the hypotheses. The key None has the reference."""


@step(version=1)
def read_lists(
    here: Step, files: Sequence[InputFile], side: str, parts: Mapping[str, float]
) -> Facts:
    """If the sets' names say `dev` and `test`, only those of `side`."""
    return read_table(here, SCHEMA, partial(_lists, side, parts), [tuple(files)])


@step(version=1)
def read_pairs(here: Step, files: Sequence[InputFile]) -> Facts:
    return read_table(here, SCHEMA, partial(each_member, _pairs), [(file,) for file in files])


@step(version=1)
def check_sides(here: Step, dev: Step, test: Step) -> Facts:
    """The test lists must not choose their own weight, and a set is scored whole or not at all."""
    tuning = {(row["id"], *row["texts"], *row["scores"]) for row in tables.read_rows(dev)}
    has_references: dict[str, bool] = {}
    for row in tables.read_rows(test):
        place, has_one = f"{row['set']}, {row['id']}", row["reference"] is not None
        if (row["id"], *row["texts"], *row["scores"]) in tuning:
            raise UserError(f"{place} is in both data.dev and data.test. Name each side's own.")
        if has_references.setdefault(row["set"], has_one) != has_one:
            raise UserError(
                f"{place} has {'a' if has_one else 'no'} reference, unlike the lists before it. "
                "Give one for all lists of a set, or for none."
            )
    return {}


def condition_of(name: str) -> str:
    """`dev_other` and `test_other` are both `other`."""
    return _SIDE.sub("", name).strip("_")


def _pairs(member: Member) -> Iterator[Row]:
    for record in records.sound_records(member, _GOOD):
        kind = cells.as_text(record.get("linguistics_term", "uid", "group")).lower() or "all"
        texts = [record.text(*_GOOD), record.text(*_BAD)]
        yield {"id": f"{member.name}:{record.line}", "set": kind, "texts": texts}


def _lists(side: str, parts: Mapping[str, float], files: Sequence[InputFile]) -> Iterator[Row]:
    lists: Lists = defaultdict(lambda: defaultdict(dict))
    for name, utterance, key, values in each_member(_entries, files):
        known = lists[name, utterance][key]
        if known and any(known.get(part, value) != value for part, value in values.items()):
            raise UserError(
                f"{name or 'The list'}, {utterance}: two different lists have this id. Give each "
                "utterance its own id, or each file its own name."
            )
        known |= values
    has_both = {s for name, _ in lists for s in _SIDE.findall(name)} == {"dev", "test"}
    for (name, utterance), own in lists.items():
        if has_both and _SIDE.findall(name)[:1] not in ([], [side]):
            continue
        place, reference = f"{name or 'The list'}, {utterance}", own.pop(None, {}).get("text")
        if not own or not all(isinstance(one.get("text"), str) for one in own.values()):
            raise UserError(f"{place}: a hypothesis has no text, or there is none.")
        if reference is None and side == "dev":
            raise UserError(f"{place} has no reference, which the lists of data.dev need.")
        ranked = [own[key] for key in sorted(own)]
        row = {"id": utterance, "set": name or side, "reference": reference}
        scores = [_score(one, parts or {"score": 1}, place) for one in ranked]
        yield row | {"texts": [one["text"] for one in ranked], "scores": scores}


def _score(values: Row, parts: Mapping[str, float], place: str) -> float:
    total = 0.0
    for part, weight in parts.items():
        if (given := values.get(records.column_key(part))) in (None, ""):
            raise UserError(f"{place}: a hypothesis has no {part!r}. {suggest(part, values)}")
        try:  # ESPnet prints tensors
            text = re.sub(r"tensor\(([^,)]*).*", r"\1", str(given))
            total += weight * float(text.replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            total = math.nan
        if not math.isfinite(total):
            raise UserError(f"{place}: {str(given)[:40]!r} is not a number.")
    return total


def _entries(member: Member) -> Iterator[tuple[str, str, Any, Row]]:
    """A set, an utterance, the key of one of its hypotheses, and what is said of that."""
    folders = re.sub(r"/(raw_hypotheses|references|\d+best_recog)/.*|/[^/]*$", "", member.place)
    folder = records.column_key(folders.rpartition("/")[2])
    if ranked := _RANKED.search(member.place):
        for number, line in records.filled_lines(member):
            utterance, _, rest = line.strip().partition(" ")
            values = _parts(member, number, rest) if ranked[2] == "scores" else {ranked[2]: rest}
            yield folder, utterance, int(ranked[1]), values
    elif member.suffix == "trn":
        for _, line in records.filled_lines(member):
            text, _, label = line.strip().rstrip(")").rpartition("(")
            # ESPnet puts the speaker, with whom the id starts, before it.
            yield folder, re.sub(r"^(.+)-(?=\1[-_])", "", label), None, {"text": text.strip()}
    elif "best_recog/" not in member.place:
        name = records.column_key(member.name.rpartition("/")[2].partition(".")[0])
        for record in records.sound_records(member, _TEXT):
            yield from ((name, *entry) for entry in _of_record(record))


def _parts(member: Member, number: int, text: str) -> Row:
    try:
        return msgspec.json.decode(text.replace("'", '"'), type=dict[str, Any])
    except msgspec.DecodeError:
        raise UserError(f"{member.place}, line {number}: expected an id and JSON.") from None


def _of_record(record: records.Record) -> Iterator[tuple[str, Any, Row]]:
    if not all(isinstance(value, dict) for value in record.fields.values()):
        if not record.fields.keys() & set(_TEXT):
            raise record.error("there is no column 'text'.")
        utterance = record.text(*_ID)
        text = "" if (given := record.get(*_TEXT)) is None else str(given).strip()
        yield utterance, record.line, record.fields | {"text": text}
        if reference := str(record.get("ref", "reference") or "").strip():
            yield utterance, None, {"text": reference}
        return
    for utterance, own in zip(record.names, record.fields.values(), strict=True):
        for key, value in own.items():
            if key == "ref" and value is not None:
                yield utterance, None, {"text": str(value)}
            elif re.fullmatch(r"hyp_\d+", key) and isinstance(value, dict):
                yield utterance, int(key[4:]), value
