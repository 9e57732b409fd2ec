"""The values of a table's cells, as spreadsheets, databases and pandas write them."""

import ast
import re
from contextlib import suppress
from typing import Any

import msgspec

_NOTHING = {"NULL", "N/A", "#N/A", "\\N"}
MAX_PRINTED_CHARS = 1 << 20
"""Python's parser needs over 100 bytes for each."""
_STRING_AND_GAP = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)(\s++(?=['"]))?""")
_FORMULA = re.compile(r"\s*+(?![-+][\d.]+$)[-+=@]")


def as_text(value: Any) -> str:
    """Tables with an empty cell store their whole numbers as 12.0."""
    if value is None or value != value:  # NaN
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    return "" if text in _NOTHING else text


def as_cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unguarded(cell: str) -> str:
    """Without the apostrophe of `as_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def holds_list(text: str) -> bool:
    if text.startswith(('["', "['", "[]")):
        with suppress(ValueError):
            as_list(text)
            return True
    return False


def as_list(value: Any) -> list[Any]:
    """Text holds a list as JSON, or as Python or NumPy prints it."""
    if not isinstance(value, str):
        return list(value)
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(value, type=list[Any])
    if re.fullmatch(r"\[[0-9\s]*\]", value):
        return list(map(int, value[1:-1].split()))
    if len(value) > MAX_PRINTED_CHARS:
        raise ValueError("a list of over 1 Mi characters must be JSON")
    with_commas = _STRING_AND_GAP.sub(lambda match: match[1] + "," * bool(match[2]), value)
    try:
        return list(ast.literal_eval(with_commas))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"{value[:60]!r} is no list") from None
