"""Synonyms from the `data.*` files of a WordNet database."""

import re
from collections import defaultdict
from collections.abc import Sequence

from lexmill.runtime import reading
from lexmill.runtime.reading import InputFile


def read_synonyms(files: Sequence[InputFile]) -> dict[str, set[str]]:
    """For each lemma, the lemmas of all its synsets."""
    synonyms: defaultdict[str, set[str]] = defaultdict(set)
    for file in files:
        with reading.open_text(file) as lines:
            for line in lines:
                # offset, lexicographer file, type, word count in hex, then words with their ids
                if match := re.match(r"\d{8} \d\d \w ([0-9a-f]{2}) (.*)", line):
                    entries = match[2].split()[: 2 * int(match[1], 16) : 2]
                    synset = {re.sub(r"\(\w+\)$", "", e).replace("_", " ").lower() for e in entries}
                    for lemma in synset:
                        synonyms[lemma] |= synset
    return dict(synonyms)
