"""Comments and submissions from Reddit dumps."""

import html
import re
from typing import Any

from lexmill.runtime.tables import Outcome, Rejected

# In order. No pattern can scan past the next opening mark, so time stays linear.
_MARKDOWN = [
    (r"^```[^`]*```", ""),
    (r"^[ \t]*>(?!!).*(?:\n[ \t]*[^\s].*)*", ""),  # a quote runs to the next blank line
    (r"!?\[([^\[\]]*)\] ?\((?:[^()\s]|\([^()\s]*\))*(?: \"[^\"\n]*\")?\)", r"\1"),
    (r"https?://\S+", ""),
    (r"^[ \t]*(?:#{1,6}|[*+-] |\d{1,3}\. )[ \t]*|^[ \t]*[-*_]{3,}[ \t]*$", ""),
    (r"(?<!\\)(\*{1,3})(?=\S)([^*\n]+)(?<=\S)\1", r"\2"),
    (r"(?<![\w\\])(_{1,2})(?=\S)([^_\n]+)(?<=\S)\1(?!\w)", r"\2"),
    (r"~~|`|>!|!<|\u200b", ""),
    (r"\\([\\*_\[\]()#>~^-])", r"\1"),
    (r"\n\s*\n", "\n\n"),
]
_RULES = [(re.compile(pattern, re.MULTILINE), new) for pattern, new in _MARKDOWN]


def is_post(fields: dict[str, Any]) -> bool:
    has_text = "body" in fields or "selftext" in fields
    return has_text and any(key in fields for key in ("subreddit", "created_utc", "parent_id"))


def clean_markdown(text: str) -> str:
    """The author's own words: no markup, links or quoted lines."""
    text = html.unescape(text.replace("&amp;", "&"))  # the dumps escape the entities once more
    for pattern, new in _RULES:
        text = pattern.sub(new, text)
    return text.strip()


def read_post(fields: dict[str, Any], fallback_id: str) -> Outcome:
    is_submission = "selftext" in fields
    body = str(fields.get("selftext" if is_submission else "body") or "")
    gone = body in ("[deleted]", "[removed]")
    title = html.unescape(str(fields.get("title") or "")) if is_submission else ""
    text = f"{title}\n\n{'' if gone else clean_markdown(body)}".strip()
    if not text:
        return Rejected("deleted or removed" if gone else "no text", body)
    own_id = fields.get("id") and f"t{3 if is_submission else 1}_{fields['id']}"
    return {"id": str(fields.get("name") or own_id or fallback_id), "url": None, "text": text}
