"""A paper's running text, from what a PDF converter or a browser's copy gives."""

import re
import statistics
from collections.abc import Iterator

from lexmill.runtime.tables import Rejected
from lexmill.tagging.texts import Lines, TextTagger

# A file is wrapped if nearly all of its lines are shorter than this. Past a share of their
# usual width, a line is full.
WRAPPED, FULL = 130, 0.85

_NUMBERED = r"#*\s*(?:\d+\.?\s+)?"
_REFERENCES = re.compile(rf"{_NUMBERED}(references|bibliography)", re.IGNORECASE)
# In a list of references, `A. Author` goes on with a dot or a comma, and so does `A Title`.
_AFTER = re.compile(r"#*\s*((?i:appendi(x|ces)|supplement)\b.{0,80}|A(\.1?)?\s+[A-Z][^.,\d]{2,60})")
_HEADING = re.compile(r"#+ .*|\d+(\.\d+)*\.?\s+[A-Z][^.,]{2,60}|Abstract")
_CAPTION = re.compile(r"(table|figure|fig\.|algorithm)\s*[A-Z]?\d+\s*[:.|](?!\d)", re.IGNORECASE)
_NUMBER = re.compile(r"[-–+±(]*\d[\d.,/±%]*[KMBk]?\)?[*†]?|[-–±]")
_ENDED = re.compile(r"[.!?:][)”\"\d]*$")


class PaperTagger(TextTagger):
    @staticmethod
    def paragraphs(lines: Lines) -> Iterator[tuple[int, str] | Rejected]:
        is_listing = False
        for number, own in _blocks([(n, line.strip()) for n, line in lines]):
            text = re.sub(r"(?<=[a-z])-\n(?=[a-z])|(?<=\w-)\n", "", "\n".join(own))
            text = text.replace("\n", " ")
            is_listing = bool(_REFERENCES.fullmatch(text)) or (
                is_listing and not (_AFTER.fullmatch(text) or _HEADING.fullmatch(text))
            )
            if is_listing or _CAPTION.match(text):
                yield Rejected("references" if is_listing else "a caption", text)
            elif _is_cells(own[0]):
                yield Rejected("a table, a figure or a page number", text)
            else:
                yield number, text


def _blocks(lines: list[tuple[int, str]]) -> Iterator[tuple[int, list[str]]]:
    """Each paragraph's first line number, and its lines. A table's rows stand alone."""
    sizes = [len(line) for _, line in lines if line]
    width = statistics.quantiles(sizes, n=10, method="inclusive")[-1] if sizes[1:] else WRAPPED
    full = [line for _, line in lines if len(line) > FULL * width]
    if 2 * sum(bool(_ENDED.search(line)) for line in full) >= len(full):
        width = WRAPPED  # they are whole sentences
    first, block = 0, list[str]()
    for number, line in [*lines, (0, "")]:
        if block and not (line and _goes_on(block[-1], line, width)):
            yield first, block
            block = []
        if line:
            first = first if block else number
            block.append(line)


def _goes_on(before: str, line: str, width: float) -> bool:
    apart = (_REFERENCES.fullmatch, _HEADING.fullmatch, _is_cells)
    if any(test(own) for test in apart for own in (before, line)):
        return False
    is_full, is_ended = width < WRAPPED and len(before) > FULL * width, bool(_ENDED.search(before))
    if _CAPTION.match(line):
        return is_full and not is_ended
    return is_full or (line[0].islower() and not is_ended)


def _is_cells(line: str) -> bool:
    """Numbers that a sentence lists have commas between them."""
    cells = line.split()
    numbers = sum(bool(_NUMBER.fullmatch(cell)) and cell[-1] not in ",." for cell in cells)
    is_ruled = line.startswith("|") or line.count("\t") > 1
    return is_ruled or numbers == len(cells) or (numbers > 1 and 2 * numbers >= len(cells))
