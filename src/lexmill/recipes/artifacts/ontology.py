"""Concepts with names and tree numbers, from MeSH's ASCII, XML or tree files, or from a table."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from lxml import etree

from lexmill.curate.words import stop_words
from lexmill.formats import cells, records
from lexmill.formats.archives import Member, each_member
from lexmill.metrics.spans import Span
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.tagging.lookup import Names
from lexmill.tasks.plain import plain_words

Concept = tuple[list[str], list[str]]
"""Its names, with the heading first, and its tree numbers."""

_TREES = ("tree_numbers", "tree_number", "treenumbers", "tree", "mn")
_TREE_LINE = re.compile(r"(.+);\s*([A-Za-z]\d+(?:\.\d+)*)[\s;]*")


class Ontology:
    def __init__(self, files: Sequence[InputFile]) -> None:
        self.trees: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        """By heading."""
        headings, others = dict[tuple[str, ...], str](), dict[tuple[str, ...], str]()
        for names, trees in each_member(_concepts, files):
            self.trees[names[0]] |= {tuple(own.strip().upper().split(".")) for own in trees}
            for number, name in enumerate(names):
                # MeSH writes `Failure, Heart`, and `WHO` would be found in every question.
                for own in (name, " ".join(name.split(", ")[::-1])):
                    if (key := _key(own)) and own.lower() not in stop_words():
                        (others if number else headings).setdefault(key, names[0])
        if files and not any(self.trees.values()):
            raise UserError(f"{files[0]} has no concept with a tree number.")
        self._headings = others | headings
        self._names = Names(self._headings)

    def heading(self, name: str) -> str | None:
        return self._headings.get(_key(name))

    def link(self, words: Sequence[str]) -> list[Span]:
        """The longest names, in the singular or the plural, with or without their punctuation."""
        places = [at for at, word in enumerate(words) if word not in "-,"]
        found = self._names([_singular(words[at]) for at in places])
        return [(places[first], places[end - 1] + 1, heading) for first, end, heading in found]


def merged(words: Sequence[str], spans: Sequence[Span]) -> list[str]:
    """Each concept as one token."""
    tokens, at = list[str](), 0
    for first, end, _ in spans:
        tokens += [*words[at:first], "_".join(w for w in words[first:end] if w not in "-,")]
        at = end
    return [*tokens, *words[at:]]


def _key(name: str) -> tuple[str, ...]:
    return tuple(_singular(word) for word in plain_words(name) if word not in "-,")


@lru_cache(maxsize=1 << 17)
def _singular(word: str) -> str:
    """Stems would make `patience` a patient."""
    if len(word) < 4 or word in stop_words():
        return word
    return re.sub(r"(?<=[^s])s$|(?<=ss)es$|(?<=[cs]h)es$", "", re.sub("ies$", "y", word))


def _concepts(member: Member) -> Iterator[Concept]:
    if member.start.startswith("<"):
        return _xml(member)
    if "*NEWRECORD" in member.start:
        return _ascii(member)
    first_line = re.split(r"[\r\n]", member.start)[0]
    return _trees(member) if _TREE_LINE.fullmatch(first_line) else _table(member)


def _ascii(member: Member) -> Iterator[Concept]:
    lines = (line.strip() for _, line in records.filled_lines(member))
    for _, record in itertools.groupby(lines, "*NEWRECORD".__eq__):
        fields = defaultdict(list)
        for key, _, value in (line.partition("=") for line in record):
            fields[key.strip()].append(value.partition("|")[0].strip())
        if fields["MH"]:
            yield fields["MH"] + fields["PRINT ENTRY"] + fields["ENTRY"], fields["MN"]


def _xml(member: Member) -> Iterator[Concept]:
    try:
        for _, record in etree.iterparse(
            member.stream, tag="DescriptorRecord", resolve_entities=False
        ):
            names = record.xpath("DescriptorName/String/text() | ConceptList//Term/String/text()")
            trees = record.xpath("TreeNumberList/TreeNumber/text()")
            if names:
                yield list(map(str, names)), list(map(str, trees))
            record.clear()
    except etree.XMLSyntaxError as error:
        raise UserError(f"{member.place} is not valid XML: {error}.") from None


def _trees(member: Member) -> Iterator[Concept]:
    for number, line in records.filled_lines(member):
        if not (match := _TREE_LINE.fullmatch(line)):
            raise UserError(
                f"{member.place}, line {number}: expected a name, `;` and a tree number."
            )
        yield [match[1].strip()], [match[2]]


def _table(member: Member) -> Iterator[Concept]:
    for record in records.sound_records(member, _TREES):
        aliases = _listed(record.get("synonyms", "aliases", "entry_terms"), r"[|;]")
        trees = _listed(record.get(*_TREES), r"[|;,\s]")  # only a name may hold a comma
        yield [record.text("name", "heading", "mh"), *aliases], trees


def _listed(value: object, separator: str) -> list[str]:
    if isinstance(value, list) or cells.holds_list(str(value)):
        return list(map(str, cells.as_list(value)))
    return [own.strip() for own in re.split(separator, cells.as_text(value)) if own.strip()]
