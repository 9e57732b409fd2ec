"""Control codes, and the files of the original Arg-CTRL (UKPLab/controlled-argument-generation).

A topic's folder holds `processed/merged.jsonl`, `final/<topic>_<stance>_<aspect>.txt` and
`generation_data/control_codes.jsonl`.
"""

import json
import posixpath
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from urllib.parse import unquote

from lexmill.formats.archives import Member, open_members
from lexmill.formats.arguments import CON, NO_ARGUMENT, PRO, TEXT, parse_stance
from lexmill.formats.records import Record, read_records, sound_records, whole_text
from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.tables import Outcome, Rejected, Row

_LONG_STANCES = {PRO: "Argument_for", CON: "Argument_against"}
_IN_LAYOUT = re.compile(
    r"/(?:(processed/merged\.)|(processed/final-)|(final/)|(unprocessed/|generation_data/))[^/]*$"
)
_ABOUT_DATA = re.compile(r"/(licen[cs]e|notice|readme)(\.\w+)?$", re.IGNORECASE)
_NAME_BYTES = 110


@dataclass(frozen=True, order=True)
class Code:
    topic: str
    stance: str
    aspect: str

    def __str__(self) -> str:
        return f"{self.topic} {self.stance} {self.aspect}".strip()

    @classmethod
    def parse(cls, text: str) -> "Code":
        """Reads `nuclear energy CON waste`, with or without the punctuation that ends a prompt."""
        spaced = " ".join(text.rstrip(" .:;").split())
        for flags in (0, re.IGNORECASE):  # a topic may itself hold "pro" or "con"
            if match := re.fullmatch(r"(.+?) (PRO|CON) (.*\w.*)", spaced, flags):
                return cls(match[1].lower(), match[2].upper(), match[3].lower())
        raise UserError(
            f"{text!r} is no control code. Give a topic, PRO or CON, and an aspect, in quotes: "
            '"nuclear energy CON waste".'
        )


def read_codes(files: Sequence[InputFile]) -> list[Code]:
    codes = []
    for file in files:
        for record in read_records(file, ["aspect"]):
            if (stance := parse_stance(record)) == NO_ARGUMENT:
                raise record.error("a code's stance is PRO or CON.")
            codes.append(Code(record.text("topic").lower(), stance, record.text("aspect").lower()))
    return codes


def select_argument_files(files: Sequence[InputFile]) -> tuple[InputFile, ...]:
    chosen = _one_copy([file.uri for file in files])
    return tuple(file for file in files if file.uri in chosen)


def _one_copy(paths: Sequence[str]) -> set[str]:
    """Of a topic's folder, one copy of the arguments: merged, else classified, else documents."""
    ranks: dict[str, tuple[str, int]] = {}
    best: dict[str, int] = {}
    for path in paths:
        match = _IN_LAYOUT.search(path)
        folder, rank = ranks[path] = (
            (path[: match.start()], match.lastindex or 0) if match else ("", 0)
        )
        best[folder] = min(rank, best.get(folder, 3))
    return {
        path
        for path, (folder, rank) in ranks.items()
        if rank == best[folder] and not _ABOUT_DATA.search(path)
    }


def read_arguments(file: InputFile, default_topic: str = "") -> Iterator[Outcome]:
    """Rows of `id`, `topic`, `stance`, `text`, `aspects` and `score`.

    A training document gives one row with `joined` set: its arguments are still to be split.
    """
    with open_members(file) as members:
        chosen = _one_copy([member.place for member in members])
    with open_members(file) as members:
        for member in (member for member in members if member.place in chosen):
            if member.suffix == "txt":
                yield _document(member)
                continue
            folder = re.search(r"([^/]+)/processed/[^/]+$", member.place)
            topic = _from_name(folder[1]) if folder else default_topic
            for record in sound_records(member, TEXT):
                yield _argument(record, f"{member.name}:{record.line}", topic)


def write_topic(
    root: str, topic: str, arguments: Iterable[Row], documents: dict[Code, list[str]]
) -> None:
    """Writes a topic's folder anew."""
    folder = f"{root}/{_to_name(topic)}"
    storage.remove(folder)
    merged = (
        {
            "id": number,
            "topic": topic,
            "stance": _LONG_STANCES[row["stance"]],
            "sent": row["text"],
            "aspect_string": row["aspects"],
            "doc_score": row["score"],
        }
        for number, row in enumerate(arguments)
    )
    _write_lines(f"{folder}/processed/merged.jsonl", merged)
    write_codes(f"{folder}/generation_data/control_codes.jsonl", documents)
    for code, sentences in documents.items():
        name = f"{_to_name(topic)}_{code.stance}_{_to_name(code.aspect)}.txt"
        storage.write_text(f"{folder}/final/{name}", " ".join(sentences))


def write_codes(uri: str, codes: Iterable[Code]) -> None:
    _write_lines(uri, map(asdict, codes))


def _write_lines(uri: str, rows: Iterable[Row]) -> None:
    with storage.write_atomically(uri) as stream:
        for row in rows:
            stream.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")


def _to_name(text: str) -> str:
    """Spaces become underscores. What could not be read back, or leave the folder, is escaped."""
    escaped = re.sub(r"[^\w '-]|_", lambda m: "".join(f"%{b:02X}" for b in m[0].encode()), text)
    if len(name := escaped.replace(" ", "_").encode()) <= _NAME_BYTES:
        return name.decode()
    # Two must fit in a file's name. `merged.jsonl` has the whole text.
    return f"{name[: _NAME_BYTES - 10].decode(errors='ignore')}-{zlib.crc32(name):08x}"


def _from_name(name: str) -> str:
    return unquote(name.replace("_", " ")).lower()


def _document(member: Member) -> Row:
    match = re.fullmatch(r"(.+?)_(PRO|CON)_(.+)\.txt(\.\w+)?", posixpath.basename(member.name))
    if not match:
        raise UserError(f"{member.place} is not named <topic>_<PRO|CON>_<aspect>.txt.")
    code = {"topic": _from_name(match[1]), "stance": match[2], "aspects": [_from_name(match[3])]}
    return {"id": member.name, "text": whole_text(member), "score": 0.0, "joined": True, **code}


def _argument(record: Record, place: str, default_topic: str) -> Outcome:
    if (stance := parse_stance(record)) == NO_ARGUMENT:
        return Rejected("not an argument", record.text(*TEXT))
    if not (topic := str(record.get("topic") or default_topic).strip().lower()):
        raise record.error("no topic is named. Add a column `topic`, or set topics= to one topic.")
    names = ("aspect_string", "aspect_pos_string", "aspects", "aspect")
    aspects = record.get(*names) or []
    aspects = [str(a) for a in (aspects if isinstance(aspects, list) else [aspects])]
    has_score = record.get("doc_score", "score") is not None
    return {
        "id": place,
        "topic": topic,
        "stance": stance,
        "text": record.text(*TEXT),
        # Without any such column, the aspects are still to be found.
        "aspects": [a for a in aspects if a != "no_Aspect"]
        if {*names} & {*record.fields}
        else None,
        "score": record.number("doc_score", "score") if has_score else 0.0,
    }
