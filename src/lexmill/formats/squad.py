"""Questions on a context: SQuAD's nested JSON, or a row for each question."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import msgspec

from lexmill.formats import cells
from lexmill.formats.records import Record
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row


class _Paragraph(msgspec.Struct):
    context: str
    qas: list[dict[str, Any]]


class _Article(msgspec.Struct):
    paragraphs: list[_Paragraph]


def flattened(records: Iterable[Record]) -> Iterator[Record]:
    """A record for each question. In a nested file, its `line` is the question's number."""
    for record in records:
        if not isinstance(data := record.fields.get("data"), list):
            yield record
            continue
        try:
            articles = msgspec.convert(data, list[_Article])
        except msgspec.ValidationError as error:
            raise UserError(f"{record.file} is not in SQuAD's format: {error}.") from None
        paragraphs = (paragraph for article in articles for paragraph in article.paragraphs)
        asked = ({"answers": [], **qa, "context": p.context} for p in paragraphs for qa in p.qas)
        for number, fields in enumerate(asked, 1):
            yield replace(record, line=number, fields=fields, names=(), unit="question")


def answers(record: Record, key: str, context: str) -> Row:
    """The accepted answers, and where the first lies: at its stated start, or nearest to that."""
    given: Any = [] if record.get(key) is None else record.get(key)
    start = record.get("answer_start", "start")
    if isinstance(given, str) and given not in context and cells.holds_list(given):
        given = cells.as_list(given)
    if isinstance(given, dict):  # as the `datasets` library holds them
        given, start = given.get("text", []), given.get("answer_start")
        start = next(iter(start), None) if isinstance(start, list) else start
    given = given if isinstance(given, list) else [given]
    if given and isinstance(given[0], dict):
        given, start = (
            [one.get("text", "") for one in given if isinstance(one, dict)],
            given[0].get("answer_start"),
        )
    if not (texts := [text for one in given if (text := str(one).strip())]):
        return {"answers": []}
    whole = str(start).strip().removesuffix(".0")  # as a column with an empty cell has it
    near = int(whole) if whole.isdecimal() else 0
    places = {context.find(texts[0], near), context.rfind(texts[0], 0, near + len(texts[0]))} - {-1}
    if not places:
        raise record.error(f"the answer {texts[0][:60]!r} is not in its context.")
    return {"answers": texts, "start": min(places, key=lambda place: abs(place - near))}
