"""The label words of the public sets, and the four words that all sets may share."""

AGAINST, DISCUSSING, IN_FAVOUR, UNRELATED = SHARED = (
    "against",
    "discussing",
    "in favour",
    "unrelated to",
)

_NEWS = ("unrelated to", "discussing", "agreeing with", "disagreeing with")
_SENTIMENT = ("negative", "neutral", "positive")
ENGLISH = {
    "arc": _NEWS,
    "argmin": ("argument against", "argument for"),
    "fnc1": _NEWS,
    "iac1": ("anti", "pro", "other"),
    "ibmcs": ("con", "pro"),
    "perspectrum": ("undermining", "supporting"),
    "scd": ("against", "for"),
    "semeval2016t6": ("against", "in favour", "none"),
    "semeval2019t7": ("support", "deny", "query", "comment"),
    "snopes": ("refuting", "agreeing with"),
    "twitter2015": _SENTIMENT,
    "twitter2017": _SENTIMENT,
    "vast": ("con", "pro", "neutral"),
}
"""The words for each set's labels 0, 1, 2 and so on."""
FOREIGN = {
    "ans": ("contradiction of", "other", "paraphrase of"),
    "nlpcc": ("against", "in favour", "neutral"),
    "xstance": ("against", "in favour"),
}
"""Their files spell the labels out."""

_SPELLINGS = {
    AGAINST: "against, argument against, anti, con, contra, contradiction of, deny, disagree, "
    "disagreeing with, negative, oppose, refute, refuting, undermine, undermining",
    DISCUSSING: "discussing, discuss, comment, neither, neutral, none, other, query",
    IN_FAVOUR: "in favour, in favor, favour, favor, for, agree, agreeing with, argument for, "
    "paraphrase of, positive, pro, support, supporting",
    UNRELATED: "unrelated to, unrelated",
}
MEANINGS = {word: shared for shared, words in _SPELLINGS.items() for word in words.split(", ")}


def spelt(label: str) -> str:
    return " ".join(label.lower().replace("_", " ").split())


def known_set(name: str) -> str:
    """The public set whose labels a set has, if any: `nlpcc` for `trans_nlpcc`."""
    parts = name.replace("x_stance", "xstance").split("_")
    return next((part for part in parts if part in ENGLISH | FOREIGN), "")
