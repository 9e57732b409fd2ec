"""The words of the paper's English and German sentences. All German nouns are masculine."""

from typing import NamedTuple


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


class Noun(NamedTuple):
    singular: str
    oblique: str
    """The singular's accusative and dative."""
    plural: str
    dative_plural: str


class Verb(NamedTuple):
    infinitive: str
    participle: str
    past: str = ""

    def past_of(self, plural: bool) -> str:
        return self.past.removesuffix("e") + "en" if plural else self.past


ENGLISH_DETERMINERS = _words("the some her my your our")
ENGLISH_NOUNS = _words(
    "newt orangutan peacock quail raven salamander tyrannosaurus unicorn vulture walrus xylophone "
    "yak zebra"
)
ENGLISH_TRANSITIVE = _words(
    "accepted admired amused annoyed applauded comforted confused entertained remembered"
)
ENGLISH_INTRANSITIVE = _words("changed eaten giggled moved read slept smiled swum waited")
ENGLISH_PREPOSITIONS = _words("above around behind below by near upon with")

_ENDINGS = ("", "en", "em", "e", "e", "en")
GERMAN_DETERMINERS = (
    _words("der den dem die die den"),
    _words("ein einen einem einige einige einigen"),
    *(tuple(stem + end for end in _ENDINGS) for stem in ("mein", "dein", "unser", "ihr")),
)
"""Nominative, accusative and dative; in the singular, and then in the plural."""
GERMAN_NOUNS = (
    *(Noun(n, n, n, f"{n}n") for n in _words("Dinosaurier Esel Geier Kater Salamander Ziesel")),
    *(Noun(n, n, f"{n}e", f"{n}en") for n in _words("Hund Molch Pfau Wellensittich")),
    *(Noun(n, f"{n}n", f"{n}n", f"{n}n") for n in _words("Löwe Rabe")),
    Noun("Papagei", "Papagei", "Papageien", "Papageien"),
    Noun("Orang-Utan", "Orang-Utan", "Orang-Utans", "Orang-Utans"),
)
GERMAN_TRANSITIVE = (
    *(Verb(f"{s}en", f"{s}t", f"{s}te") for s in _words("akzeptier amüsier erfreu verwirr")),
    *(Verb(f"{s}n", f"{s}t", f"{s}te") for s in _words("bedauer bewunder")),
    Verb("nerven", "genervt", "nervte"),
    Verb("trösten", "getröstet", "tröstete"),
    Verb("unterhalten", "unterhalten", "unterhielt"),
)
GERMAN_INTRANSITIVE = (
    *(Verb(f"{s}en", f"ge{s}et") for s in _words("arbeit bad wart")),
    *(Verb(f"{s}n", f"ge{s}t") for s in _words("feier lächel")),
    *(Verb(own, f"ge{own}") for own in _words("lesen schlafen")),
    Verb("lachen", "gelacht"),
    Verb("essen", "gegessen"),
)
GERMAN_PREPOSITIONS = _words("bei hinter neben unter über")
