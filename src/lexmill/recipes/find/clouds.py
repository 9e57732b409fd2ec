"""What each feature responds to in the training texts, and the page on which people judge that."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from lexmill.inference.cards import Card
from lexmill.inference.settings import Prediction
from lexmill.recipes.find.network import Maskable
from lexmill.recipes.find.task import Classifier
from lexmill.report import page
from lexmill.runtime import storage, tables
from lexmill.runtime.models import Model
from lexmill.runtime.steps import Facts, Step, step
from lexmill.tasks.base import Array

POSITIVE, NEGATIVE = SIGNS = ("positive", "negative")
EXTREME_WORDS = 3


@step(version=1, uses_model=True)
def draw_clouds(here: Step, model: Model, card: Card, rows: Step, size: int, seed: int) -> Facts:
    """`model` in the facts names these very features, so that no answer is taken for others."""
    classifier, is_cnn = Classifier(model, card, Prediction()), card.own["network"]["kind"] == "cnn"
    stored = Maskable.stored(model)
    weights = stored["classifier.weight"].float().T.tolist()
    clouds = [{sign: Counter[str]() for sign in SIGNS[: 2 - is_cnn]} for _ in weights]
    for chunk in tables.batched(tables.read_rows(rows, ["text"]), 1024):
        explained = classifier.relevance([row["text"] for row in chunk])
        if is_cnn:
            _add_ngrams([own[POSITIVE] for own in clouds], explained, size)
        else:
            _add_words(clouds, explained)
    features = [
        {
            "weights": own,
            "clouds": {sign: dict(cloud.most_common(size)) for sign, cloud in both.items()},
        }
        for own, both in zip(weights, clouds, strict=True)
    ]
    name = hashlib.sha256(b"".join(w.float().numpy().tobytes() for _, w in sorted(stored.items())))
    facts = {"model": name.hexdigest()[:12], "labels": card.labels, "features": features}
    html = page.fill(str(__package__), "review.html", **facts)
    storage.write_text(here.path(f"files/seed-{seed}-{facts['model']}.html"), html)
    return facts


def _add_ngrams(
    clouds: Sequence[Counter[str]], explained: Sequence[tuple[list[str], Array]], size: int
) -> None:
    """Those that won the pooling, by the feature's value. Only the highest are kept."""
    values = np.stack([scores.sum(0) for _, scores in explained])
    for feature, cloud in enumerate(clouds):
        new: dict[str, float] = {}
        for row in np.argsort(-values[:, feature], kind="stable"):
            if len(new) == size or values[row, feature] <= 0:
                break
            words, scores = explained[row]
            places = np.flatnonzero(scores[:, feature])
            new.setdefault(" ".join(words[places[0] : places[-1] + 1]), float(values[row, feature]))
        kept = (cloud | Counter(new)).most_common(size)
        cloud.clear()
        cloud.update(dict(kept))


def _add_words(
    clouds: Sequence[dict[str, Counter[str]]], explained: Sequence[tuple[list[str], Array]]
) -> None:
    for words, scores in explained:
        for sign, signed in zip(SIGNS, (scores, -scores), strict=True):
            places = np.argsort(-signed, 0, kind="stable")[:EXTREME_WORDS]
            for at, values in zip(
                places.tolist(), np.take_along_axis(signed, places, 0).tolist(), strict=True
            ):
                for own, place, value in zip(clouds, at, values, strict=True):
                    if value > 0:
                        own[sign][words[place]] += value
