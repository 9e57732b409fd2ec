"""The one table that training reads: all sets, RS-DA's copies, and the side objectives' rows."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from lexmill.formats import records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.conll import read_conll
from lexmill.formats.synonyms import read_thesaurus
from lexmill.runtime import shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

STANCE = "stance"
_SCHEMA = pa.schema(
    dict.fromkeys(["route", "text", "pair", "negative", "label"], pa.string())
    | dict.fromkeys(["rarity", "stake"], pa.float32())
    | {"group": pa.int32(), "words": pa.list_(pa.string()), "heads": pa.list_(pa.int32())}
)
_TEXT = ("text", "sent0", "sentence1", "anchor", "src", "sentence")
_OTHERS = {
    "pair": ("pair", "sent1", "sentence2", "positive", "paraphrase", "tgt"),
    "negative": ("negative", "hard_neg"),
}


@step(version=1)
def join_sets(
    here: Step,
    sets: Sequence[tuple[int, Step]],
    sides: Sequence[Step],
    neighbours: Sequence[InputFile],
    copies: int,
    seed: int,
) -> Facts:
    """A row's `group` is the number of its set. With `neighbours`, it gives way to its copies.

    Weighted by `rarity`, the labels of a set count alike. By `stake`, so do the sets.
    """
    thesaurus, total = read_thesaurus(neighbours), tables.count_rows(*(t for _, t in sets))
    counts = {n: Counter(row["label"] for row in tables.read_rows(t, ["label"])) for n, t in sets}

    def rows(source: tuple[int | None, str]) -> Iterator[Row]:
        group, uri = source
        for row in tables.shard_rows(uri):
            if group is None:
                yield row
                continue
            share = 1 / (len(counts[group]) * counts[group][row["label"]])
            row |= {"rarity": share * counts[group].total(), "stake": share * total / len(sets)}
            row |= {"route": STANCE, "group": group}
            if not thesaurus:
                yield row
                continue
            random = np.random.default_rng([seed, shards.stable_hash(row["text"])])
            for _ in range(copies):
                yield row | {"text": swap_words(row["text"], thesaurus, random)}

    sources: list[tuple[int | None, str]] = [(None, uri) for uri in tables.shard_uris(*sides)]
    sources += [(group, uri) for group, table in sets for uri in tables.shard_uris(table)]
    return shards.map_shards(here, _SCHEMA, sources, rows)


def swap_words(
    text: str, thesaurus: Mapping[str, Sequence[str]], random: np.random.Generator
) -> str:
    """Draws each word from itself and its neighbours."""

    def drawn(word: re.Match[str]) -> str:
        choices = [word[0], *thesaurus.get(word[0].lower(), ())]
        return choices[random.integers(len(choices))]

    return re.sub(r"\w+(?:['’]\w+)*", drawn, text)


@step(version=1)
def read_side(here: Step, route: str, group: int, files: Sequence[InputFile], limit: int) -> Facts:
    found = each_member(partial(_side_rows, route), files)
    rows = (row | {"route": route, "group": group} for row in itertools.islice(found, limit))
    facts = tables.write_table(here, _SCHEMA, rows)
    if not facts["rows_kept"]:
        raise UserError(f"There are no rows in {files[0]}.")
    return facts


def _side_rows(route: str, member: Member) -> Iterator[Row]:
    if route == "parse":
        for one in read_conll(member, token=2, tag=7):
            if not all(tag.isdecimal() and int(tag) <= len(one.tags) for tag in one.tags):
                raise UserError(
                    f"{member.place}, line {one.line}: column 7 holds no CoNLL-U heads."
                )
            yield {
                "text": " ".join(one.tokens),
                "words": one.tokens,
                "heads": [*map(int, one.tags)],
            }
    elif member.suffix == "conllu":
        raise UserError(f"{member.place} is a treebank. Give it as side.treebanks.")
    elif records.holds_records(member) or _has_header(member):
        for number, record in enumerate(records.sound_records(member, _TEXT)):
            row = {key: str(record.get(*own) or "").strip() or None for key, own in _OTHERS.items()}
            if route == "simcse" and not number and not row["pair"] and len(record.fields) > 1:
                log.info("  %s has no column `pair`, so each text is its own", member.name)
            yield row | {"text": record.text(*_TEXT)}
    else:
        for _, line in records.filled_lines(member):
            cells = line.strip().split("\t") if route == "simcse" else [line]
            yield dict(zip(("text", *_OTHERS), map(str.strip, cells), strict=False))


def _has_header(member: Member) -> bool:
    names = re.split(r"[\t,;|]", re.split(r"[\r\n]", member.start)[0])
    return any(records.column_key(name) in _TEXT for name in names[:2] if " " not in name)
