"""The error that stands for a user's mistake, and what goes into its message."""

import difflib
import re
from collections.abc import Iterable


class UserError(Exception):
    """A mistake that the user can mend. The message names the value, the place and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


def redact(text: str) -> str:
    """`text` without the passwords and signed queries of the URLs in it."""
    if "://" not in text:
        return text
    # Before Azure's `@` stands a container, and outside HTTP a bare `?` is a glob's.
    text = re.sub(r"(?<!abfs)(?<!abfss)://[^/\s]*@", "://", text)
    return re.sub(r"(https?://[^\s?]*)\?\S+|(://[^\s?]*)\?\S*=\S*", r"\1\2", text)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to a mistyped one."""
    names = sorted(known)
    if near := difflib.get_close_matches(name, names, n=3):
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return f"Choose from: {', '.join(names)}."
