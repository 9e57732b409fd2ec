"""What OPUS's formats share: how they are opened, and how their languages are chosen."""

import codecs
import io
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from lexmill.formats.archives import reporting_damage
from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile

EMPTY_SIDE = "empty side"
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def find_language(wanted: str, codes: Collection[str], other: str) -> str | None:
    """The code that is `wanted`, else a variety of it (en-us for en) that `other` does not name."""
    if wanted in codes:
        return wanted
    prefix, taken = wanted.replace("_", "-") + "-", other.replace("_", "-") + "-"
    spelt = {code.replace("_", "-") + "-": code for code in codes}
    varieties = (code for key, code in spelt.items() if key.startswith(prefix) and key != taken)
    return spelt.get(prefix) or next(varieties, None)


def pick_languages(codes: Collection[str], wanted: tuple[str, ...], place: str) -> tuple[str, str]:
    """The source and the target among a file's `codes`; in their own order if none is wanted."""
    pair = wanted or tuple(codes)
    if len(pair) == 2:
        src, tgt = find_language(pair[0], codes, pair[1]), find_language(pair[1], codes, pair[0])
        if src is not None and tgt is not None:
            return src, tgt
    asked = f", not {' and '.join(wanted)}" if wanted else ""
    raise UserError(
        f"{place} has the languages {', '.join(codes) or '(none)'}{asked}. "
        "Name two that it has, as the source and the target."
    )


@contextmanager
def open_zip(file: InputFile) -> Iterator[zipfile.ZipFile]:
    # Not reading.open_bytes, whose large buffer would be filled anew at every seek.
    filesystem, path = storage.locate(file.uri)
    with (
        filesystem.open(path, "rb") as raw,
        reporting_damage(file),
        zipfile.ZipFile(raw) as archive,
    ):
        yield archive


def without_bom(stream: io.BufferedReader, place: str, size: int) -> Iterator[bytes]:
    """The stream in chunks, as UTF-8 if it is marked as UTF-16. What is invalid stays invalid."""
    head = stream.peek()[:3]
    if head == codecs.BOM_UTF8:
        stream.read(3)
    chunks = iter(lambda: stream.read(size), b"")
    if not head.startswith(UTF16_MARKS):
        yield from chunks
        return
    try:
        for text in codecs.iterdecode(chunks, "utf-16", "surrogatepass"):
            yield text.encode("utf-8", "surrogatepass")
    except UnicodeError:
        raise UserError(f"{place} is cut short inside a character. Fetch it again.") from None
