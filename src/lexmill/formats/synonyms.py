"""Synonyms from the `data.*` files of a WordNet database, or from a list."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from lexmill.formats.archives import Member, each_member
from lexmill.formats.records import filled_lines
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile


def read_synonyms(files: Sequence[InputFile]) -> dict[str, set[str]]:
    """For each lemma, the lemmas of all its synsets."""
    synonyms: defaultdict[str, set[str]] = defaultdict(set)
    for _, line in each_member(filled_lines, files):
        # offset, lexicographer file, type, word count in hex, then words with their ids
        if match := re.match(r"\d{8} \d\d \w ([0-9a-f]{2}) (.*)", line):
            entries = match[2].split()[: 2 * int(match[1], 16) : 2]
            synset = {re.sub(r"\(\w+\)$", "", e).replace("_", " ").lower() for e in entries}
            for lemma in synset:
                synonyms[lemma] |= synset
    return dict(synonyms)


def read_thesaurus(files: Sequence[InputFile]) -> dict[str, list[str]]:
    """WordNet's files, or lines of `word: synonym, synonym`. Tabs and semicolons divide too."""
    is_wordnet = re.compile(r"data\.(noun|verb|adj|adv)(\.\w+)?$").search
    synonyms = defaultdict(set, read_synonyms([file for file in files if is_wordnet(file.name)]))
    for word, *others in each_member(_entries, [f for f in files if not is_wordnet(f.name)]):
        synonyms[word].update(others)
    found = {word: sorted(own - {word}) for word, own in synonyms.items() if own - {word}}
    if files and not found:
        raise UserError(f"{files[0]} has no synonyms. Expected lines like `big: large, huge`.")
    return found


def _entries(member: Member) -> Iterator[list[str]]:
    for number, line in filled_lines(member):
        cells = re.split(r"[:,;|\t]", line.partition("#")[0].lower())
        words = [word for cell in cells if (word := cell.strip().strip('"').strip())]
        if any(re.search(r"[][{}=]|^[\d.]+$", word) for word in words):
            raise UserError(
                f"{member.place}, line {number}: expected words alone, as in `big: large, huge`."
            )
        yield from [words] * bool(words)
