"""The values of a table's cells, as spreadsheets, databases and pandas write them."""

import ast
from contextlib import suppress
from typing import Any

import msgspec

_NOTHING = {"NULL", "N/A", "#N/A", "\\N"}


def as_text(value: Any) -> str:
    """Tables with an empty cell store their whole numbers as 12.0."""
    if value is None or value != value:  # NaN
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    return "" if text in _NOTHING else text


def holds_list(text: str) -> bool:
    if text.startswith(('["', "['", "[]")):
        with suppress(ValueError):
            as_list(text)
            return True
    return False


def as_list(value: Any) -> list[Any]:
    """Text holds a list as JSON, or as Python prints it."""
    if not isinstance(value, str):
        return list(value)
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(value, type=list[Any])
    try:  # NumPy prints no commas
        return list(ast.literal_eval(value.replace("' '", "', '")))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"{value[:60]!r} is no list") from None
