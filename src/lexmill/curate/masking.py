"""Replaces e-mail addresses, phone numbers and IP addresses with placeholders."""

import bisect
import ipaddress
import itertools
import json
import re
from collections.abc import Collection, Sequence
from functools import cache
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from lexmill.runtime.tables import Row

Kind = Literal["email", "phone", "ip"]

# Every repeat is bounded, so time is linear. Digits alone are no phone number: too much else is.
_PATTERNS: dict[Kind, str] = {
    "email": r"(?<![\w.%+-])[\w.%+'-]{1,64}@(?:[\w-]{1,63}\.){1,8}[a-z]{2,24}(?![a-z0-9])",
    "phone": r"(?<![\w+./-])(?:"
    r"\+[1-9]\d{0,2}(?:[ .-]?\(?\d{1,4}\)?){2,6}"  # international
    r"|(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[ .-])[2-9]\d\d[.-]\d{4}"  # North America
    r"|\([2-9]\d\d\) ?\d{3} \d{4}"
    r"|\(?0[1-9]\d{0,3}\)?(?:[ ./-] ?\d{2,8}){1,4}"  # with a trunk zero
    r")(?![\w-]|[.,/]\d)",
    "ip": r"(?<![\w.:])(?:(?:\d{1,3}\.){3}\d{1,3}|(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{1,4})(?!\w|\.\d)",
}
# RE2 finds the few texts that are worth Python's time.
_CLUES: dict[Kind, str] = {
    "email": r"@[^\s@]+\.",
    "phone": r"\d(?:[ ()./-]{0,2}\d){7}",
    "ip": r"\d\.\d+\.\d+\.\d|[0-9a-fA-F]::|:[0-9a-fA-F]+:[0-9a-fA-F]+:",
}
_DATE = re.compile(r"\d\d([./-])\d\d\1\d{2,4}\b")
_VERSION = re.compile(r"(?:version|release|section|build|chapter|§|\bv\.?) ?$", re.IGNORECASE)


def mask_table(rows: pa.Table, kinds: Collection[Kind]) -> pa.Table:
    """Masks every column of prose. The spans in a column `links` move with the text."""
    clues = "|".join(_CLUES[kind] for kind in kinds)
    for name in ("text", "title", "src", "tgt", "meta"):
        if name not in rows.column_names or rows[name].type != pa.string():
            continue
        texts = rows[name].combine_chunks()
        suspect = pc.match_substring_regex(texts, clues).fill_null(False)
        if not suspect.true_count:
            continue
        masker = _mask_json if name == "meta" else mask
        results = [masker(text, kinds) for text in texts.filter(suspect).to_pylist()]
        masked = pc.replace_with_mask(texts, suspect, pa.array([r[0] for r in results], texts.type))
        rows = rows.set_column(rows.column_names.index(name), name, masked)
        if name == "text" and has_spans(rows.schema) and any(edits for _, edits in results):
            edits = iter(edits for _, edits in results)
            pairs = zip(rows["links"].to_pylist(), suspect.to_pylist(), strict=True)
            links = [_moved(own, next(edits)) if changed else own for own, changed in pairs]
            column = pa.array(links, rows.schema.field("links").type)
            rows = rows.set_column(rows.column_names.index("links"), "links", column)
    return rows


def has_spans(schema: pa.Schema) -> bool:
    return "links" in schema.names and "start: int" in str(schema.field("links").type)


def mask(text: str, kinds: Collection[Kind]) -> tuple[str, list[tuple[int, int, int]]]:
    """The masked text, and each edit's old start, old end and change in length."""
    edits = []

    def placeholder(match: re.Match[str]) -> str:
        if not _is_genuine(
            str(match.lastgroup), match[0], text[max(match.start() - 9, 0) : match.start()]
        ):
            return match[0]
        new = f"[{str(match.lastgroup).upper()}]"
        edits.append((*match.span(), len(new) - len(match[0])))
        return new

    # An address is the costliest to look for, and needs an @.
    wanted = tuple(
        k for k in ("email", "ip", "phone") if k in kinds and (k != "email" or "@" in text)
    )
    return (_pattern(wanted).sub(placeholder, text) if wanted else text), edits


def _mask_json(text: str, kinds: Collection[Kind]) -> tuple[str, list[tuple[int, int, int]]]:
    """Masks each string by itself, so that the result is still JSON."""

    def masked(string: re.Match[str]) -> str:
        try:
            return json.dumps(mask(json.loads(string[0]), kinds)[0], ensure_ascii=False)
        except ValueError:
            return mask(string[0], kinds)[0]

    return re.sub(r'"(?:[^"\\]|\\.)*+"', masked, text), []


@cache
def _pattern(kinds: tuple[Kind, ...]) -> re.Pattern[str]:
    # With ASCII classes, an address or number may touch Chinese or Japanese text.
    choices = "|".join(f"(?P<{kind}>{_PATTERNS[kind]})" for kind in kinds)
    return re.compile(choices.replace(r"[\w.%+'-]", r"[\w.%+'À-ɏ-]"), re.ASCII | re.IGNORECASE)


def _is_genuine(kind: str, found: str, before: str) -> bool:
    if kind == "phone":
        digits = sum(map(str.isdigit, found))
        return (8 if found[0] == "+" else 9) <= digits <= 15 and not _DATE.match(found)
    if kind == "ip":
        try:
            ipaddress.ip_address(found)
        except ValueError:
            return False
        # Too short an address is likelier a section number, or a slice in source code.
        return len(found) > (7 if "." in found else 8) and not _VERSION.search(before)
    return True


def _moved(links: list[Row] | None, edits: Sequence[tuple[int, int, int]]) -> list[Row] | None:
    """A link that an edit touches is dropped."""
    ends = [end for _, end, _ in edits]
    shifts = [0, *itertools.accumulate(change for _, _, change in edits)]
    moved = []
    for link in links or []:
        before = bisect.bisect_right(ends, link["start"])
        if before == len(edits) or link["end"] <= edits[before][0]:
            moved.append(link | {key: link[key] + shifts[before] for key in ("start", "end")})
    return links and moved
