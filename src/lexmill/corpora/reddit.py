"""Comments and submissions from Reddit dumps of any year."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from lexmill.corpora.blocks import Lines
from lexmill.corpora.markdown import clean_markdown, unescape
from lexmill.formats.archives import Member
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Output, Rejected, sift

SCHEMA = pa.schema(
    {
        **dict.fromkeys(["id", "text", "title", "subreddit", "author"], pa.string()),
        **dict.fromkeys(["thread_id", "parent_id"], pa.string()),
        "created": pa.timestamp("ms", "UTC"),
        "score": pa.int64(),
    }
)
_Score = Annotated[int, msgspec.Meta(ge=-(2**40), le=2**40)]


class _Post(msgspec.Struct, gc=False):
    """Numbers come as text in some years, and ids as numbers in others."""

    id: str | None = None
    name: str | None = None
    body: str | None = None
    title: str | None = None
    selftext: str | None = None
    subreddit: str | None = None
    author: str | None = None
    link_id: str | None = None
    parent_id: str | None = None
    created_utc: Annotated[float, msgspec.Meta(ge=0, le=1e14)] | None = None
    score: _Score | None = None


_DECODER = msgspec.json.Decoder(_Post, strict=False)
_TYPES = dict.fromkeys(_Post.__struct_fields__, pa.string()) | {
    "created_utc": pa.float64(),
    "score": pa.int64(),
}


@dataclass(frozen=True)
class Selection:
    """Empty values select everything. Dates are YYYY-MM-DD in UTC, and both days count."""

    subreddits: tuple[str, ...] = ()
    since: str = ""
    until: str = ""
    min_score: _Score | None = None

    def seconds(self) -> tuple[float | None, float | None]:
        first, last = _day(self.since, "since"), _day(self.until, "until")
        return first, last and last + 86400


def is_dump(member: Member, text_column: str = "") -> bool:
    """Whether the file's first line is a post. With a column named, it is a user's own table."""
    try:
        fields = msgspec.json.decode(member.stream.peek().partition(b"\n")[0], type=dict)
    except (ValueError, RecursionError):
        return False
    marks = fields.keys() & {"subreddit", "created_utc", "link_id", "parent_id", "ups"}
    return (
        bool(fields.keys() & {"body", "selftext"}) and len(marks) > 1 and text_column not in fields
    )


def parse(block: Lines, selection: Selection = Selection()) -> Iterator[Output]:
    try:
        posts = _DECODER.decode_lines(block.data)
    except (ValueError, RecursionError):
        decoded = [_decode_loosely(line) for _, line in block.numbered()]
        yield from (post for post in decoded if isinstance(post, Rejected))
        posts = [post for post in decoded if isinstance(post, _Post)]
    if not posts:
        return
    rows = pa.table(
        {n: pa.array(map(attrgetter(n), posts), t, size=len(posts)) for n, t in _TYPES.items()}
    )
    stamps = rows["created_utc"]  # some exports count milliseconds
    seconds = pc.if_else(pc.greater(stamps, 1e11), pc.divide(stamps, 1000), stamps)
    rows = rows.set_column(rows.column_names.index("created_utc"), "created_utc", seconds)
    rows = rows.append_column("place", pa.array(range(len(rows)), pa.int32()))
    rows = rows.append_column("text", pc.coalesce(rows["body"], rows["selftext"], ""))
    rows = yield from sift(rows, _unwanted(rows, selection))
    if len(rows):
        yield from _cleaned(rows.combine_chunks().to_batches()[0], block)


def _decode_loosely(line: bytes) -> _Post | Rejected:
    """Some dumps have NUL bytes, halves of surrogate pairs, or a number for an id."""
    try:
        fields = json.loads(line.strip(b"\0").decode("utf-8-sig", "replace"), strict=False)
        texts = {
            name: str(value).encode(errors="replace").decode()
            for name in _TYPES
            if (value := dict.get(fields, name)) is not None
        }
        return msgspec.convert(texts, _Post, strict=False)
    except (ValueError, TypeError, RecursionError):
        return Rejected("malformed line", line.decode(errors="replace"))


def _unwanted(rows: pa.Table, selection: Selection) -> dict[str, Any]:
    """A post that lacks what it is selected by is not selected."""
    reasons = {"not a post": pc.and_(rows["body"].is_null(), rows["title"].is_null())}
    if selection.subreddits:
        names = pa.array(
            [name.lower().strip("/").removeprefix("r/") for name in selection.subreddits]
        )
        reasons["in another subreddit"] = pc.invert(
            pc.is_in(pc.utf8_lower(rows["subreddit"]), names)
        )
    first, end = selection.seconds()
    limits = [
        ("too early", pc.less, "created_utc", first),
        ("too late", pc.greater_equal, "created_utc", end),
        ("score too low", pc.less, "score", selection.min_score),
    ]
    for reason, fails, column, limit in limits:
        if limit is not None:
            reasons[reason] = fails(rows[column], limit).fill_null(True)
    return reasons


def _cleaned(rows: pa.RecordBatch, block: Lines) -> Iterator[Output]:
    is_comment = rows["body"].is_valid()
    gone = pc.is_in(rows["text"], pa.array(["[deleted]", "[removed]"]))
    title = pc.if_else(is_comment, None, unescape(rows["title"].fill_null("")))
    text = clean_markdown(pc.if_else(gone, "", rows["text"]))
    if is_comment.false_count:
        text = pc.utf8_trim_whitespace(_joined(title.fill_null(""), text, "\n\n"))
    ids = pc.coalesce(_joined(pc.if_else(is_comment, "t1", "t3"), rows["id"], "_"), rows["name"])
    if ids.null_count:
        places = _joined(f"{block.name}:{block.offset}", rows["place"].cast(pa.string()), "+")
        ids = pc.coalesce(ids, places)
    created = pc.round(pc.multiply(rows["created_utc"], 1000)).cast(pa.int64())
    columns = {name: rows[name] for name in ("subreddit", "author", "parent_id", "score")}
    columns |= {"id": ids, "text": text, "title": title, "created": created}
    table = pa.table(columns | {"thread_id": pc.if_else(is_comment, rows["link_id"], ids)})
    empty = pc.equal(text, "")
    yield (yield from sift(table, {"deleted or removed": pc.and_(gone, empty), "no text": empty}))


def _joined(first: Any, second: Any, separator: str) -> pa.Array:
    return pc.binary_join_element_wise(first, second, separator)


def _day(text: str, key: str) -> float | None:
    try:
        return datetime.strptime(text, "%Y-%m-%d").replace(tzinfo=UTC).timestamp() if text else None
    except ValueError:
        raise UserError(f"{key}={text} is no date of the form YYYY-MM-DD.") from None
