"""The English words that the rules for questions go by."""

import re


def _listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _matching(text: str) -> re.Pattern[str]:
    return re.compile("|".join(text.split()))


ASIDES = _listed("figure chapter lesson section we •")
"""A sentence with one of these speaks of the book, and not of its subject."""
DEMONSTRATIVES = _listed("this these those such")
POINTING = DEMONSTRATIVES | _listed(
    "it they he she that one i some many most each both another other"
)
"""A subject that starts so points back to another sentence."""
REFERRING = _listed("they their its themselves each")
"""These would lose their meaning without the subject."""

PEOPLE = _matching(
    "people person (wo)?man child student teacher doctor farmer worker researcher author engineer "
    "king queen president .{3,}(ist|ician)"
)
TIMES = _matching(
    r"\d{4}s? second minute hour day night week month year decade century era period age spring "
    "summer autumn winter morning evening noon dawn dusk season birth childhood puberty adulthood "
    "time"
)
WHEN = _listed("during before after")
WHERE = _listed("in on at inside near under beneath within outside above below throughout along")

# With these verbs or nouns, a preposition names no place.
GOVERNING = _listed(
    "depend result rely base focus involve differ vary participate look measure express "
    "specialize act feed increase decrease aid help end use"
)
NO_PLACE = _matching(
    "addition fact turn case way form order term part general example contrast response amount "
    "number rate speed level temperature pressure size shape figure table state direction process "
    "manner condition presence absence result hand risk stage step type pair group variety range "
    ".*(tion|sis|ity|ness|ism)"
)
