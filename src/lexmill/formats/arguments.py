"""Labelled data of argument mining: stance, argument or not, aspect spans and quality."""

import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any

from lexmill.formats.archives import Member, open_members
from lexmill.formats.conll import read_conll
from lexmill.formats.records import Record, column_key, holds_records, read_records, sound_records
from lexmill.runtime.reading import InputFile
from lexmill.runtime.tables import Outcome, Rejected, Row

PRO, CON, NO_ARGUMENT = "PRO", "CON", "NONE"
OPPOSITE = {PRO: CON, CON: PRO}

TEXT = ("sentence", "argument", "premise", "sent", "text")
_LABEL = ("annotation", "stance", "label")
_STANCES = {
    **dict.fromkeys(["pro", "for", "argument_for", "1", "+1", "1.0", "true"], PRO),
    **dict.fromkeys(["con", "against", "argument_against", "-1", "-1.0", "false"], CON),
    **dict.fromkeys(["none", "noargument", "no_argument"], NO_ARGUMENT),
}
_SPLITS = {"train": "train", "val": "dev", "validation": "dev", "dev": "dev", "test": "test"}
# The Argument Aspect Corpus names its topics in its file names alone.
_AAC_TOPICS = {
    "ab": "abortion",
    "mj": "marijuana legalization",
    "mw": "minimum wage",
    "ne": "nuclear energy",
}


def parse_stance(record: Record) -> str:
    """PRO, CON or NONE, from any of the spellings in use."""
    if str(record.get("is_argument")).strip().lower() in ("false", "0", "no"):
        return NO_ARGUMENT
    text = record.text(*_LABEL)
    if (stance := _STANCES.get(text.lower().replace(" ", "_").replace("\u2212", "-"))) is None:
        raise record.error(
            f"{text!r} is no stance. Use Argument_for, Argument_against or NoArgument; "
            "PRO, CON or NONE; or 1 and -1."
        )
    return stance


def read_stances(files: Sequence[InputFile]) -> Iterator[Row]:
    """Rows of `topic`, `text`, `split` and `label`: the UKP, ArgKP and Webis layouts."""
    for record, topic in _with_topics(files):
        yield _row(record, topic) | {"label": parse_stance(record)}


def read_quality(files: Sequence[InputFile]) -> Iterator[Outcome]:
    """Rows with a `label` from 0 (worst) to 1: the IBM, UKPConvArg1 and Webis layouts."""
    scaled: dict[str, list[Row]] = {}
    for record, topic in _with_topics(files):
        row = _row(record, topic)
        if "combined_quality" in record.fields:  # z-scores, and a filler for non-arguments
            if parse_stance(record) == NO_ARGUMENT:
                yield Rejected("not an argument", row["text"])
                continue
            scaled.setdefault("", []).append(row | {"label": record.number("combined_quality")})
        elif "rank" in record.fields:  # within one file, lower is more convincing
            scaled.setdefault(record.file, []).append(row | {"label": -record.number("rank")})
        else:
            if not 0 <= (score := record.number("wa", "quality", "score", "label")) <= 1:
                raise record.error(f"a quality score lies between 0 and 1, and this is {score}.")
            yield row | {"label": score}
    for rows in scaled.values():
        yield from _as_percentiles(rows)


def read_aspects(files: Sequence[InputFile]) -> Iterator[Row]:
    """Rows with `spans` of characters: the UKP aspect set's JSON Lines, and CoNLL files."""
    for file in files:
        with open_members(file) as members:
            for member in members:
                if holds_records(member):
                    yield from map(_aspect_row, sound_records(member, TEXT))
                else:
                    yield from _conll_rows(member)


def _row(record: Record, topic: str) -> Row:
    split = record.get("set", "split")
    if split is not None and column_key(str(split)) not in _SPLITS:
        raise record.error(f"{split!r} is no split. Use train, dev or test.")
    return {
        "topic": topic,
        "text": record.text(*TEXT),
        "split": split and _SPLITS[column_key(str(split))],
    }


def _with_topics(files: Sequence[InputFile]) -> Iterator[tuple[Record, str]]:
    """Each record with its topic. Webis has topics in a second file, UKPConvArg1 in file names."""
    records = [record for file in files for record in read_records(file, (*TEXT, "long_query"))]
    names = {r.text("topic_id"): r.text("long_query") for r in records if "long_query" in r.fields}
    for record in records:
        if "long_query" in record.fields:
            continue
        if "rank" in record.fields and "topic" not in record.fields:
            debate = posixpath.basename(record.file).partition("_")[0]
            yield record, debate.replace("-", " ").strip()
        elif "topic_id" in record.fields and "topic" not in record.fields:
            if (number := record.text("topic_id")) not in names:
                raise record.error(f"topic {number} has no name. Give the topics file too.")
            yield record, names[number]
        else:
            yield record, record.text("topic")


def _as_percentiles(rows: list[Row]) -> Iterator[Row]:
    from scipy.stats import rankdata

    ranks = rankdata([row["label"] for row in rows])
    for row, rank in zip(rows, ranks, strict=True):
        yield row | {"label": float(rank - 0.5) / len(rows)}


def _aspect_row(record: Record) -> Row:
    row = _row(record, record.text("topic"))
    sentence = row["text"] = str(
        record.get(*TEXT)
    )  # unstripped: the positions count from its start
    if "aspect_pos" not in record.fields:
        raise record.error('there is no "aspect_pos", a list of "(begin,length)".')
    positions: Any = record.fields["aspect_pos"] or []
    spans = []
    for position in positions if isinstance(positions, list) else [positions]:
        if str(position).lower() == "no_aspect":
            continue
        match = re.fullmatch(r"[(\[]\s*(\d+)\s*,\s*(\d+)\s*[)\]]", str(position).strip())
        if not match or int(match[1]) + int(match[2]) > len(sentence):
            raise record.error(f"{position!r} is no (begin,length) inside the sentence.")
        spans.append([int(match[1]), int(match[1]) + int(match[2])])
    return row | {"spans": sorted(spans)}


def _conll_rows(member: Member) -> Iterator[Row]:
    stem = posixpath.basename(member.name).partition(".")[0].lower()
    topic = _AAC_TOPICS.get(stem.partition("_conll")[0], stem.replace("_", " "))
    for sentence in read_conll(member):
        starts = [0, *itertools.accumulate(len(token) + 1 for token in sentence.tokens)]
        spans: list[list[int]] = []
        before = ""
        for index, tag in enumerate(map(str.upper, sentence.tags)):
            # The corpus puts a lone OTHER on sentences without an aspect.
            category = "" if tag in ("O", "OTHER") else re.sub(r"^[BI](-|$)", "", tag) or "ASPECT"
            if category and category == before and not re.match(r"B(-|$)", tag):
                spans[-1][1] = starts[index + 1] - 1
            elif category:
                spans.append([starts[index], starts[index + 1] - 1])
            before = category
        yield {"topic": topic, "text": " ".join(sentence.tokens), "split": None, "spans": spans}
