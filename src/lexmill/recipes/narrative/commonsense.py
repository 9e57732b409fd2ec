"""Finds ATOMIC's events in sentences, and their causes and effects in the sentences around.

A phrase occurs in a sentence that has all its *keys*: the stems of its verbs with their
complements and particles, and of its noun chunks' heads.
"""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from lexmill.curate.parsing import pipeline
from lexmill.curate.words import stem, stop_words
from lexmill.formats import cells, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.writing import write_rows
from lexmill.recipes.narrative.measures import MEASURED
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected, Row

CAUSES = ("xIntent", "xNeed")
EFFECTS = ("xEffect", "xReact", "xWant", "oEffect", "oReact", "oWant")
MATCH = pa.schema(
    dict.fromkeys(["id", "text", "event", "relation", "inference", "nearby"], pa.string())
)

_RELATIONS = {name.lower(): name for name in (*CAUSES, *EFFECTS)}
_TUPLES = pa.schema({"text": pa.string(), "relation": pa.string(), "tails": pa.list_(pa.string())})
_SCHEMA = pa.schema([*MEASURED, ("matches", pa.list_(pa.struct(MATCH)))])
_LIGHT = {"be", "do", "get", "have"}
_PERSON = re.compile(r"\bperson ?[xyz]('s|’s)?(?!\w)", re.IGNORECASE)

Keys = frozenset[str]


@step(version=1)
def read_atomic(here: Step, files: Sequence[InputFile]) -> Facts:
    return read_table(here, _TUPLES, partial(each_member, _tuples), [(file,) for file in files])


@step(version=1)
def match_stories(
    here: Step, atomic: Sequence[Step], spacy: str, window: int, stories: Step
) -> Facts:
    facts = shards.map_table(here, _SCHEMA, stories, Matcher(atomic, spacy, window))
    rows = (row for name in facts["shards"] for row in tables.shard_rows(here.path(name)))
    write_rows(here.path("files/matches.csv"), MATCH, (m for row in rows for m in row["matches"]))
    return facts


class Matcher:
    def __init__(self, atomic: Sequence[Step], spacy: str, window: int) -> None:
        self._atomic, self._spacy, self._window = atomic, spacy, window
        self._tails: dict[str, Keys] = {}

    def __call__(self, stories: Iterator[Row]) -> Iterator[Row]:
        for chunk in tables.batched(stories, 64):
            parsed = iter(self._keys(text for story in chunk for text in story["sentences"]))
            keys = [[next(parsed) for _ in story["sentences"]] for story in chunk]
            events = {event for own in keys for one in own for event, _ in self._events_in(one)}
            # Only the tails of events that occur are parsed, since ATOMIC has 700,000.
            new = sorted({t for e in events for _, t in self._inferences[e]} - self._tails.keys())
            self._tails |= zip(new, self._keys(map(_plain, new)), strict=True)
            for story, own in zip(chunk, keys, strict=True):
                found = [list(self._matches(story, own, at)) for at in range(len(own))]
                yield {
                    "story": {"commonsense": sum(map(bool, found))},
                    "sentences": [{"commonsense": int(bool(one))} for one in found],
                    "matches": [match for one in found for match in one],
                }

    def _matches(self, story: Row, keys: list[Keys], at: int) -> Iterator[Row]:
        texts = story["sentences"]
        before, after = range(at)[::-1][: self._window], range(at + 1, len(keys))[: self._window]
        for event, own in self._events_in(keys[at]):
            for relation, tail in self._inferences[event]:
                wanted = self._tails[tail]
                for other in before if relation in CAUSES else after:
                    if _says_much(wanted - own) and wanted <= keys[other]:
                        values = story["id"], texts[at], event, relation, tail, texts[other]
                        yield dict(zip(MATCH.names, values, strict=True))

    def _events_in(self, keys: Keys) -> list[tuple[str, Keys]]:
        return [own for key in sorted(keys) for own in self._events.get(key, ()) if own[1] <= keys]

    @cached_property
    def _inferences(self) -> dict[str, dict[tuple[str, str], None]]:
        found: dict[str, dict[tuple[str, str], None]] = defaultdict(dict)
        for row in (row for table in self._atomic for row in tables.read_rows(table)):
            found[row["text"]] |= dict.fromkeys((row["relation"], tail) for tail in row["tails"])
        return found

    @cached_property
    def _events(self) -> dict[str, list[tuple[str, Keys]]]:
        """By their rarest keys."""
        keyed = zip(self._inferences, self._keys(map(_plain, self._inferences)), strict=True)
        events = [(event, keys) for event, keys in keyed if _says_much(keys)]
        counts, found = Counter(key for _, keys in events for key in keys), defaultdict(list)
        for event, keys in events:
            found[min(sorted(keys), key=counts.__getitem__)].append((event, keys))
        return found

    def _keys(self, texts: Iterable[str]) -> Iterator[Keys]:
        nlp = pipeline(self._spacy, "ner")
        return map(_keys_of, nlp.pipe(text[: nlp.max_length] for text in texts))


def _keys_of(doc: Any) -> Keys:
    heads = {chunk.root for chunk in doc.noun_chunks if chunk.root.pos_ != "PRON"}
    heads |= {t for t in doc if t.pos_ == "VERB" or t.dep_ in ("ROOT", "acomp", "oprd", "prt")}
    lemmas = (t.lemma_.lower() for t in heads if t.is_alpha and t.pos_ not in ("AUX", "PRON"))
    return frozenset(stem(lemma) for lemma in lemmas if lemma not in _LIGHT)


def _says_much(keys: Keys) -> bool:
    """`go` alone would occur everywhere."""
    return len(keys) > 1 or not keys <= stop_words()


def _plain(phrase: str) -> str:
    """With pronouns, which are no keys, for the people and the blank."""
    named = _PERSON.sub(lambda m: "his" if m[1] else "him" if m.start() else "He", phrase)
    return re.sub(r"_{2,}", "it", named)


def _tuples(member: Member) -> Iterator[Outcome]:
    for event, relation, tails in _entries(member):
        if (known := _RELATIONS.get(relation.strip().lower())) is None:
            yield Rejected("neither a cause nor an effect")
        elif said := [t.strip() for t in tails if t.strip(" .").lower() not in ("", "none")]:
            yield {"text": event.strip(), "relation": known, "tails": said}
        else:
            yield Rejected("no tail but `none`")


def _entries(member: Member) -> Iterator[tuple[str, str, list[str]]]:
    """2019's has a column for each relation, and 2020's a line for each tuple."""
    if re.search(r"\bxNeed\b.*\bxWant\b", member.start[:2000], re.IGNORECASE):
        for record in records.sound_records(member, ["event"]):
            for key in sorted(_RELATIONS.keys() & record.fields.keys()):
                try:
                    tails = list(map(str, cells.as_list(record.get(key) or [])))
                except (TypeError, ValueError):
                    raise record.error(f"{key!r} is not a list.") from None
                yield record.text("event"), key, tails
        return
    for number, line in records.filled_lines(member):
        own = _cells(line)
        if " @@ " in own[0] and len(own) > 1:
            yield *own[0].rpartition(" @@ ")[::2], own[1].split("|")
        elif len(own) > 2:
            yield own[0], own[1], own[2:3]
        else:
            raise UserError(
                f"{member.place}, line {number}: expected an event, a relation and a tail."
            )


def _cells(line: str) -> list[str]:
    """The original's quotes are plain characters, but a spreadsheet may quote every cell."""
    if "\t" in line and not (line.startswith('"') and '"\t"' in line):
        return line.split("\t")
    return next(csv.reader([line], delimiter="\t" if "\t" in line else ","))
