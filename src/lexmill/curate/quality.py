"""Heuristic quality rules for web text, in the order and with the thresholds of FineWeb's pipeline.

They come from Gopher (Rae et al., 2021, appendix A), C4 (Raffel et al., 2020, section 2.2; lines
need no terminal punctuation here) and FineWeb (Penedo et al., 2024, section 3.6). All were tuned
on English, so other languages meet only the rules that do not depend on language or script.

Each family of rules yields the reasons a text fails. Only the first is asked for, so a rule may
rely on those before it having passed.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import pyarrow as pa
import pyarrow.compute as pc

from lexmill.curate.counting import Tokens, repeats
from lexmill.curate.counting_tokens import TERMINALS
from lexmill.runtime.errors import UserError

# The largest share of a text's characters, for each n.
TOP_NGRAM_SHARES = {2: 0.20, 3: 0.18, 4: 0.16}
REPEATED_NGRAM_SHARES = {5: 0.15, 6: 0.14, 7: 0.13, 8: 0.12, 9: 0.11, 10: 0.10}
STOP_WORDS = "the be to of and that have with"
POLICY_PHRASES = (
    "terms of use",
    "privacy policy",
    "cookie policy",
    "uses cookies",
    "use of cookies",
    "use cookies",
)
_CITATION = re.compile(r"\[(?:\d*|edit|citation needed)\]")
# A text with none of these needs no search line by line.
_SUSPECT = {b"lorem ipsum", b"javascript", b"{"} | {
    b"cookie" if "cookie" in phrase else phrase.encode() for phrase in POLICY_PHRASES
}


@dataclass
class _Document:
    text: str
    english: bool

    @cached_property
    def tokens(self) -> Tokens:
        return Tokens(self.text)

    def rewrite(self, text: str) -> None:
        if text != self.text:
            self.text = text
            vars(self).pop("tokens", None)


def _gopher_repetition(document: _Document) -> Iterator[str]:
    text = document.text
    paragraphs = [part.lstrip("\n") for part in text.strip().split("\n\n") if part]
    for name, parts in [("paragraphs", paragraphs), ("lines", _between_breaks(text))]:
        count, characters = repeats(parts)
        if count / len(parts) > 0.3:
            yield f"gopher: duplicate {name}"
        if characters / len(text) > 0.2:
            yield f"gopher: text in duplicate {name}"
    yield from _gopher_ngrams(document.tokens, len(text), document.english)


def _between_breaks(text: str) -> list[str]:
    """The parts between runs of line breaks. A break at either end leaves an empty part."""
    empty = text.startswith("\n") + text.endswith("\n")
    return [*filter(None, text.split("\n")), *[""] * empty]


def _gopher_ngrams(tokens: Tokens, length: int, english: bool) -> Iterator[str]:
    if english:
        for n, share in TOP_NGRAM_SHARES.items():
            if tokens.top_ngram_characters(n) / length > share:
                yield f"gopher: top {n}-gram"
        if tokens.covered_by_repeats(5) / length <= min(REPEATED_NGRAM_SHARES.values()):
            return  # one pass clears most texts of all six rules
    # Five tokens may be one name where syllables are spaced, as in Vietnamese. Ten are a passage.
    for n in REPEATED_NGRAM_SHARES if english else [10]:
        if tokens.repeated_ngram_characters(n) / length > REPEATED_NGRAM_SHARES[n]:
            yield f"gopher: duplicate {n}-grams"


def _gopher_quality(document: _Document) -> Iterator[str]:
    if document.english:
        yield from _gopher_words(document.text, document.tokens)
    lines = document.text.splitlines()
    filled = list(filter(None, map(str.strip, lines)))
    if sum([line[0] in "•-" for line in filled]) / len(lines) > 0.9:
        yield "gopher: bullet lines"
    if sum([line.endswith(("...", "…")) for line in filled]) / len(lines) > 0.3:
        yield "gopher: lines end in ellipses"
    if document.english:
        if document.tokens.with_letters() / document.tokens.count < 0.8:
            yield "gopher: words without letters"
        if _stop_words().found_in(document.tokens) < 2:
            yield "gopher: too few stop words"


@cache
def _stop_words() -> Tokens:
    return Tokens(STOP_WORDS)


def _gopher_words(text: str, tokens: Tokens) -> Iterator[str]:
    words, characters = tokens.words()
    if words < 50:
        yield "gopher: too few words"
    if words > 100_000:
        yield "gopher: too many words"
    if characters / words < 3:
        yield "gopher: short words"
    if characters / words > 10:
        yield "gopher: long words"
    if "#" in text and text.count("#") / tokens.count > 0.1:
        yield "gopher: hash signs"
    if (text.count("...") + text.count("…")) / tokens.count > 0.1:
        yield "gopher: ellipses"


def _c4(document: _Document) -> Iterator[str]:
    """Also removes lines and citation marks from a document that passes."""
    lines = document.text.splitlines()
    if document.english:
        lines = _prose(lines)
    text = _CITATION.sub("", "\n".join(map(str.strip, lines)))
    if any(map(text.encode().lower().__contains__, _SUSPECT)):  # bytes lower faster
        kept = []
        for line in text.split("\n"):
            lowered = line.lower()
            if "lorem ipsum" in lowered:
                yield "c4: lorem ipsum"
            if "javascript" in lowered:
                continue
            if "{" in line:
                yield "c4: curly bracket"
            if not any(map(lowered.__contains__, POLICY_PHRASES)):
                kept.append(line)
        text = "\n".join(kept)
    if document.english and not _has_sentences(text, 5):
        yield "c4: too few sentences"
    if not (text := text.strip()):
        yield "c4: no lines left"
    document.rewrite(text)


def _prose(lines: list[str]) -> list[str]:
    """The lines with at least three words, and none of over 1,000 characters."""
    return [
        line
        for line in lines
        if len(line.split(None, 2)) == 3 and (len(line) <= 1000 or not _has_long_word(line))
    ]


def _has_long_word(line: str) -> bool:
    # Such a word fills one of these windows, and searching them is far cheaper than splitting.
    windows = (line[at : at + 500] for at in range(0, len(line) - 499, 500))
    return any(" " not in window for window in windows) and max(map(len, line.split())) > 1000


def _has_sentences(text: str, at_least: int) -> bool:
    lines = list(filter(str.strip, text.split("\n")))
    return len(lines) >= at_least or sum(Tokens(line).sentences() for line in lines) >= at_least


def _fineweb(document: _Document) -> Iterator[str]:
    text = document.text
    parts = text.split("\n")
    lines, breaks = list(filter(str.strip, parts)), len(parts) - 1
    if document.english:
        if sum([line[-1] in TERMINALS for line in lines]) / len(lines) < 0.12:
            yield "fineweb: lines without terminal punctuation"
        if sum([len(line) <= 30 for line in lines]) / len(lines) > 0.67:
            yield "fineweb: short lines"
    # Other languages keep their short lines through C4, and a reply such as "Ja." may well recur.
    if repeats(lines)[1] / (len(text) - breaks) > (0.01 if document.english else 0.1):
        yield "fineweb: text in duplicate lines"
    # Tokens are never fewer than spaced words, so a few of those usually settle it.
    spaced = len(text.split(maxsplit=4 * breaks))
    if document.english and breaks / spaced > 0.3 and breaks / document.tokens.count > 0.3:
        yield "fineweb: list-like"


_FAMILIES = {
    "gopher_repetition": _gopher_repetition,
    "gopher_quality": _gopher_quality,
    "c4": _c4,
    "fineweb": _fineweb,
}
RULES = tuple(_FAMILIES)


def _first_reason(document: _Document, rules: Collection[str]) -> str | None:
    if not document.text or document.text.isspace():
        return "empty"
    for name, family in _FAMILIES.items():
        if name in rules and (reason := next(family(document), None)):
            return reason
    return None


def judge(
    texts: pa.StringArray, languages: Sequence[str], rules: Collection[str]
) -> tuple[list[str | None], pa.StringArray]:
    """The first reason that rejects each text, or None, and the texts as C4 leaves them.

    `languages` are ISO 639-1 codes. `rules` are some of RULES, and apply in the order given there.
    A text that is rejected before C4 has passed it comes back as it was.
    """
    if unknown := sorted(set(rules) - set(RULES)):
        raise UserError(f"Unknown quality rules {unknown}. Choose from {', '.join(RULES)}.")
    if not rules:
        return [None] * len(texts), texts
    reasons, changed, rewritten = [], [], []
    for scalar, language in zip(texts, languages, strict=True):
        text = scalar.as_py() or ""
        document = _Document(text, english=language == "en")
        reasons.append(_first_reason(document, rules))
        changed.append(document.text is not text)
        if changed[-1]:
            rewritten.append(document.text)
    if rewritten:
        texts = pc.replace_with_mask(texts, pa.array(changed), pa.array(rewritten, texts.type))
    return reasons, texts
