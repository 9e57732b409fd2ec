"""Label Studio's JSON export of spans in text."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from lexmill.formats import records
from lexmill.formats.archives import Member


@dataclass(frozen=True)
class Marked:
    """In characters."""

    start: int
    end: int
    labels: tuple[str]
    text: str = ""


@dataclass(frozen=True)
class _Result:
    type: str
    value: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class _Annotation:
    result: list[_Result]
    was_cancelled: bool = False


@dataclass(frozen=True)
class _Task:
    data: dict[str, object]
    annotations: list[_Annotation]


def is_export(member: Member) -> bool:
    return member.suffix == "json" and '"annotations"' in member.start


def read_export(member: Member) -> Iterator[tuple[int, str, list[Marked] | None]]:
    """Each task's number, its text, and the spans of its last annotation, if it has one."""
    for record in records.sound_records(member, ()):
        try:
            task = msgspec.convert(record.fields, _Task)
            done = [own.result for own in task.annotations if not own.was_cancelled]
            values = [own.value for own in (done or [[]])[-1] if own.type == "labels"]
            spans = msgspec.convert(values, list[Marked])
        except msgspec.ValidationError as error:
            raise record.error(f"this is no task of Label Studio's with spans: {error}.") from None
        if not isinstance(text := task.data.get("text"), str):
            raise record.error("the task has no `data.text`.")
        for span in spans:
            found = text[span.start : span.end].split()
            if not found or span.start < 0 or (span.text and span.text.split() != found):
                raise record.error(f"{span.text!r} is not at {span.start} to {span.end}.")
        yield record.line, text, sorted(spans, key=lambda span: span.start) if done else None
