"""The rows of a stance set, with label words."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from lexmill.formats import cells, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.columns import Columns, Layout
from lexmill.formats.examples import tell_choice
from lexmill.formats.records import Record, column_key
from lexmill.recipes.stance.labels import ENGLISH, FOREIGN, MEANINGS, SHARED, known_set, spelt
from lexmill.recipes.stance.settings import Data
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected

LAYOUTS = (
    Columns("post", "topic_str"),  # VAST's `text` and `topic` are lists of tokens
    Columns("text", "topic", "stance"),
    Columns("text", "target"),
    Columns("text", "pair"),
    Columns("text", "question"),
    Columns("comment", "question"),
    Columns("tweet", "target"),
    Columns("hypothesis", "premise"),
    Columns("s1", "s2"),
    Columns("perspective", "claim"),
)
SCHEMA = pa.schema(dict.fromkeys(["id", "text", "pair", "label", "prompt"], pa.string()))
_WITHOUT_TOPICS = ("scd", "semeval2019t7")


@dataclass(frozen=True)
class Reading:
    name: str
    words: tuple[str, ...]
    """Empty for a set that is not known. Its labels are then its words."""
    numbered: bool
    """Whether the labels 0, 1, 2 and so on stand for the words."""
    shared: bool
    columns: Columns
    topic: bool

    @classmethod
    def of(cls, name: str, data: Data, *, shared: bool, topic: bool) -> "Reading":
        given = {column_key(key): own for key, own in data.words.items()}.get(name)
        words = tuple(map(spelt, given or (ENGLISH | FOREIGN).get(known_set(name), ())))
        columns = Columns(data.text_column, data.pair_column, data.label_column)
        return cls(name, words, bool(given) or known_set(name) in ENGLISH, shared, columns, topic)


@step(version=1)
def read_set(here: Step, files: Sequence[InputFile], how: Reading) -> Facts:
    rows = partial(each_member, partial(_rows, how))
    return read_table(here, SCHEMA, rows, [(file,) for file in files])


def _rows(how: Reading, member: Member) -> Iterator[Outcome]:
    known, layout = known_set(how.name), Layout("classify", True, how.columns, LAYOUTS)
    is_tombert = known.startswith("twitter") and "#1" in member.start.partition("\n")[0]
    if is_tombert:  # two of its columns have one name
        layout = replace(layout, columns=Columns("4", "5", "2"))
    elif known == "nlpcc":  # the original's copy has no header
        layout = replace(layout, known=(*LAYOUTS, Columns("3", "2", "4")))
    keys: list[str] = []
    for record in records.sound_records(member, [*layout.header, "1_label"], layout.numbered):
        if not keys:
            text_key, topic_key, label_key = keys = layout.keys(record)
            tell_choice(layout, member, record, keys)
        if how.topic and not topic_key and known not in _WITHOUT_TOPICS:
            raise record.error("there is no topic. Set data.pair_column to its name, or topic=no.")
        text, own_id = record.text(text_key), record.get("id", "uid")
        if (label := spelt(cells.as_text(record.get(label_key)))) in ("", "na", "nan"):
            yield Rejected("no label", text)
            continue
        yield {
            "id": f"{member.name}:{record.line}" if own_id is None else str(own_id),
            "text": text.replace("$T$", record.text(topic_key)) if is_tombert else text,
            "pair": record.text(topic_key) if topic_key and how.topic else "",
            "label": _word(how, record, label),
        }


def _word(how: Reading, record: Record, label: str) -> str:
    remedy = f"Give its labels' words in order, as data.words.{how.name}=against,for."
    if number := re.fullmatch(r"(-?\d+)([.,]0+)?", label):
        if not (how.numbered and 0 <= int(number[1]) < len(how.words)):
            raise record.error(f"nothing says what the label {label} means. {remedy}")
        label = how.words[int(number[1])]
    elif how.words and label not in how.words:
        alike = [word for word in how.words if MEANINGS.get(word, word) == MEANINGS.get(label)]
        if len(alike) != 1:
            raise record.error(f"{label[:60]!r} is none of {', '.join(how.words)}. {remedy}")
        label = alike[0]
    if how.shared and label not in MEANINGS:
        raise record.error(
            f"the label {label[:60]!r} is not known to mean one of {', '.join(SHARED)}. Spell it "
            "so, or set labels=own."
        )
    return MEANINGS[label] if how.shared else label
