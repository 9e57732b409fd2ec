"""Who, what, when and where: takes one part out of a clause, and asks for it."""

import re
from collections.abc import Iterator, Sequence

from lexmill.curate.words import stop_words, words
from lexmill.formats.treebank import Word
from lexmill.recipes.mcq.clauses import Clause
from lexmill.runtime.tables import Row

ANSWER_WORDS, LEAST_WORDS = 10, 3
_POINTING = {
    "it",
    "they",
    "he",
    "she",
    "this",
    "that",
    "these",
    "those",
    "one",
    "i",
    "such",
    "some",
    "many",
    "most",
    "each",
    "both",
    "another",
    "other",
}
_PEOPLE = re.compile(
    r"people|person|(wo)?man|child|student|teacher|doctor|farmer|worker|researcher|author|engineer|king|queen|president|.{3,}(ist|ician)"
)
_TIMES = re.compile(
    r"\d{4}s?|second|minute|hour|day|night|week|month|year|decade|century|era|period|age|spring|summer|autumn|winter|morning|evening|noon|dawn|dusk|season|birth|childhood|puberty|adulthood|time"
)
_ASIDES = {"figure", "chapter", "lesson", "section", "we", "•"}
_REFERRING = {"they", "their", "its", "themselves", "each"}
_WHEN = {"during", "before", "after"}
_WHERE = {
    "in",
    "on",
    "at",
    "inside",
    "near",
    "under",
    "beneath",
    "within",
    "outside",
    "above",
    "below",
    "throughout",
    "along",
}
# With these verbs or nouns, a preposition names no place.
_GOVERNING = {
    "depend",
    "result",
    "rely",
    "base",
    "focus",
    "involve",
    "differ",
    "vary",
    "participate",
    "look",
    "measure",
    "express",
    "specialize",
    "act",
    "feed",
    "increase",
    "decrease",
    "aid",
    "help",
    "end",
    "use",
}
_NO_PLACE = re.compile(
    r"addition|fact|turn|case|way|form|order|term|part|general|example|contrast|response|amount|number|rate|speed|level|temperature|pressure|size|shape|figure|table|state|direction|process|manner|condition|presence|absence|result|hand|risk|stage|step|type|pair|group|variety|range|.*(tion|sis|ity|ness|ism)"
)
_SINGULAR = {"be": "is", "have": "has", "do": "does"}


def questions_of(parsed: Sequence[Word]) -> Iterator[Row]:
    """Each with its `text`, its `answer` and its `kind`."""
    is_aside = not _ASIDES.isdisjoint(word.form.lower() for word in parsed)
    if is_aside or not (clause := Clause.of(parsed)):
        return
    for kind, asked, places in (*_about_subject(clause), *_about_others(clause)):
        answer, text = clause.text(sorted(places)), f"{kind.capitalize()} {asked}?"
        said = words(answer)
        is_empty = all(word in stop_words() for word in said) or said[0] in (
            "this",
            "these",
            "those",
            "such",
        )
        if (
            not (is_empty or said[-1] in ("and", "or"))
            and len(said) <= ANSWER_WORDS
            and len(words(text)) >= LEAST_WORDS
        ):
            yield {"text": text, "answer": answer, "kind": kind}


def _about_subject(clause: Clause) -> Iterator[tuple[str, str, set[int]]]:
    """`What needs water?` The verb turns singular, unless a plural noun follows `be`."""
    subject, verb = clause.phrase(clause.subject), clause.words[clause.finite]
    head = clause.words[clause.subject]
    between = [at for at in range(max(subject) + 1, clause.finite) if clause.words[at].form == ","]
    rest = sorted(at for at in clause.kept if at > max([*subject, *between]))
    if clause.finite not in rest or any(clause.words[at].form.lower() in _REFERRING for at in rest):
        return
    is_plural = any(
        clause.words[at].pos == "NNS" and clause.words[at].head in (clause.root, -1)
        for at in clause.complement
    )
    forms = {}
    if (verb.pos == "VBP" or verb.form == "were") and not is_plural:
        forms[clause.finite] = "was" if verb.form == "were" else _third_person(verb.lemma)
    # spaCy takes many a capitalised term for a person, but seldom one that did something.
    is_name = (
        head.features == "PERSON" and head.pos == "NNP" and (len(subject) > 1 or verb.pos == "VBD")
    )
    is_person = is_name or _PEOPLE.fullmatch(head.lemma.lower())
    yield "who" if is_person else "what", clause.text(rest, forms), subject


def _about_others(clause: Clause) -> Iterator[tuple[str, str, set[int]]]:
    """Not if the subject points back to another sentence."""
    first = clause.words[min(clause.phrase(clause.subject))]
    if first.form.lower() in _POINTING or clause.words[clause.subject].form.lower() in _POINTING:
        return
    objects = [clause.phrase(at) for at in clause.under(clause.root, "dobj", "obj")]
    for places in filter(None, [*objects[:1], clause.complement]):
        is_followed = places == clause.complement and any(
            clause.words[at].form.isalpha() for at in clause.kept if at > max(places)
        )
        if places <= clause.kept and not (
            is_followed or clause.under(clause.root, "xcomp", "ccomp")
        ):
            yield "what", _inverted(clause, places), places
    for head, preposition, noun in clause.prepositional()[:1]:
        places = clause.phrase(head)
        if (kind := _kind(clause, preposition, noun)) and (
            places <= clause.kept or head in clause.opening
        ):
            yield kind, _inverted(clause, places), places


def _kind(clause: Clause, preposition: int, noun: int) -> str:
    word, head = clause.words[preposition].form.lower(), clause.words[noun]
    is_time = head.features in ("DATE", "TIME") or _TIMES.fullmatch(head.lemma.lower())
    if word in _WHEN or (is_time and word in ("in", "on", "at")):
        return "when"
    is_idiom = clause.words[clause.root].lemma in _GOVERNING or _NO_PLACE.fullmatch(
        head.lemma.lower()
    )
    return (
        "where"
        if word in _WHERE and head.pos.startswith("NN") and not (is_time or is_idiom)
        else ""
    )


def _inverted(clause: Clause, removed: set[int]) -> str:
    """An auxiliary or `be` goes before the subject. Any other verb takes `do`."""
    at, rest = clause.finite, sorted(clause.kept - removed)
    verb = clause.words[at]
    if at != clause.root or verb.lemma == "be":
        bound = [at + 1] * (
            at + 1 < len(clause.words) and clause.words[at + 1].form in ("n't", "n’t")
        )
        return clause.text([at, *bound, *(own for own in rest if own not in (at, *bound))])
    helper = {"VBZ": "does", "VBD": "did"}.get(verb.pos, "do")
    return f"{helper} {clause.text(rest, {at: verb.lemma})}"


def _third_person(lemma: str) -> str:
    if lemma in _SINGULAR:
        return _SINGULAR[lemma]
    return (
        re.sub(r"(?<=[^aeiou])y$", "ie", lemma)
        + "e" * bool(re.search(r"([sxzo]|[cs]h)$", lemma))
        + "s"
    )
