"""Replaces e-mail addresses, phone numbers and IP addresses with placeholders."""

import bisect
import ipaddress
import itertools
import json
import re
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from lexmill.runtime.tables import Row

Kind = Literal["email", "phone", "ip"]

Edit = tuple[int, int, int]
"""A masked span's old start and end, and its change in length."""

# Every repeat is bounded, so time is linear. Most runs of bare digits are no phone number.
_PATTERNS: dict[Kind, str] = {
    "email": r"(?<![\w.%+-])[\w.%+'À-ɏ-]{1,64}@(?:[\wÀ-ɏ-]{1,63}\.){1,8}"
    r"(?!(?:png|jpe?g|gif|svg|webp)\b)[a-z]{2,24}(?![a-z0-9])",
    "phone": r"(?<![\w+])(?<!\d[.-])(?:"
    r"(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[ .-])[2-9]\d\d[.-]\d{4}"  # North America
    r"|\([2-9]\d\d\) ?\d{3} \d{4}"
    r"|\+[1-9]\d{0,2}(?:[ .-]?\(?\d{1,4}\)?){2,6}"  # international
    r"|(?<!\d[/,])(?:\(?0[1-9]\d{0,3}\)?(?:[ ./-] ?\d{2,8}){1,4}|0[1-9]\d{8,9})"  # a trunk zero
    r")(?![a-wyz_\d]|[.,-]\d)",
    "ip": r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)"
    r"|(?<![\w.:])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{1,4}(?!\w|\.\d)",
}
_PLAIN_SEPARATORS = {" ": "\xa0\u2009\u202f", "-": "\u2010\u2011\u2012\u2013"}
# RE2 finds the few texts that are worth Python's time.
_CLUES: dict[Kind, str] = {
    "email": r"@[^\s@]+\.",
    "phone": rf"\d(?:[{''.join(_PLAIN_SEPARATORS.values())} ()./-]{{0,2}}\d){{7}}",
    "ip": r"\d\.\d+\.\d+\.\d|[0-9a-fA-F]::|:[0-9a-fA-F]+:[0-9a-fA-F]+:",
}
_DATE = re.compile(r"\d\d([./-])\d\d\1\d{2,4}(?!\1?\d)")
_OTHER_NUMBER = re.compile(
    r"(?:version|release|section|build|chapter|§|\bv\.?|isbn(?:-10)?):? ?$", re.IGNORECASE
)
# Rows are found and joined by these.
_IDENTIFIERS = {"id", "url", "date", "author", "subreddit", "thread_id", "parent_id"}


def mask_table(rows: pa.Table, kinds: Collection[Kind]) -> pa.Table:
    """Masks all text but identifiers. The spans in a column `links` move with the text."""
    columns = {name: rows[name] for name in rows.column_names}
    spans = has_spans(rows.schema)
    for name in columns.keys() - _IDENTIFIERS - ({"links"} if spans else set()):
        masker = _mask_json if name == "meta" else mask
        columns[name], edits = _masked(pa.concat_arrays(rows[name].chunks), kinds, masker)
        if name == "text" and spans and edits:
            links = enumerate(rows["links"].to_pylist())
            moved = [_moved(own, edits[n]) if n in edits else own for n, own in links]
            columns["links"] = pa.array(moved, rows["links"].type)
    return pa.table(list(columns.values()), schema=rows.schema)


def _masked(
    values: pa.Array, kinds: Collection[Kind], masker: Callable[..., tuple[str, list[Edit]]]
) -> tuple[pa.Array, dict[int, list[Edit]]]:
    """An array of any type with its strings masked, and the edits of each row of text."""
    kind, nulls = values.type, values.is_null()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        inner = _masked(values.values, kinds, masker)[0]
        return type(values).from_arrays(values.offsets, inner, kind, mask=nulls), {}
    if pa.types.is_struct(kind):
        fields = [_masked(field, kinds, masker)[0] for field in values.flatten()]
        return pa.StructArray.from_arrays(fields, fields=list(kind), mask=nulls), {}
    if pa.types.is_dictionary(kind):
        return _masked(values.dictionary_decode(), kinds, masker)[0].cast(kind), {}
    if kind not in (pa.string(), pa.large_string()):
        return values, {}
    clues = "|".join(_CLUES[own] for own in kinds)
    suspect = pc.match_substring_regex(values, clues).fill_null(False)
    results = [masker(text, kinds) for text in values.filter(suspect).to_pylist()]
    if not results:
        return values, {}
    masked = pc.replace_with_mask(values, suspect, pa.array([text for text, _ in results], kind))
    places = pc.indices_nonzero(suspect).to_pylist()
    return masked, {n: edits for n, (_, edits) in zip(places, results, strict=True) if edits}


def has_spans(schema: pa.Schema) -> bool:
    return "links" in schema.names and "start: int" in str(schema.field("links").type)


def mask(text: str, kinds: Collection[Kind]) -> tuple[str, list[Edit]]:
    plain = text
    for usual, others in () if text.isascii() else _PLAIN_SEPARATORS.items():
        for other in others:
            plain = plain.replace(other, usual)
    # An address is the costliest to look for, and needs an @.
    wanted = tuple(
        k for k in ("email", "ip", "phone") if k in kinds and (k != "email" or "@" in text)
    )
    parts, edits, copied, end = [], [], 0, 0
    while wanted and (match := _pattern(wanted).search(plain, end)):
        kind, found, start = str(match.lastgroup), match[0], match.start()
        if kind == "phone" and _digits(found) > 15:  # two numbers in a row
            while _digits(found) > 12 and " " in found:
                found = found.rpartition(" ")[0]
        end = start + len(found)
        if _is_genuine(kind, found, plain[max(start - 10, 0) : start]):
            parts += [text[copied:start], f"[{kind.upper()}]"]
            edits.append((start, end, len(parts[-1]) - len(found)))
            copied = end
    return "".join(parts) + text[copied:], edits


def _mask_json(text: str, kinds: Collection[Kind]) -> tuple[str, list[Edit]]:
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
    return re.compile(choices, re.ASCII | re.IGNORECASE)


def _digits(text: str) -> int:
    return sum(map(str.isdigit, text))


def _is_genuine(kind: str, found: str, before: str) -> bool:
    if kind == "phone":
        least = 11 if found.startswith("+1") else 8 if found[0] == "+" else 9
        is_other = _DATE.match(found) or _OTHER_NUMBER.search(before)
        return least <= _digits(found) <= 15 and not is_other
    if kind == "ip":
        try:
            ipaddress.ip_address(found)
        except ValueError:
            return False
        # Too short an address is likelier a section number, or a slice in source code.
        return len(found) > (7 if "." in found else 8) and not _OTHER_NUMBER.search(before)
    return True


def _moved(links: list[Row] | None, edits: Sequence[Edit]) -> list[Row] | None:
    """A link that an edit touches is dropped."""
    ends = [end for _, end, _ in edits]
    shifts = [0, *itertools.accumulate(change for _, _, change in edits)]
    moved = []
    for link in links or []:
        before = bisect.bisect_right(ends, link["start"])
        if before == len(edits) or link["end"] <= edits[before][0]:
            moved.append(link | {key: link[key] + shifts[before] for key in ("start", "end")})
    return links and moved
