"""SOFC-Exp's texts and four layers of stand-off annotation, as a row for each paper.

The files count characters from each sentence's start. Rows count them from the paper's.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from lexmill.formats import records
from lexmill.formats.archives import Member, each_member
from lexmill.metrics.spans import as_bio, tagged_spans
from lexmill.runtime import tables
from lexmill.runtime.compression import plain_name
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row

LAYERS = ("entities", "slots")
SPLITS = ("train", "dev", "test")
_TAGS = "entity_types_and_slots"
_FILE = re.compile(rf"(?:^|/)(texts|sentences|tokens|{_TAGS}|frames)/([^/]+)\.(?:txt|csv|tsv)$")
_WORDS, _NUMBER, _TEXT = pa.list_(pa.string()), pa.int32(), pa.string()
_PLACE = {"start": _NUMBER, "end": _NUMBER}
_SENTENCE = _PLACE | {"is_experiment": pa.bool_(), "starts": pa.list_(_NUMBER)}
_SLOT = pa.struct({"slot": _TEXT, "span": _NUMBER})
SCHEMA = pa.schema(
    dict.fromkeys(["id", "set", "text"], _TEXT)
    | {
        "sentences": pa.list_(pa.struct(_SENTENCE | dict.fromkeys(["words", *LAYERS], _WORDS))),
        "spans": pa.list_(pa.struct({"id": _NUMBER, "label": _TEXT, **_PLACE})),
        "frames": pa.list_(pa.struct({"span": _NUMBER, "slots": pa.list_(_SLOT)})),
        "links": pa.list_(pa.struct({"label": _TEXT, "source": _NUMBER, "target": _NUMBER})),
    }
)


@dataclass(frozen=True)
class _Line:
    place: str
    cells: list[str]

    def numbers(self, *columns: int) -> list[int]:
        if max(columns) >= len(self.cells) or not all(self.cells[n].isdecimal() for n in columns):
            counted = ", ".join(str(n + 1) for n in columns)
            raise self.error(f"expected whole numbers in columns {counted}, got {self.cells[:6]}.")
        return [int(self.cells[n]) for n in columns]

    def error(self, cause: str) -> UserError:
        return UserError(f"{self.place}: {cause}")


@step(version=1)
def read_corpus(here: Step, files: Sequence[InputFile], needs_split: bool) -> Facts:
    """Its facts have the papers of each split, each layer's `types`, and the `counts` of all."""
    papers: dict[str, Row] = {}
    for name, part, content in each_member(_parts, files):
        if papers.setdefault(name, {}).setdefault(part, content) is not content:
            raise UserError(f"The corpus has the {part} of {name} twice. Remove one.")
    annotated = {name: own for name, own in sorted(papers.items()) if own.keys() - {"set", "texts"}}
    if not annotated:
        raise UserError(
            f"{files[0]}: expected texts/ and annotations/ there, as SOFC-Exp has them."
        )
    rows = [_paper(name, own, needs_split) for name, own in annotated.items()]
    chosen = [own for row in rows for own in row["sentences"] if own["is_experiment"]]
    spans = {k: Counter(s[2] for own in chosen for s in tagged_spans(own[k])) for k in LAYERS}
    counts = {"papers": len(rows), "sentences": sum(len(row["sentences"]) for row in rows)}
    counts |= {"experiment_sentences": len(chosen)} | {k: own.total() for k, own in spans.items()}
    counts |= {key: sum(len(row[key]) for row in rows) for key in ("frames", "links")}
    return tables.write_table(here, SCHEMA, rows) | {
        "counts": counts,
        "types": {layer: sorted(own) for layer, own in spans.items()},
        "papers": {own: [row["id"] for row in rows if row["set"] == own] for own in SPLITS},
    }


def _parts(member: Member) -> Iterator[tuple[str, str, object]]:
    """A paper's name, which of its parts this is, and the content."""
    path = plain_name(member.place)
    if "metadata" in path.rpartition("/")[2].lower():
        for record in records.sound_records(member, ["name", "set"]):
            if (split := record.text("set").lower()) not in SPLITS:
                raise record.error(f"the set {split!r} is none of {', '.join(SPLITS)}.")
            yield record.text("name"), "set", split
    elif (match := _FILE.search(path)) and match[1] == "texts":
        yield match[2], "texts", records.whole_text(member)
    elif match:
        cut = (
            (n, re.split("[\t,;]", line.rstrip("\t,; ")))
            for n, line in records.filled_lines(member)
        )
        lines = [_Line(f"{member.place}, line {n}", [c.strip(' "') for c in own]) for n, own in cut]
        yield match[2], match[1], [line for line in lines if any(line.cells)]


