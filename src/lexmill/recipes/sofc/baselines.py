"""The paper's classical models: two linear detectors and a CRF over features."""

import tempfile
from collections.abc import Iterator, Sequence

from lexmill.curate import parsing
from lexmill.formats.vectors import Vector, read_vectors
from lexmill.metrics.spans import as_bio
from lexmill.recipes.sofc.detection import thresholded
from lexmill.recipes.sofc.sentences import EXPERIMENT, SCHEMA
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tagging.lookup import commonest

Analysis = list[tuple[str, str]]
"""Each word's part of speech and lemma, or nothing."""


@step(version=1)
def linear_detectors(here: Step, spacy: str, train: Step, dev: Step, test: Step) -> Facts:
    """On which 1- to 4-grams and parts of speech a sentence has."""
    from scipy.special import expit
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    def features(rows: list[Row]) -> Iterator[list[str]]:
        for row, analysis in zip(rows, _analyses(spacy, rows), strict=True):
            words = [word.lower() for word in row["words"]]
            grams = (words[at : at + n] for n in range(1, 5) for at in range(len(words) - n + 1))
            yield [*map(" ".join, grams), *(f"POS {tag}" for tag, _ in analysis)]

    learnt, *sides = (list(tables.read_rows(own)) for own in (train, dev, test))
    if len(set(wanted := [row["label"] == EXPERIMENT for row in learnt])) < 2:
        raise UserError("The training papers need sentences about experiments, and others.")
    counter = CountVectorizer(analyzer=iter, binary=True)
    seen = counter.fit_transform(features(learnt))
    asked = [counter.transform(features(rows)) for rows in sides]
    facts = {}
    for name, kind in (("svm", LinearSVC), ("logistic", LogisticRegression)):
        model = kind(class_weight="balanced", max_iter=5000, random_state=0).fit(seen, wanted)
        facts[name] = thresholded(
            sides, [expit(x @ model.coef_[0] + model.intercept_) for x in asked]
        )
    return facts


@step(version=1)
def feature_crf(
    here: Step, spacy: str, vectors: Sequence[InputFile], train: Step, test: Step
) -> Facts:
    """Tags `test` from each word and its neighbours: token, lemma, part of speech and vectors."""
    import pycrfsuite

    learnt, asked = (list(tables.read_rows(own)) for own in (train, test))
    words = {word for row in (*learnt, *asked) for word in row["words"]}
    known = [{w: v for w, v in read_vectors([file]) if w in words} for file in vectors]
    trainer = pycrfsuite.Trainer(params={"c1": 0.1, "c2": 0.1, "max_iterations": 60}, verbose=False)
    for row, analysis in zip(learnt, _analyses(spacy, learnt), strict=True):
        trainer.append(_features(row["words"], analysis, known), row["tags"])
    with tempfile.NamedTemporaryFile() as file:
        trainer.train(file.name)
        (tagger := pycrfsuite.Tagger()).open(file.name)
        analysed = zip(asked, _analyses(spacy, asked), strict=True)
        found = (
            _with(row, tagger.tag(_features(row["words"], own, known))) for row, own in analysed
        )
        return tables.write_table(here, SCHEMA, found)


@step(version=1)
def commonest_tags(here: Step, train: Step, test: Step) -> Facts:
    tagged = (zip(row["words"], row["tags"], strict=True) for row in tables.read_rows(train))
    usual = commonest((word, tag, 1) for pairs in tagged for word, tag in pairs)
    found = (
        _with(row, [usual.get(w, "O") for w in row["words"]]) for row in tables.read_rows(test)
    )
    return tables.write_table(here, SCHEMA, found)


def _with(row: Row, tags: list[str]) -> Row:
    return row | {"tags": as_bio(tags)}


def _features(
    words: list[str], analysis: Analysis, known: Sequence[dict[str, Vector]]
) -> list[Row]:
    own: list[Row] = [{"token": word, "lower": word.lower()} for word in words]
    for features, (tag, lemma) in zip(own, analysis, strict=False):
        features |= {"pos": tag, "lemma": lemma}
    around = zip([{}, *own], own, [*own[1:], {}], strict=False)
    return [
        {"before": before, "after": after, **features, **_vector_features(word, known)}
        for word, (before, features, after) in zip(words, around, strict=True)
    ]


def _vector_features(word: str, known: Sequence[dict[str, Vector]]) -> dict[str, float]:
    vectors = enumerate(table.get(word, ()) for table in known)
    return {f"{table} {n}": float(x) for table, vector in vectors for n, x in enumerate(vector)}


def _analyses(spacy: str, rows: Sequence[Row]) -> list[Analysis]:
    if not spacy:
        return [[] for _ in rows]
    from spacy.tokens import Doc

    nlp = parsing.pipeline(spacy, "parser", "ner")
    analysed = nlp.pipe(Doc(nlp.vocab, row["words"]) for row in rows)
    return [[(token.tag_, token.lemma_) for token in doc] for doc in analysed]
