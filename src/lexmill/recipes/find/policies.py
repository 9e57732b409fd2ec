"""Which features to switch off: by people's answers, by ranks, by a list of words, or by number."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from lexmill.formats import cells, records
from lexmill.formats.labels import label_key
from lexmill.recipes.find.clouds import POSITIVE
from lexmill.recipes.find.rows import has_any
from lexmill.recipes.find.settings import GENDERS, Policy
from lexmill.runtime.errors import UserError, suggest
from lexmill.runtime.progress import log
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step

Answer = tuple[int | None, int]
"""A class by its number, if one is named, and 2 for `mostly` or 1 for `partly`."""
Answers = dict[tuple[int, str], dict[str, Answer]]
"""By feature and cloud, and then by person. The cloud `off` holds those who ticked the box."""


@step(version=1)
def decide(here: Step, clouds: Step, files: Sequence[InputFile], policy: Policy) -> Facts:
    """For each feature its `score`, its `rank`, and the `reasons` to switch it off."""
    facts = clouds.facts()
    features, answers = facts["features"], read_answers(files, facts)
    if unknown := set(policy.features) - {str(n + 1) for n in range(len(features))}:
        raise UserError(
            f"disable.features has {min(unknown)!r}. The features are 1 to {len(features)}."
        )
    scores = [
        score(own, {sign: answers[n, sign] for sign in own["clouds"]})
        for n, own in enumerate(features)
    ]
    ranks = ranks_of(scores)
    if policy.ranks and not all(ranks):
        raise UserError(
            "disable.ranks needs an answer for each feature with a cloud. Give data.answers."
        )
    reasons = [[*_reasons(policy, n, own, ranks[n], answers)] for n, own in enumerate(features)]
    if all(reasons):
        raise UserError(
            "Every feature would be switched off. Raise disable.share, or look at the answers "
            "again."
        )
    fates = zip(scores, ranks, reasons, strict=True)
    return {"features": [{"score": s, "rank": rank, "reasons": why} for s, rank, why in fates]}


def _reasons(
    policy: Policy, number: int, feature: Facts, rank: str, answers: Answers
) -> Iterator[str]:
    gendered = [word for own in GENDERS.values() for word in own]
    words = [w for own in policy.words for w in (gendered if own.lower() == "gender" else [own])]
    share = max(share_with(cloud, words) for cloud in feature["clouds"].values())
    if share and share >= policy.share:
        yield "listed words"
    if policy.majority and not policy.ranks and is_doubted(feature, answers[number, POSITIVE]):
        yield "the answers"
    people = {person for (n, _), given in answers.items() if n == number for person in given}
    if people and 2 * len(answers[number, "off"]) >= len(people):
        yield "ticked"
    if policy.ranks and rank in policy.ranks:
        yield f"rank {rank}"
    if str(number + 1) in policy.features:
        yield "its number"


def share_with(cloud: Mapping[str, float], words: Sequence[str]) -> float:
    """Of the cloud's weight."""
    held = sum(weight for text, weight in cloud.items() if has_any(text, words))
    return held / (sum(cloud.values()) or 1)


def is_doubted(feature: Facts, answers: Mapping[str, Answer]) -> bool:
    """Whether the favoured class lacks more votes than any other answer has."""
    votes = Counter(label for label, _ in answers.values())
    own = votes.pop(int(np.argmax(feature["weights"])), 0)
    return bool(answers) and own <= max(votes.values(), default=0)


def score(feature: Facts, answers: Mapping[str, Mapping[str, Answer]]) -> float | None:
    """The mean agreement with the weights, summed over its clouds. A dead feature has 0."""
    if not any(answers.values()):
        return None if any(feature["clouds"].values()) else 0.0
    weights = np.array(feature["weights"])

    def agreement(sign: str, label: int | None, degree: int) -> float:
        if label is None:
            return 0.0
        own = weights if sign == POSITIVE else -weights
        scaled = float((own[label] - own.min()) / (np.ptp(own) or 1))
        return degree * (2 * scaled - 1) if len(own) == 2 else scaled

    return sum(
        fmean(agreement(sign, *one) for one in own.values()) for sign, own in answers.items() if own
    )


def ranks_of(scores: Sequence[float | None]) -> list[str]:
    """Thirds, from A down. There are none while a feature lacks its score."""
    if None in scores:
        return [""] * len(scores)
    places = np.argsort(np.argsort(-np.array(scores), kind="stable"))
    return ["ABC"[3 * place // len(scores)] for place in places]


def read_answers(files: Sequence[InputFile], clouds: Facts) -> Answers:
    """Of a person's several answers to one question, the last counts."""
    answers: Answers = defaultdict(dict)
    features = clouds["features"]
    labels = {label_key(label): number for number, label in enumerate(clouds["labels"])}
    for record in _about(clouds["model"], files):
        if (feature := record.number("feature")) not in range(1, len(features) + 1):
            raise record.error(f"the features are 1 to {len(features)}.")
        given = record.get("label")  # a class may be named N/A, which `as_text` takes for empty
        number, label = int(feature) - 1, "" if given is None else str(given).strip()
        person = _word(record, "person") or record.file
        if _word(record, "off") in ("true", "yes", "1", "1.0", "x"):
            answers[number, "off"][person] = None, 0
            if not label:
                continue
        if (sign := _word(record, "cloud") or POSITIVE) not in features[number]["clouds"]:
            raise record.error(f"the feature has no cloud {sign!r}.")
        if label and label_key(label) not in labels:
            raise record.error(f"there is no class {label!r}. {suggest(label, clouds['labels'])}")
        degree = 1 if _word(record, "degree") == "partly" else 2
        answers[number, sign][person] = labels.get(label_key(label)), degree
    return answers


def _word(record: records.Record, key: str) -> str:
    return cells.as_text(record.get(key)).casefold()


def _about(model: str, files: Sequence[InputFile]) -> Iterator[records.Record]:
    every = [record for file in files for record in records.read_records(file, ["feature"])]
    own = [record for record in every if record.text("model") == model]
    if files and not own:
        raise UserError(
            f"No answer is about the model {model}. Features differ with the data, the seed and "
            "the settings: give those of the page that was answered, or answer this model's "
            "page too."
        )
    if len(own) < len(every):
        log.info("  %d of %d answers are about other models", len(every) - len(own), len(every))
    return iter(own)
