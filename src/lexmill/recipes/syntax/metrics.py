"""The paper's 19 measures of a prediction. Each holds for a line or does not."""

import re
import unicodedata

from lexmill.recipes.syntax import lexicon

Words = list[str]

AUXILIARIES = {"have", "haven't", "has", "hasn't", "hat", "haben", "ist", "sind", "kann", "können"}
PASSIVES = {"was", "were", "wurde", "wurden"}
# The paper's files also have "Papageie", and a model may give a determiner another gender.
_DETERMINERS = [
    {*own, own[2][:-1], own[2][:-1] + "r"} - {"de"} for own in lexicon.GERMAN_DETERMINERS
]
_NOUNS = [{w.lower() for w in (*own, f"{own.singular}e")} for own in lexicon.GERMAN_NOUNS]
DETERMINERS = set(lexicon.ENGLISH_DETERMINERS).union(*_DETERMINERS)
_PARTICIPLES = {
    verb.past_of(plural): verb.participle
    for verb in lexicon.GERMAN_TRANSITIVE
    for plural in (False, True)
}


def judge(source: str, gold: str, predicted: str) -> dict[str, bool]:
    """Letter case never counts."""
    three = [_words(text) for text in (source, gold, predicted)]
    _, wanted, found = three
    return {
        "exact_match": found == wanted,
        "first_word": bool(found) and found[:1] == wanted[:1],
        "second_word": len(found) > 1 and found[1:2] == wanted[1:2],
        **_question(*three),
        "passive_aux_present": not PASSIVES.isdisjoint(found),
        **_passive(*([word for word in words if word != ","] for words in three)),
    }


def _words(text: str) -> Words:
    plain = unicodedata.normalize("NFC", text.lower()).replace("’", "'")
    return re.sub(r"([?.,])", r" \1", plain).split()


def _question(source: Words, gold: Words, predicted: Words) -> dict[str, bool]:
    given, wanted, found = (
        [w for w in own if w in AUXILIARIES] for own in (source, gold, predicted)
    )
    fronted = found if found[:1] == predicted[:1] else []
    return {
        "three_aux": len(found) >= 3,
        "prepose_first": bool(fronted) and fronted[:1] == given[:1],
        "delete_first_prepose_first": len(fronted) == 2 and fronted == given,
        "delete_main_prepose_main": len(fronted) == 2 and fronted == wanted,
        "delete_none_prepose_first": len(fronted) == 3 and fronted == given[:1] + given,
        "delete_none_prepose_main": len(fronted) == 3 and fronted == wanted + wanted[:1],
    }


def _passive(source: Words, gold: Words, predicted: Words) -> dict[str, bool]:
    at, agent = _last_passive(gold), _gold_agent(gold)
    own = _last_passive(predicted)
    found = _from_determiner(predicted[own:]) if own is not None else []
    moved = _from_determiner(source[1:])[1:2]
    participle = next((_PARTICIPLES[word] for word in source if word in _PARTICIPLES), None)
    wrong_case = _in_another_case(predicted, gold)
    return {
        "identity": predicted == source,
        "first_np": bool(at) and predicted[:at] == gold[:at],
        "second_np": bool(agent) and found[: len(agent)] == agent,
        "second_np_no_pp": bool(agent) and found[:2] == agent[:2],
        "move_second_noun": bool(moved) and predicted[1:2] == moved,
        "first_np_case_incorrect": wrong_case,
        "second_np_case_incorrect": _in_another_case(found, agent),
        "first_np_ignore_case": (len(predicted) > 1 and predicted[:2] == gold[:2]) or wrong_case,
        "tense_reinflection": participle in predicted,
    }


def _last_passive(words: Words) -> int | None:
    return max((at for at, word in enumerate(words) if word in PASSIVES), default=None)


def _gold_agent(gold: Words) -> Words:
    """German ends on the participle and the mark, and English on the mark."""
    if (at := _last_passive(gold)) is not None:
        for place, word in enumerate(gold[at + 1 : at + 3], at + 1):
            if word in ("by", "von"):
                return gold[place + 1 : -2 if word == "von" else -1]
    return []


def _from_determiner(words: Words) -> Words:
    return next((words[at:] for at, word in enumerate(words) if word in DETERMINERS), [])


def _in_another_case(found: Words, wanted: Words) -> bool:
    if min(len(found), len(wanted)) < 2 or found[:2] == wanted[:2]:
        return False
    both = zip(found, wanted, (_DETERMINERS, _NOUNS), strict=False)
    return all(any({ours, theirs} <= forms for forms in kind) for ours, theirs, kind in both)
