"""Who, what, when and where: takes one part out of a clause, and asks for it."""

import re
from collections.abc import Iterator, Sequence

from lexmill.curate.words import stop_words, words
from lexmill.formats.treebank import Word
from lexmill.recipes.mcq import wordlists
from lexmill.recipes.mcq.clauses import Clause
from lexmill.runtime.tables import Row

ANSWER_WORDS, LEAST_WORDS = 10, 3
_SINGULAR = {"be": "is", "have": "has", "do": "does"}


def questions_of(parsed: Sequence[Word]) -> Iterator[Row]:
    """Each with its `text`, its `answer` and its `kind`."""
    is_aside = not wordlists.ASIDES.isdisjoint(word.form.lower() for word in parsed)
    if is_aside or not (clause := Clause.of(parsed)):
        return
    for kind, asked, places in (*_about_subject(clause), *_about_others(clause)):
        answer, text = clause.text(sorted(places)), f"{kind.capitalize()} {asked}?"
        if _is_answer(words(answer)) and len(words(text)) >= LEAST_WORDS:
            yield {"text": text, "answer": answer, "kind": kind}


def _is_answer(said: list[str]) -> bool:
    """Whether it is short, and means something by itself."""
    if len(said) > ANSWER_WORDS or all(word in stop_words() for word in said):
        return False
    return said[0] not in wordlists.DEMONSTRATIVES and said[-1] not in ("and", "or")


def _about_subject(clause: Clause) -> Iterator[tuple[str, str, set[int]]]:
    """`What needs water?` The verb turns singular, unless a plural noun follows `be`."""
    subject, verb = clause.phrase(clause.subject), clause.words[clause.finite]
    head = clause.words[clause.subject]
    between = [at for at in range(max(subject) + 1, clause.finite) if clause.words[at].form == ","]
    rest = sorted(at for at in clause.kept if at > max([*subject, *between]))
    said = {clause.words[at].form.lower() for at in rest}
    if clause.finite not in rest or said & wordlists.REFERRING:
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
    is_person = is_name or wordlists.PEOPLE.fullmatch(head.lemma.lower())
    yield "who" if is_person else "what", clause.text(rest, forms), subject


def _about_others(clause: Clause) -> Iterator[tuple[str, str, set[int]]]:
    """Not if the subject points back to another sentence."""
    ends = min(clause.phrase(clause.subject)), clause.subject
    if any(clause.words[at].form.lower() in wordlists.POINTING for at in ends):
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
        kind = _kind(clause, preposition, noun)
        if kind and (places <= clause.kept or head in clause.opening):
            yield kind, _inverted(clause, places), places


def _kind(clause: Clause, preposition: int, noun: int) -> str:
    word, head = clause.words[preposition].form.lower(), clause.words[noun]
    is_time = head.features in ("DATE", "TIME") or wordlists.TIMES.fullmatch(head.lemma.lower())
    if word in wordlists.WHEN or (is_time and word in ("in", "on", "at")):
        return "when"
    verb = clause.words[clause.root].lemma
    if is_time or verb in wordlists.GOVERNING or wordlists.NO_PLACE.fullmatch(head.lemma.lower()):
        return ""
    return "where" if word in wordlists.WHERE and head.pos.startswith("NN") else ""


def _inverted(clause: Clause, removed: set[int]) -> str:
    """An auxiliary or `be` goes before the subject. Any other verb takes `do`."""
    at, rest = clause.finite, sorted(clause.kept - removed)
    verb = clause.words[at]
    if at != clause.root or verb.lemma == "be":
        is_negated = any(own.form in ("n't", "n’t") for own in clause.words[at + 1 : at + 2])
        moved = [at, at + 1] if is_negated else [at]
        return clause.text([*moved, *(own for own in rest if own not in moved)])
    helper = {"VBZ": "does", "VBD": "did"}.get(verb.pos, "do")
    return f"{helper} {clause.text(rest, {at: verb.lemma})}"


def _third_person(lemma: str) -> str:
    if lemma in _SINGULAR:
        return _SINGULAR[lemma]
    if re.search(r"([sxzo]|[cs]h)$", lemma):
        return f"{lemma}es"
    return re.sub(r"(?<=[^aeiou])y$", "ie", lemma) + "s"
