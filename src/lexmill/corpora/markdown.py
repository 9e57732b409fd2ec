"""Reddit's Markdown to the author's own words, for many posts at once.

The patterns run in RE2, whose time is linear, and each only on the posts that hold its mark.
"""

import html

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# In order: the characters without which a rule cannot match, its pattern and its replacement.
_RULES = [
    ("`", r"(?m)^```[^`]*```", ""),
    (">", r">!([^!\n]*)!<", r"\1"),
    (">", r"(?m)^[ \t]*>.*(?:\n[ \t]*\S.*)*", ""),  # someone else's words, to the next blank line
    ("[", r'!?\[([^\[\]]*)\] ?\((?:[^()\s]|\([^()\s]*\))*(?: "[^"\n]*")?\)', r"\1"),
    ("/", r"https?://\S+", ""),
    ("\n#*", r"(?m)^[ \t]*(?:[-*_]{3,}[ \t]*$|#{1,6}[ \t]+|#{2,6}|[*+-] +|\d{1,2}\. +)", ""),
    ("*", r"(^|[^\\*])\*{1,3}([^*\s](?:[^*\n]*[^*\s\\])?)\*{1,3}", r"\1\2"),
    ("_", r"(^|\s)_{1,2}([^_\s](?:[^_\n]*[^_\s\\])?)_{1,2}(\W|$)", r"\1\2\3"),
    ("`~", r"~~|`", ""),
    ("\\", r"\\([\\*_\[\]()#>~^-])", r"\1"),
    ("\n", r"[ \t]+\n\s*\n|\n\s+\n", "\n\n"),
]
_MARKS = ["&", ">", "`~", "[", "/", "\n#", "*_", "\\"]
_BITS = np.zeros(256, np.uint8)
for _bit, _characters in enumerate(_MARKS):
    _BITS[list(_characters.encode())] = 1 << _bit


def clean_markdown(posts: pa.Array) -> pa.Array:
    """No markup, links or quoted lines. `posts` has no nulls."""
    marks = _marks(posts)
    marked = marks > 0
    if marked.any():
        posts = pc.replace_with_mask(posts, marked, _clean(posts.filter(marked), marks[marked]))
    return pc.utf8_trim_whitespace(posts)


def unescape(posts: pa.Array) -> pa.Array:
    """The dumps escape `<`, `>` and `&`, on top of the entities that authors typed."""
    for entity, character in (("&gt;", ">"), ("&lt;", "<"), ("&amp;", "&")):
        posts = pc.replace_substring(posts, entity, character)
    typed = pc.match_substring_regex(posts, r"&#?\w{1,9};")
    texts = [html.unescape(text).replace("\u200b", "") for text in posts.filter(typed).to_pylist()]
    return pc.replace_with_mask(posts, typed, pa.array(texts, pa.string())) if texts else posts


def _clean(posts: pa.Array, marks: pa.Array) -> pa.Array:
    escaped = (marks & _BITS[ord("&")]) > 0
    if escaped.any():
        posts = pc.replace_with_mask(posts, escaped, unescape(posts.filter(escaped)))
        marks = marks | escaped * _BITS[ord(">")]
    for characters, pattern, new in _RULES:
        chosen = (marks & np.bitwise_or.reduce(_BITS[list(characters.encode())])) > 0
        if chosen.any():
            changed = pc.replace_substring_regex(posts.filter(chosen), pattern, new)
            posts = pc.replace_with_mask(posts, chosen, changed)
    return posts


def _marks(posts: pa.Array) -> pa.Array:
    """For each post, a bit for each kind of mark that it holds."""
    _, offsets, data = posts.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(posts) + 1, posts.offset * 4)
    bits = np.frombuffer(data.to_pybytes()[: bounds[-1]].translate(_BITS) + b"\0", np.uint8)
    return np.bitwise_or.reduceat(bits, bounds)[:-1] * (np.diff(bounds) > 0)
