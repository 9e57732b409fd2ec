"""English words, their Snowball stems, and phrases that match by stem."""

import os
import re
import runpy
from functools import cache, lru_cache
from importlib import metadata

import Stemmer

_STEMMER = Stemmer.Stemmer("english")
WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)*")


def folded(text: str) -> str:
    """In lower case, with one kind of apostrophe: what phrases are looked for in."""
    return text.lower().replace("’", "'")


def words(text: str) -> list[str]:
    """The words of `text`, in lower case."""
    return WORD.findall(folded(text))


@lru_cache(maxsize=1 << 17)
def stem(word: str) -> str:
    return str(_STEMMER.stemWord(word))


def stems(text: str) -> list[str]:
    return [stem(word) for word in words(text)]


@cache
def stop_words() -> frozenset[str]:
    """spaCy's. Their file is run alone, since importing spaCy takes seconds."""
    file = metadata.distribution("spacy").locate_file("spacy/lang/en/stop_words.py")
    return frozenset(runpy.run_path(str(file))["STOP_WORDS"])


class Phrase:
    """Matches whole words by stem: `suit` finds `suits`, but neither `lawsuit` nor `suitable`.

    A final `*` lets the last word end in anything.
    """

    def __init__(self, text: str) -> None:
        self.text, parts = text, words(text)
        self._stems: list[str | None] = [stem(word) for word in parts]
        # A regular expression finds the few places worth stemming.
        starts = [os.path.commonprefix([word, stem(word)]) for word in parts]
        if text.endswith("*"):
            starts[-1], self._stems[-1] = parts[-1], None
        self._clue = max(starts, key=len)
        found = (rf"({re.escape(start)}[^\W_]*(?:'[^\W_]+)*)" for start in starts)
        self._pattern = re.compile(r"(?<![^\W_])" + r"[\W_]{1,3}".join(found))

    def count(self, lowered: str) -> int:
        """How often the phrase occurs in a `folded` text."""
        if self._clue not in lowered:
            return 0
        return len(self.spans(lowered))

    def spans(self, lowered: str) -> list[tuple[int, int]]:
        return [
            m.span()
            for m in self._pattern.finditer(lowered)
            if all(s in (None, stem(word)) for s, word in zip(self._stems, m.groups(), strict=True))
        ]
