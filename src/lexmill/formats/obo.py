"""The terms of an ontology in the OBO format."""

import itertools
import re
from collections.abc import Iterator

from lexmill.formats.archives import Member
from lexmill.formats.records import column_key, filled_lines
from lexmill.runtime.errors import UserError

_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')


def read_terms(member: Member) -> Iterator[list[tuple[str, str]]]:
    """Each term's tags and values, among them an `id`."""
    pairs: list[tuple[str, str]] | None = None
    first = 0
    for number, line in itertools.chain(filled_lines(member), [(0, "[]")]):
        if not line.startswith("["):
            tag, _, value = line.strip().partition(":")
            if pairs is not None and not tag.startswith("!"):
                pairs.append((column_key(tag), _value(tag, value.strip())))
            continue
        if pairs is not None:
            if not dict(pairs).get("id"):
                raise UserError(f"{member.place}, line {first}: the term has no id.")
            yield pairs
        pairs, first = [] if line.strip() == "[Term]" else None, number


def _value(tag: str, value: str) -> str:
    """Of a reference such as `is_a: HP:1 ! All`, the name is what a reader can use."""
    plain, _, remark = value.partition(" ! ")
    if tag in ("def", "synonym") and (quoted := _QUOTED.match(value)):
        plain = quoted[1]
    elif remark and tag in ("is_a", "relationship"):
        plain = remark
    elif plain.endswith('"}'):  # modifiers
        plain = plain.rpartition(" {")[0] or plain
    return re.sub(r"\\(.)", r"\1", plain.replace("\\n", " ")).strip()
