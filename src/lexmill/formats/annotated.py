"""Linking benchmarks in line formats of their own: NCBI, PubTator, GSC+, Ditto and AIDA's files."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from lexmill.formats import aida, ditto, records
from lexmill.formats.archives import Member
from lexmill.formats.linked import in_context, mention
from lexmill.runtime import reading
from lexmill.runtime.compression import plain_name
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row

Line = tuple[str, list[str]]
"""A mention's place for messages, and its start, end, text, type and ids."""

_ABSTRACTS = re.compile(r"\d+\|t\||\d+\n[^\n]+\n(\s*\d+\n[^\n]+\n)*\d+\t\d+\t")
_COLUMNS = ("mention", "text", "entity", "gold", "start", "end", "id")


class Annotated:
    """Reads one set of files, and holds back what must wait for another file of the set."""

    def __init__(self, labelled: bool) -> None:
        self._labelled = labelled
        self._texts: dict[str, str] = {}
        self._concepts: dict[str, list[Line]] = {}
        self._tokens: dict[str, aida.Text] = {}
        self._candidates: dict[str, list[aida.Listed]] = {}

    def read(self, member: Member) -> Iterable[Row] | None:
        """None if the file is in none of these formats."""
        start = "" if member.suffix == "parquet" else member.start
        stem = plain_name(member.name).rpartition(".")[0]
        if start.startswith("ENTITY\t"):
            return [aida.read_ppr(member)]
        if ditto.holds_pairs(start):
            return _matches(member)
        if _ABSTRACTS.match(start):
            return _abstracts(member)
        if start.startswith("-DOCSTART-"):
            self._tokens |= aida.read_texts(member)
        elif "\tCANDIDATES\t" in start.partition("\n")[0]:
            for name, listed in aida.read_candidates(member):
                self._candidates.setdefault(name, []).append(listed)
        elif member.suffix == "concept":
            lines = ((n, line.strip().split("||")) for n, line in records.filled_lines(member))
            self._concepts[stem] = [(f"{member.place}, line {n}", _ncbi(c)) for n, c in lines]
        elif member.suffix == "txt" and not records.has_header(member, _COLUMNS):
            with reading.as_text(member.stream, member.place) as text:
                text.reconfigure(newline="")  # offsets count the file's own line ends
                self._texts[stem] = reading.read_whole(text, member.place)
        else:
            return None
        return ()

    def rest(self) -> Iterator[Row]:
        for stem in self._concepts.keys() - self._texts.keys():
            raise UserError(f"There is no {stem}.txt to go with {stem}.concept.")
        for stem, text in self._texts.items():
            if stem in self._concepts or (self._labelled and self._concepts):
                joined = " ".join(filter(None, re.split("[\r\n]", text)))
                yield _document(stem, joined, self._concepts.get(stem, ()))
            else:
                yield {"id": f"{stem}.txt", "text": text, "mentions": None}
        for name, listed in self._candidates.items():
            if self._tokens and name not in self._tokens:
                raise UserError(f"None of the CoNLL texts has the document {name}.")
            yield from aida.documents(name, listed, self._tokens.get(name))


def _ncbi(cells: list[str]) -> list[str]:
    """From `id||start|end||type||text||ids`."""
    return [*cells[1].split("|"), cells[3], cells[2], cells[4]] if len(cells) == 5 else []


def _abstracts(member: Member) -> Iterator[Row]:
    """Blocks that open with an id and the text (GSC+), or with `id|t|` and `id|a|` (PubTator)."""
    id = ""
    texts: list[str] = []
    lines: list[Line] = []
    for number, line in itertools.chain(records.filled_lines(member), [(0, "0")]):
        cells, part = line.rstrip().split("\t"), re.match(r"(\d+)\|([ta])\|(.*)", line)
        if line.strip().isdecimal() or (part and part[2] == "t"):
            yield from [_document(id, " ".join(texts), lines)] if id else ()
            id, texts, lines = part[1] if part else line.strip(), [part[3]] if part else [], []
        elif part or not texts:
            texts.append(part[3] if part else line)
        elif len(cells) == 4 and cells[1].isdecimal():
            lines.append((f"{member.place}, line {number}", [*cells[:3], "", cells[3]]))
        elif len(cells) != 4:  # PubTator's relations have four
            lines.append((f"{member.place}, line {number}", cells[1:6]))


def _document(id: str, text: str, lines: Sequence[Line]) -> Row:
    mentions = []
    for place, cells in lines:
        try:
            first, last, name, kind, ids = cells
            start, end = _located(text, name, int(first), int(last))
            gold = [one for one in re.split(r"[|+]", ids.strip()) if one not in ("", "-1")]
            mentions.append(mention(text, start, end, gold, type=kind))
        except ValueError as error:
            raise UserError(f"{place}: the mention cannot be read ({error}).") from None
    return {"id": id, "text": text, "mentions": mentions}


def _located(text: str, name: str, start: int, end: int) -> tuple[int, int]:
    """Copies of these corpora differ in their spaces, so offsets may be a little out."""
    if aida.letters(text[start:end]) == aida.letters(name) and end <= len(text):
        return start, end
    around = range(max(start - 20, 0), start + 21)
    near = [at for at in around if text[at : at + len(name)].lower() == name.lower()]
    if not near:
        raise ValueError(f"characters {start} to {end} are {text[start:end]!r}, and not {name!r}")
    nearest = min(near, key=lambda at: abs(at - start))
    return nearest, nearest + len(name)


def _matches(member: Member) -> Iterator[Row]:
    """A left record is a mention of the right records that it matches."""
    gold: dict[str, list[str]] = {}
    for pair in ditto.read_pairs(member):
        if pair.is_match:
            text = " ".join(value for _, value in pair.left if value)
            gold.setdefault(text, []).append(pair.right_id)
    for number, (text, ids) in enumerate(gold.items(), 1):
        yield in_context(f"{member.name}:{number}", "", text, "", gold=ids)
