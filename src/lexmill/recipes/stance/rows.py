"""The one table that training reads: all sets, RS-DA's copies, and the side objectives' rows."""

import itertools
import re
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
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

STANCE = "stance"
_SCHEMA = pa.schema(
    dict.fromkeys(["route", "text", "pair", "negative", "label"], pa.string())
    | {"group": pa.int32(), "words": pa.list_(pa.string()), "heads": pa.list_(pa.int32())}
)
_TEXT = ("text", "sent0", "sentence1", "anchor", "src", "sentence")
_PAIR = ("pair", "sent1", "sentence2", "positive", "tgt")
_NEGATIVE = ("negative", "hard_neg")


@step(version=1)
def join_sets(
    here: Step,
    sets: Sequence[tuple[int, Step]],
    sides: Sequence[Step],
    neighbours: Sequence[InputFile],
    copies: int,
    seed: int,
) -> Facts:
    """A row's `group` is the number of its set. With `neighbours`, it gives way to its copies."""
    thesaurus = read_thesaurus(neighbours)

    def rows(source: tuple[int | None, str]) -> Iterator[Row]:
        group, uri = source
        for row in tables.shard_rows(uri):
            if group is None:
                yield row
                continue
            random = np.random.default_rng([seed, shards.stable_hash(row["text"])])
            for _ in range(copies if thesaurus else 1):
                text = swap_words(row["text"], thesaurus, random) if thesaurus else row["text"]
                yield row | {"route": STANCE, "group": group, "text": text}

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
    elif records.holds_records(member):
        for record in records.sound_records(member, _TEXT):
            others = {"pair": record.get(*_PAIR), "negative": record.get(*_NEGATIVE)}
            yield {"text": record.text(*_TEXT)} | {k: v and str(v) for k, v in others.items()}
    else:
        yield from ({"text": line} for _, line in records.filled_lines(member))
