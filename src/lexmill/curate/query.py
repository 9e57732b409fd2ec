"""Boolean queries: words, "phrases", prefix*, AND, OR, NOT and brackets.

Words side by side must all occur. NOT binds tightest, then AND, then OR.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from lexmill.curate.words import Phrase, words
from lexmill.runtime.errors import UserError

MAX_DEPTH = 50
_TOKEN = re.compile(r'"[^"]*"|[()"]|[^\s()"]+')

Test = Callable[[str], bool]


class Query:
    def __init__(self, text: str) -> None:
        parser = _Parser(text, _TOKEN.findall(re.sub("[“”]", '"', text))[::-1], [])
        self._matches = parser.any_of(0)
        if parser.tokens:
            raise parser.error("a bracket closes that never opened")
        self.terms = parser.terms

    def score(self, lowered: str) -> float | None:
        """None if a lower-case text does not match, else how much it is about the query.

        The score is BM25's saturating term frequency, with the usual k1 = 1.2 and b = 0.75 for a
        mean length of 3,000 characters. Rarity is left out: it would need a pass over the corpus.
        """
        if not self._matches(lowered):
            return None
        damping = 1.2 * (0.25 + 0.75 * len(lowered) / 3000)
        counts = (term.count(lowered) for term in self.terms)
        return sum(2.2 * count / (count + damping) for count in counts)


@dataclass
class _Parser:
    text: str
    tokens: list[str]  # the next one last
    terms: list[Phrase]

    def error(self, cause: str) -> UserError:
        return UserError(f"The query {self.text[:200]!r} cannot be read: {cause}.")

    def takes(self, token: str) -> bool:
        if taken := bool(self.tokens) and self.tokens[-1].upper() == token:
            self.tokens.pop()
        return taken

    def any_of(self, depth: int) -> Test:
        tests = [self.all_of(depth)]
        while self.takes("OR"):
            tests.append(self.all_of(depth))
        return lambda text: any(test(text) for test in tests)

    def all_of(self, depth: int) -> Test:
        tests = [self.single(depth)]
        while self.tokens and self.tokens[-1].upper() not in ("OR", ")"):
            self.takes("AND")
            tests.append(self.single(depth))
        return lambda text: all(test(text) for test in tests)

    def single(self, depth: int) -> Test:
        if depth > MAX_DEPTH:
            raise self.error(f"it nests deeper than {MAX_DEPTH}")
        if self.takes("NOT"):
            known = len(self.terms)
            negated = self.single(depth + 1)
            del self.terms[known:]  # what must be absent adds nothing to the score
            return lambda text: not negated(text)
        if self.takes("("):
            inner = self.any_of(depth + 1)
            if not self.takes(")"):
                raise self.error("a bracket is not closed")
            return inner
        if not self.tokens:
            raise self.error("a word is missing at the end")
        token = self.tokens.pop()
        if token == '"':
            raise self.error("a quote is not closed")
        if token.upper() in ("AND", "OR") or not words(token):
            raise self.error(f"expected a word, got {token!r}")
        phrase = Phrase(token.strip('"'))
        self.terms.append(phrase)
        return lambda text: phrase.count(text) > 0
