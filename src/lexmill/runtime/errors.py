"""The error that stands for a user's mistake."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake that the user can mend. The message names the value, the place and the remedy."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a mistyped one."""
    names = sorted(known)
    if near := difflib.get_close_matches(name, names, n=3):
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return f"Choose from: {', '.join(names)}."
