"""From dumps to distinct sentences on each topic."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa

from lexmill.corpora.documents import reader
from lexmill.curate.sentences import sentence_key, split_sentences
from lexmill.curate.words import folded, words
from lexmill.formats import argctrl_files
from lexmill.recipes.argctrl.settings import SentenceRules
from lexmill.recipes.argctrl.topics import Topic, topic_name
from lexmill.runtime import dumps, shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, fingerprint, step
from lexmill.runtime.tables import Outcome, Rejected, Row

DOCUMENTS = pa.schema(
    {
        "id": pa.string(),
        "url": pa.string(),
        "text": pa.string(),
        "topics": pa.list_(pa.string()),
        "scores": pa.list_(pa.float64()),
    }
)
# `stance` and `aspects` are null until a labeller fills them. `key` hashes the sentence's words.
SENTENCES = pa.schema(
    {
        "id": pa.string(),
        "topic": pa.string(),
        "text": pa.string(),
        "key": pa.int64(),
        "score": pa.float64(),
        "stance": pa.string(),
        "aspects": pa.list_(pa.string()),
    }
)
_FOOTNOTE = re.compile(r" ?\[\d{1,3}\]")


class _Searched(msgspec.Struct):
    """A document from the original's search."""

    score: float


@step(version=1)
def select_documents(
    here: Step, files: Sequence[InputFile], queries: Mapping[str, str], column: str, each: bool
) -> Facts:
    """With `each`, a topic without a document is an error; otherwise only all of them are."""
    plain, topics = reader(files, column), [Topic(*item, ()) for item in queries.items()]
    selecting = replace(plain, schema=DOCUMENTS, parse=partial(_select, topics, plain))
    # A file's shards do not depend on the other files, so those of earlier runs still serve.
    table = replace(here, digest=fingerprint(vars(select_documents), dict(queries), column))
    facts = dumps.map_dumps(table, selecting, [(file,) for file in files], here.siblings())
    filled = [here.path(name) for name, rows in facts["shards"].items() if rows]
    found = sum(tables.survey(_count_topics, filled), Counter[str]())
    missing = [topic for topic in topics if not found[topic.name]]
    if missing and (each or not found):
        listed = "".join(f"\n  {topic.name}: {topic.query}" for topic in missing)
        raise UserError(
            f"None of the {facts['rows_read']:,} documents matches the query of:{listed}\n"
            "Give other input, name your own topics with topics=, or widen queries.TOPIC=."
        )
    if missing:
        log.info("  nothing on: %s", ", ".join(topic.name for topic in missing))
    return facts | {"topics": dict(sorted(found.items()))}


@step(version=1)
def topical_sentences(
    here: Step, documents: Step, topics: Sequence[Topic], rules: SentenceRules
) -> Facts:
    facts = shards.map_table(here, SENTENCES, documents, partial(_split, topics, rules))
    return require_rows(facts, "No sentence is left. Add synonyms.TOPIC=, or more input.")


@step(version=1)
def given_arguments(here: Step, files: Sequence[InputFile], topics: Sequence[str]) -> Facts:
    """Arguments that come labelled. Any `topics` select among them."""
    batches = list(tables.batched(files, 64))
    read = partial(_read_given, topics)
    facts = shards.map_shards(here, SENTENCES, batches, read, large=dumps.is_large([tuple(files)]))
    return require_rows(facts, "data.arguments holds no argument to use.")


@step(version=1)
def distinct_sentences(here: Step, sources: Sequence[Step], named: Sequence[str]) -> Facts:
    facts = shards.map_buckets(here, SENTENCES, sources, "key", _distinct)
    require_topics(
        here, facts, named, "sentence", "Check the name, add synonyms.TOPIC=, or add input."
    )
    return facts


def require_topics(table: Step, facts: Facts, named: Sequence[str], noun: str, remedy: str) -> None:
    """A topic that the user named must not drop out unnoticed."""
    uris = map(table.path, facts["shards"]) if named else ()
    found = {row["topic"] for uri in uris for row in tables.shard_rows(uri, ["topic"])}
    if missing := [repr(name) for name in named if name not in found]:
        raise UserError(f"There is no {noun} on {', '.join(missing)}. {remedy}")


def require_rows(facts: Facts, message: str) -> Facts:
    if not facts["rows_kept"]:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in facts["rejected"].items())
        raise UserError(f"{message} Dropped: {reasons or 'nothing, as nothing was read'}.")
    return facts


def _count_topics(shard: str) -> Counter[str]:
    return Counter(topic for row in tables.shard_rows(shard, ["topics"]) for topic in row["topics"])


def _select(topics: Sequence[Topic], plain: dumps.Reader, block: Any) -> Iterator[Outcome]:
    for output in plain.parse(block):
        if isinstance(output, Rejected):
            yield output
        elif not isinstance(output, tables.Aside):
            rows = output.to_pylist() if isinstance(output, pa.Table) else [output]
            yield from (_with_topics(topics, row) for row in rows)


def _with_topics(topics: Sequence[Topic], document: Row) -> Outcome:
    text = document.get("text") or ""
    lowered = folded(text)
    scores = {t.name: score for t in topics if (score := t.search.score(lowered)) is not None}
    if not scores:
        return Rejected("on none of the topics", text)
    with suppress(ValueError, TypeError):  # a user's own `meta` may be anything
        given = msgspec.json.decode(document.get("meta") or "", type=_Searched).score
        scores = dict.fromkeys(scores, given)
    return document | {"topics": list(scores), "scores": list(scores.values())}


def _split(topics: Sequence[Topic], rules: SentenceRules, rows: Iterator[Row]) -> Iterator[Outcome]:
    by_name = {topic.name: topic for topic in topics}
    for document in rows:
        for number, text in enumerate(split_sentences(_FOOTNOTE.sub("", document["text"]))):
            for name, score in zip(document["topics"], document["scores"], strict=True):
                if not by_name[name].mentions(text):
                    yield Rejected("without a topic word", text)
                elif not rules.min_words <= len(words(text)) <= rules.max_words:
                    yield Rejected("too short or too long", text)
                else:
                    place = f"{document['id']}#{number}#{name}"
                    yield _keyed({"id": place, "topic": name, "text": text, "score": score})


def _read_given(topics: Sequence[str], files: Sequence[InputFile]) -> Iterator[Outcome]:
    for file in files:
        for row in argctrl_files.read_arguments(file, topics[0] if len(topics) == 1 else ""):
            if isinstance(row, Rejected):
                yield row
                continue
            row["topic"] = topic_name(row["topic"])
            texts = split_sentences(row["text"]) if row.get("joined") else [row["text"]]
            for number, text in enumerate(texts):
                if topics and row["topic"] not in topics:
                    yield Rejected("on none of the topics", text)
                else:
                    yield _keyed(row | {"id": f"{row['id']}#{number}", "text": text})


def _keyed(sentence: Row) -> Row:
    return sentence | {"key": shards.stable_hash(sentence_key(sentence["text"]))}


def _distinct(rows: list[Row]) -> Iterator[Outcome]:
    """Of equal sentences on a topic, a labelled one stays, then that of the best document."""
    kept: dict[tuple[str, int], Row] = {}
    for row in sorted(rows, key=lambda row: (row["stance"] is None, -row["score"], row["text"])):
        first = kept.setdefault((row["topic"], row["key"]), row)
        if first is not row:
            if row["aspects"] and row["stance"] == first["stance"]:  # from another code's document
                first["aspects"] = list(dict.fromkeys((first["aspects"] or []) + row["aspects"]))
            yield Rejected("duplicate", row["text"])
    yield from kept.values()