def _paper(name: str, parts: Row, needs_split: bool) -> Row:
    for part in ("texts", "sentences", "tokens", *["set"] * needs_split):
        if part not in parts:
            what = "a row with a `set` in the metadata" if part == "set" else f"a file in {part}/"
            raise UserError(f"The paper {name} lacks {what}.")
    text, sentences = parts["texts"], dict[int, Row]()
    for line in parts["sentences"]:
        number, label, start, end = line.numbers(0, 1, 2, 3)
        if not start < end <= len(text) or label > 1 or number in sentences:
            raise line.error(f"expected a new id, 0 or 1, and a span of {len(text):,} characters.")
        sentences[number] = {"start": start, "end": end, "is_experiment": bool(label)}
        sentences[number] |= {key: [] for key in ("starts", "words", *LAYERS)}
    for line in parts["tokens"]:
        own, start, end = _located(line, sentences, 0, 2)
        if text[start:end] != text[start:end].strip() or start <= (own["starts"] or [-1])[-1]:
            raise line.error(f"{text[start:end]!r} is no next token. The text has been changed.")
        own["starts"].append(start)
        own["words"].append(text[start:end])
    _add_tags(name, parts.get(_TAGS, ()), sentences)
    row = {"id": name, "set": parts.get("set"), "text": text}
    row["sentences"] = [own for own in sentences.values() if own["words"]]
    return row | _frames(parts.get("frames", ()), sentences)


def _located(line: _Line, sentences: dict[int, Row], at: int, span: int) -> tuple[Row, int, int]:
    number, start, end = line.numbers(at, span, span + 1)
    if not (own := sentences.get(number)) or not start < end <= own["end"] - own["start"]:
        raise line.error(f"there is no sentence {number} with characters {start} to {end}.")
    return own, own["start"] + start, own["start"] + end


def _add_tags(name: str, lines: Sequence[_Line], sentences: dict[int, Row]) -> None:
    for line in lines:
        own, start, _ = _located(line, sentences, 0, 2)
        at, tags = len(own["slots"]), line.cells[4:]
        is_tagged = len(tags) == 2 and all(re.fullmatch("O|[BI]-.+", own, re.I) for own in tags)
        if own["starts"][at : at + 1] != [start] or not is_tagged:
            raise line.error("expected the next token of tokens/, and two BIO tags.")
        own["entities"].append(tags[0].upper())
        own["slots"].append(tags[1].capitalize())
    for number, own in sentences.items():
        if own["is_experiment"] and len(own["slots"]) != len(own["words"]):
            raise UserError(f"{_TAGS}/ lacks tags for experiment sentence {number} of {name}.")
        own |= {layer: as_bio(own[layer]) for layer in LAYERS}


def _frames(lines: Sequence[_Line], sentences: dict[int, Row]) -> Row:
    spans, frames, links = dict[int, Row](), list[Row](), list[Row]()

    def known(line: _Line, *columns: int) -> list[int]:
        if unknown := set(numbers := line.numbers(*columns)) - spans.keys():
            raise line.error(f"no SPAN {min(unknown)} stands above.")
        return numbers

    for line in lines:
        match line.cells[0].upper():
            case "SPAN":
                (number,), (_, start, end) = line.numbers(1), _located(line, sentences, 3, 4)
                spans[number] = {"id": number, "label": line.cells[2], "start": start, "end": end}
            case "EXPERIMENT":
                frames.append({"span": known(line, 2)[0], "slots": []})
            case "" if frames:
                frames[-1]["slots"].append({"span": known(line, 2)[0], "slot": line.cells[1]})
            case "LINK":
                source, target = known(line, 2, 3)
                links.append({"label": line.cells[1], "source": source, "target": target})
            case _:
                raise line.error("expected SPAN, EXPERIMENT, LINK, or a slot under an EXPERIMENT.")
    return {"spans": [*spans.values()], "frames": frames, "links": links}
