"""Stance sets: which files make up each, and their rows with label words."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from lexmill.formats import cells, records
from lexmill.formats.archives import Member, each_member
from lexmill.formats.blocks import read_table
from lexmill.formats.columns import Columns, Layout
from lexmill.formats.records import Record, column_key
from lexmill.recipes.stance.labels import ENGLISH, FOREIGN, MEANINGS, SHARED
from lexmill.recipes.stance.settings import Data
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.outputs import find_inputs
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Outcome, Rejected

Files = dict[str, list[InputFile]]
"""By the names of sets."""

LAYOUTS = (
    Columns("comment", "question", "stance"),
    Columns("post", "topic_str"),
    Columns("text_s", "topic"),
    Columns("tweet", "target"),
    Columns("text", "pair"),
    Columns("hypothesis", "premise"),
    Columns("s1", "s2"),
    Columns("perspective", "claim"),
)
SCHEMA = pa.schema(dict.fromkeys(["id", "text", "pair", "label", "prompt"], pa.string()))
_WITHOUT_TOPICS = ("scd", "semeval2019t7")
_SPLITS = r"(?:^|[-_.])(train|dev|test|valid|val)(?:ing|ation)?"


@dataclass(frozen=True)
class Reading:
    name: str
    words: tuple[str, ...]
    """Empty for a set that is not known. Its labels are then its words."""
    shared: bool
    columns: Columns
    topic: bool


def find_sets(data: Data) -> tuple[Files, Files, Files]:
    """For training, for choosing the checkpoint, and for testing."""
    if not data.folder:
        train, dev, test = (_by_name(find_inputs(own)) for own in (data.train, data.dev, data.test))
        return train, dev, test
    found: dict[str, Files] = {"train": {}, "dev": {}, "test": {}}
    for file in find_inputs([data.folder]):
        if split := re.search(_SPLITS + r"\.[^/]*$", file.name.lower()):
            found.get(split[1], found["dev"]).setdefault(_name(file), []).append(file)
    english = [name for name in found["train"] if not _known(name, FOREIGN)]
    train = _named(found, "train", data.train or english)
    dev = _named(found, "dev", data.dev or [name for name in train if name in found["dev"]])
    return train, dev, _named(found, "test", data.test or list(found["test"]))


def own_words(name: str, data: Data) -> tuple[str, ...]:
    given = {column_key(key): words for key, words in data.words.items()}
    known = ENGLISH | FOREIGN
    return tuple(map(str.lower, given.get(name) or known.get(_known(name, known), ())))


@step(version=1)
def read_set(here: Step, files: Sequence[InputFile], how: Reading) -> Facts:
    rows = partial(each_member, partial(_rows, how))
    return read_table(here, SCHEMA, rows, [(file,) for file in files])


def _known(name: str, sets: dict[str, tuple[str, ...]]) -> str:
    """`trans_nlpcc` has the labels of `nlpcc`."""
    return next(
        (part for part in name.replace("x_stance", "xstance").split("_") if part in sets), ""
    )


def _name(file: InputFile) -> str:
    """The file's name without its split; its folder's if that leaves none, or names a known set."""
    *_, folder, stem = map(str.lower, str(file).split("/"))
    own, folder = column_key(re.split(_SPLITS + r"(?![a-z])|\.", stem)[0]), column_key(folder)
    is_known = folder in ENGLISH | FOREIGN and not _known(own, ENGLISH | FOREIGN)
    return folder if is_known or not own or stem.startswith("part-") else own


def _by_name(files: Sequence[InputFile]) -> Files:
    found: Files = {}
    for file in files:
        found.setdefault(_name(file), []).append(file)
    return found


def _named(found: dict[str, Files], side: str, names: Sequence[str]) -> Files:
    """A name may ask for another split, as `nlpcc-dev` does."""
    chosen: Files = {}
    for given in names:
        name, _, split = (key := column_key(given)).rpartition("_")
        name, split = (name, split) if split in found else (key, side)
        if name not in found[split]:
            known = suggest(name, found[split]) if found[split] else "Name them SET-SPLIT.json."
            raise UserError(f"data.folder has no {split} file of {name!r}. {known}")
        chosen.setdefault(name, []).extend(found[split][name])
    return chosen


def _rows(how: Reading, member: Member) -> Iterator[Outcome]:
    known, layout = (
        _known(how.name, ENGLISH | FOREIGN),
        Layout("classify", True, how.columns, LAYOUTS),
    )
    if known == "nlpcc":  # the original's copy has no header
        layout = Layout("classify", True, how.columns, (*LAYOUTS, Columns("3", "2", "4")))
    elif known.startswith("twitter") and "#1" in member.start.partition("\n")[0]:
        layout = Layout("classify", True, Columns("4", "5", "2"))
    keys: list[str] = []
    for record in records.sound_records(member, [*layout.header, "1_label"], layout.numbered):
        text_key, topic_key, label_key = keys = keys or layout.keys(record)
        if how.topic and not topic_key and known not in _WITHOUT_TOPICS:
            raise record.error(
                "there is no topic. Set data.pair_column to its column, or topic=no."
            )
        topic = record.text(topic_key) if topic_key and how.topic else ""
        text = record.text(text_key)
        if label := cells.as_text(record.get(label_key)):
            own_id = record.get("id", "uid")
            yield {
                "id": f"{member.name}:{record.line}" if own_id is None else str(own_id),
                "text": text.replace("$T$", str(record.get(topic_key)))
                if "twitter" in known
                else text,
                "pair": topic,
                "label": _word(how, record, " ".join(label.lower().replace("_", " ").split())),
            }
        else:
            yield Rejected("no label", text)


def _word(how: Reading, record: Record, label: str) -> str:
    remedy = f"Give its labels' words in order, as data.words.{how.name}=against,for."
    if number := re.fullmatch(r"(-?\d+)([.,]0+)?", label):
        if not 0 <= int(number[1]) < len(how.words) or how.words in FOREIGN.values():
            raise record.error(f"nothing says what the label {label} means. {remedy}")
        label = how.words[int(number[1])]
    elif how.words and label not in how.words:
        alike = (word for word in how.words if MEANINGS.get(word, word) == MEANINGS.get(label))
        if not (found := next(alike, "")):
            raise record.error(
                f"the label {label[:60]!r} is none of {', '.join(how.words)}. {remedy}"
            )
        label = found
    if how.shared and label not in MEANINGS:
        raise record.error(
            f"the label {label[:60]!r} is not known to mean one of {', '.join(SHARED)}. Spell it "
            "so, or set labels=own."
        )
    return MEANINGS[label] if how.shared else label
