"""Groups arguments by control code, within the paper's bounds, into the text to train on."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from lexmill.curate.sentences import is_finished
from lexmill.curate.words import stem, stop_words, words
from lexmill.formats import argctrl_files
from lexmill.formats.argctrl_files import Code
from lexmill.formats.arguments import CON, PRO
from lexmill.recipes.argctrl.mining import SENTENCES, require_rows, require_topics
from lexmill.recipes.argctrl.settings import Grouping
from lexmill.runtime import shards, tables
from lexmill.runtime.progress import log
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row
from lexmill.tagging.rows import is_drawn

GROUPED = pa.schema(dict.fromkeys(["id", "topic", "stance", "aspect", "text"], pa.string()))
PROMPTED = pa.schema(dict.fromkeys(["prompt", "text"], pa.string()))
MAX_REFERENCES = 20_000


def aspect_name(aspect: str) -> str:
    """In lower case, less one stop word at each end."""
    parts = re.sub(r"^\W+|\W+$", "", aspect.lower()).split()
    parts = parts[1:] if parts and parts[0] in stop_words() else parts
    return " ".join(parts[:-1] if parts and parts[-1] in stop_words() else parts)


def aspect_key(aspect: str) -> str:
    """Aspects with the same key share a code."""
    return " ".join(stem(word) for word in words(aspect) if word not in stop_words())


def code_key(code: Code) -> Code:
    return Code(code.topic, code.stance, aspect_key(code.aspect))


def code_of(row: Row) -> Code:
    return Code(row["topic"], row["stance"], row["aspect"])


def prompt(code: Code, with_aspect: bool = True) -> str:
    """The colon tells the model to start a sentence, and not to continue the code."""
    return f"{code if with_aspect else Code(code.topic, code.stance, '')} :"


@step(version=1)
def hold_out(here: Step, arguments: Step, share: float, seed: int) -> Facts:
    """Reference arguments, drawn by their words, so that a sentence is one for all its topics."""
    share = min(share, MAX_REFERENCES / tables.count_rows(arguments))
    rows = tables.read_rows(arguments)
    drawn = (row for row in rows if is_drawn({"id": row["key"]}, share, seed))
    return tables.write_table(here, SENTENCES, drawn)


@step(version=1)
def group_arguments(
    here: Step,
    arguments: Step,
    held_out: Sequence[Step],
    bounds: tuple[int, int, int],
    named: Sequence[str],
) -> Facts:
    """A row for each argument and code that it trains, a shard for each topic."""
    topics = sorted({row["topic"] for row in tables.read_rows(arguments, ["topic"])})
    reserved = {row["key"] for table in held_out for row in tables.read_rows(table, ["key"])}
    group = partial(_group_topic, arguments, reserved, Grouping(*bounds))
    large = tables.count_rows(arguments) > shards.RAY_ROWS
    facts = shards.map_shards(here, GROUPED, topics, group, large=large)
    remedy = f"Add input, or lower documents.min_arguments from {bounds[0]}."
    require_rows(facts, f"No control code has enough arguments. {remedy}")
    require_topics(here, facts, named, "control code with enough arguments", remedy)
    uris = map(here.path, facts["shards"])
    sides = {
        (row["topic"], row["stance"])
        for uri in uris
        for row in tables.shard_rows(uri, ["topic", "stance"])
    }
    if lacking := [f"{t} {s}" for t in topics for s in (PRO, CON) if (t, s) not in sides]:
        log.info("  too few arguments for any code of: %s", ", ".join(lacking))
    return facts


@step(version=1)
def training_text(here: Step, grouped: Step, joined: bool, with_aspects: bool) -> Facts:
    return shards.map_table(here, PROMPTED, grouped, partial(_prompted, joined, with_aspects))


@step(version=1)
def held_out_text(here: Step, arguments: Step, with_aspects: bool) -> Facts:
    rows = (
        row | {"aspect": aspect_name(aspect)}
        for row in tables.read_rows(arguments)
        for aspect in row["aspects"]
    )
    return tables.write_table(here, PROMPTED, _prompted(False, with_aspects, rows))


@step(version=1)
def original_files(here: Step, arguments: Step, grouped: Step) -> Facts:
    for uri in tables.shard_uris(grouped):
        documents = dict(_documents(tables.shard_rows(uri)))
        topic = next(iter(documents)).topic
        rows = tables.read_rows(arguments, where=("topic", topic))
        argctrl_files.write_topic(here.path("files"), topic, rows, documents)
    return {}


def as_sentence(text: str) -> str:
    """With a capital and a full stop, so that the model learns where sentences start and end."""
    return text[:1].upper() + text[1:] + ("" if is_finished(text) else ".")


def _documents(rows: Iterable[Row]) -> Iterator[tuple[Code, list[str]]]:
    for code, group in itertools.groupby(rows, code_of):
        yield code, [as_sentence(row["text"]) for row in group]


def _prompted(joined: bool, with_aspects: bool, rows: Iterable[Row]) -> Iterator[Row]:
    for code, texts in _documents(rows):
        for text in [" ".join(texts)] if joined else texts:
            yield {"prompt": prompt(code, with_aspects), "text": text}


def _group_topic(
    arguments: Step, reserved: set[int], bounds: Grouping, topic: str
) -> Iterator[Outcome]:
    return group(tables.read_rows(arguments, where=("topic", topic)), reserved, bounds)


def group(arguments: Iterable[Row], reserved: set[int], bounds: Grouping) -> Iterator[Outcome]:
    """Groups one topic's arguments. Those whose key is `reserved` stay out."""
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in arguments:
        names = {aspect_key(aspect): aspect_name(aspect) for aspect in reversed(row["aspects"])}
        if row["key"] in reserved:
            yield Rejected("held out", row["text"])
        elif not any(names):
            yield Rejected("without an aspect", row["text"])
        else:
            for key in filter(None, names):
                groups[row["stance"], key].append(row | {"aspect": names[key]})
    usable = []
    for _, rows in sorted(groups.items(), key=lambda item: (-len(item[1]), item[0])):
        forms = Counter(row["aspect"] for row in rows)
        name = min(forms, key=lambda form: (-forms[form], form))
        if len(name) < 3:
            yield from _rejected("with an aspect under 3 characters", rows)
        elif len(rows) < bounds.min_arguments:
            yield from _rejected("in too small a group", rows)
        else:
            rows.sort(key=lambda row: (-row["score"], row["id"]))
            usable.append([row | {"aspect": name} for row in rows[: bounds.max_arguments]])
            yield from _rejected("past the size of a group", rows[bounds.max_arguments :])
    yield from _within_quota(usable, bounds)


def _within_quota(groups: list[list[Row]], bounds: Grouping) -> Iterator[Outcome]:
    """Takes groups in order. A stance also gets the quota that the other leaves unused."""
    offered = {s: sum(len(rows) for rows in groups if rows[0]["stance"] == s) for s in (PRO, CON)}
    room = {
        stance: bounds.quota + max(bounds.quota - offered[other], 0)
        for stance, other in ((PRO, CON), (CON, PRO))
    }
    for rows in groups:
        stance = rows[0]["stance"]
        taken = min(len(rows), room[stance])
        taken *= taken >= min(bounds.min_arguments, len(rows))
        room[stance] -= taken
        yield from rows[:taken]
        yield from _rejected("past the quota", rows[taken:])


def _rejected(reason: str, rows: list[Row]) -> Iterator[Rejected]:
    return (Rejected(reason, f"{row['aspect']}: {row['text']}") for row in rows)
