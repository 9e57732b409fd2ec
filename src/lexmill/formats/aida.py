"""AIDA and its kin: Ganea and Hofmann's candidate files, their CoNLL texts, and PPRforNED."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

from lexmill.formats.archives import Member
from lexmill.formats.linked import in_context, mention
from lexmill.formats.records import filled_lines
from lexmill.runtime.errors import UserError
from lexmill.runtime.shards import stable_hash
from lexmill.runtime.tables import Row


@dataclass(frozen=True)
class Listed:
    """A line of a candidate file."""

    place: str
    left: str
    name: str
    right: str
    details: Row


@dataclass
class Text:
    """A CoNLL document, and the characters of its mentions."""

    tokens: list[str] = field(default_factory=list)
    spans: list[list[int]] = field(default_factory=list)


def letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def read_candidates(member: Member) -> Iterator[tuple[str, Listed]]:
    """Each mention, with its document's name. Titles may hold commas."""
    for number, line in filled_lines(member):
        cells, place = line.rstrip().split("\t"), f"{member.place}, line {number}"
        try:
            end = cells.index("GT:", 6)
            items = [item.split(",", 2) for item in cells[6:end] if item != "EMPTYCAND"]
            rank, *gold = cells[end + 1].split(",")
            title = ",".join(gold[1 if rank == "-1" else 2 :])
            details = {
                "gold": [title] if title else [],
                "candidates": [title for _, _, title in items],
                "priors": [float(prior) for _, prior, _ in items],
            }
        except (ValueError, IndexError):
            raise UserError(f"{place}: expected candidates as id,prior,title, then GT:.") from None
        left, right = (cell * (cell != "EMPTYCTXT") for cell in cells[3:5])
        yield cells[0], Listed(place, left, cells[2], right, details)


def read_texts(member: Member) -> dict[str, Text]:
    texts: dict[str, Text] = {}
    text, at = Text(), 0
    for _, line in filled_lines(member):
        if line.startswith("-DOCSTART-"):
            text, at = Text(), 0
            texts[[*line.split(), ""][1].removeprefix("(").removesuffix(")")] = text
            continue
        cells = line.strip().split("\t")
        if len(cells) >= 6 and (cells[1] == "B" or (cells[1] == "I" and not text.spans)):
            text.spans.append([at, at])
        if len(cells) >= 6 and cells[1] in ("B", "I"):
            text.spans[-1][1] = at + len(cells[0])
        text.tokens.append(cells[0])
        at += len(cells[0]) + 1
    return texts


def documents(name: str, listed: Sequence[Listed], conll: Text | None) -> Iterator[Row]:
    """The two files' mentions pair up in order. Without a text, each stands in its contexts."""
    if conll is None:
        for number, one in enumerate(listed, 1):
            yield in_context(f"{name}:{number}", one.left, one.name, one.right, **one.details)
        return
    text, spans, mentions = " ".join(conll.tokens), iter(conll.spans), []
    for one in listed:
        wanted = letters(one.name)
        if not (span := next((s for s in spans if letters(text[s[0] : s[1]]) == wanted), None)):
            raise UserError(f"{one.place}: the text of {name} has no further {one.name!r}.")
        mentions.append(mention(text, span[0], span[1], **one.details))
    yield {"id": name, "text": text, "mentions": mentions}


def read_ppr(member: Member) -> Row:
    """The files have no running text, so the mentions in a row stand for it.

    They list the right entity first, so the candidates are sorted anew, by their in-links.
    """
    found: list[tuple[Row, dict[str, float]]] = []
    for number, line in filled_lines(member):
        kind, *cells = line.strip().split("\t")
        fields = dict(cell.partition(":")[::2] for cell in cells)
        try:
            title = unquote(fields["url"].partition("/wiki/")[2]).replace("_", " ")
            if kind == "ENTITY":
                found.append(({"name": fields["origText"], "gold": [title] * bool(title)}, {}))
            elif title:
                found[-1][1][title] = float(fields["inCount"]) + 1
        except (KeyError, ValueError) as error:
            raise UserError(f"{member.place}, line {number}: {error} is amiss.") from None
    text, at, mentions = ", ".join(own["name"] for own, _ in found), 0, []
    for own, counts in found:
        ranked = sorted(counts, key=lambda title: (-counts[title], stable_hash(title)))
        end = at + len(own["name"])
        mentions.append(mention(text, at, end, own["gold"], ranked, [counts[t] for t in ranked]))
        at = end + 2
    return {"id": member.name, "text": text, "mentions": mentions}
