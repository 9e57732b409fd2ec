"""The paper's evaluation, and how often the stance is the one asked for."""

import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from statistics import fmean

import numpy as np
import pyarrow as pa
import simplemma
from rapidfuzz.distance import Levenshtein

from lexmill.curate.words import stem, stop_words, words
from lexmill.formats.argctrl_files import Code
from lexmill.formats.arguments import OPPOSITE, PRO
from lexmill.formats.synonyms import read_synonyms
from lexmill.inference.predictor import Predictor
from lexmill.metrics.overlap import longest_run_share, meteor, rouge_l
from lexmill.recipes.argctrl.arguer import Arguer
from lexmill.recipes.argctrl.bundle import Bundle
from lexmill.recipes.argctrl.documents import code_key, code_of
from lexmill.recipes.argctrl.labelling import topics_and_texts
from lexmill.recipes.argctrl.novelty import TrainingText
from lexmill.recipes.argctrl.stance import StanceLabeller, StanceModels
from lexmill.recipes.argctrl.topics import with_claim
from lexmill.runtime import sampling, shards, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.models import Model
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.classify import Classify
from lexmill.tasks.embed import Embed

# A code that got no argument has a row with an empty text, and counts as a miss.
GENERATED = pa.schema(dict.fromkeys(["topic", "stance", "aspect", "text"], pa.string()))
PER_CODE = 20
"""The most references, and retrieved arguments, that one code is scored with."""

Outputs = dict[str, Step]
"""Tables of generated arguments, by the suffix of their metrics' names."""
Synonyms = Callable[[str], Collection[str]]


@step(version=1)
def generate(here: Step, bundle: Bundle, count: int, seed: int, with_aspects: bool) -> Facts:
    """Arguments for a random draw of the trained codes."""
    codes = sorted(bundle.codes())
    drawn = sampling.first(sorted(random.Random(seed).sample(codes, min(count, len(codes)))))
    write = partial(_argue, Arguer(bundle, with_aspects=with_aspects))
    return shards.map_shards(here, GENERATED, [*tables.batched(drawn, 32)], write, uses_model=True)


@step(version=1, uses_model=True)
def counter_examples(here: Step, bundle: Bundle, references: Step, count: int) -> Facts:
    """Counter-arguments to reference arguments, taking the topics in turn."""
    arguer = Arguer(bundle)
    known = {code_key(code) for code in arguer.codes}
    by_topic = defaultdict(list)
    for row in tables.read_rows(references):
        other = [Code(row["topic"], OPPOSITE[row["stance"]], aspect) for aspect in row["aspects"]]
        if known.intersection(map(code_key, other)):
            by_topic[row["topic"]].append(row)
    turns = [rows[n] for n in range(count) for _, rows in sorted(by_topic.items()) if n < len(rows)]
    examples = []
    for row in turns[:count]:
        try:
            answers = arguer.counter(row["text"], row["topic"], row["stance"])
        except UserError:  # the aspects that it came with need not be in its text
            continue
        replies = [[str(answer.code), text] for answer in answers for text in answer.arguments]
        examples.append({"text": row["text"], "replies": replies})
    return {"examples": examples}


@step(version=1)
def score_text(
    here: Step, outputs: Outputs, grouped: Step, references: Step, wordnet: Sequence[InputFile]
) -> Facts:
    """Aspect presence, and METEOR and ROUGE-L beside those of retrieval."""
    thesaurus = read_synonyms(wordnet)

    def synonyms(word: str) -> Collection[str]:
        return thesaurus.get(word) or thesaurus.get(_lemma(word), ())

    rows = {suffix: list(tables.read_rows(table)) for suffix, table in outputs.items()}
    held_out = (r | {"aspect": a} for r in tables.read_rows(references) for a in r["aspects"])
    expected, asked = _by_code(held_out), {code_key(code_of(row)) for row in rows[""]}
    compared = sorted(asked & expected.keys())
    metrics: dict[str, float] = {
        "codes_evaluated": len(asked),
        "codes_with_references": len(compared),
    }
    for suffix, own in rows.items():
        metrics[f"aspect_presence{suffix}"] = fmean(has_aspect(r["text"], r["aspect"]) for r in own)
        if thesaurus:
            hits = (has_aspect(row["text"], row["aspect"], synonyms) for row in own)
            metrics[f"aspect_presence_with_synonyms{suffix}"] = fmean(hits)
    scorers: dict[str, Callable[..., float]] = {
        "meteor": partial(meteor, stem=stem, synonyms=synonyms),
        "rouge_l": rouge_l,
    }
    systems: dict[str, Iterable[Row]] = {**rows, "_retrieval": tables.read_rows(grouped)}
    for suffix, written in systems.items() if compared else ():
        texts = _by_code(written, only=asked)
        for name, score in scorers.items():
            metrics[f"{name}{suffix}"] = fmean(
                fmean(max(score(text, other) for other in expected[code]) for text in texts[code])
                for code in compared
            )
    return {"metrics": metrics}


@step(version=1, uses_model=True)
def judge_stances(here: Step, outputs: Outputs, judge: StanceModels) -> Facts:
    labeller = StanceLabeller(judge)
    metrics = {}
    for suffix, table in outputs.items():
        rows = list(tables.read_rows(table))
        odds = labeller.pro_odds(*topics_and_texts(rows))
        metrics[f"stance_accuracy{suffix}"] = fmean(
            bool(row["text"]) and (pro > 0) == (row["stance"] == PRO)
            for row, pro in zip(rows, odds.tolist(), strict=True)
        )
    return {"metrics": metrics}


@step(version=1, uses_model=True)
def nearest_training(here: Step, outputs: Outputs, grouped: Step, embedder: Model) -> Facts:
    """For each argument, the training sentence with the nearest embedding."""
    embed = Predictor(Embed(embedder), "auto")
    written = {s: [r["text"] for r in tables.read_rows(t) if r["text"]] for s, t in outputs.items()}
    texts = sorted({text for own in written.values() for text in own})
    if not texts:
        return {"metrics": {}, "nearest": {}}
    vectors = embed.matrix(texts)
    nearest = dict.fromkeys(texts, (-2.0, ""))
    for chunk in tables.batched((row["text"] for row in tables.read_rows(grouped, ["text"])), 8192):
        distinct = list(dict.fromkeys(chunk))
        for text, cosines in zip(texts, vectors @ embed.matrix(distinct).T, strict=True):
            nearest[text] = max(nearest[text], (float(cosines.max()), distinct[np.argmax(cosines)]))
    trained = TrainingText.of(row["text"] for row in tables.read_rows(grouped, ["text"]))
    measures: dict[str, Callable[[str], float]] = {
        "nearest_cosine": lambda text: nearest[text][0],
        "nearest_edit_distance": lambda text: Levenshtein.distance(text, nearest[text][1]),
        "nearest_overlap": lambda text: longest_run_share(words(text), words(nearest[text][1])),
        "copied": trained.holds,
    }
    metrics = {
        name + suffix: fmean(map(measure, own))
        for suffix, own in written.items()
        for name, measure in measures.items()
        if own
    }
    return {"metrics": metrics, "nearest": {text: nearest[text] for text in written[""]}}


@step(version=2, uses_model=True)
def rate_quality(
    here: Step, outputs: Outputs, references: Step, model: Model, theses: dict[str, str]
) -> Facts:
    predict = Predictor(Classify(model), "auto")
    metrics = {}
    for suffix, table in (outputs | {"_references": references}).items():
        rows = [with_claim(row, theses) for row in tables.read_rows(table) if row["text"]]
        if rows:
            metrics[f"quality{suffix}"] = fmean(float(out[0].clip(0, 1)) for out in predict(rows))
    return {"metrics": metrics}


def has_aspect(text: str, aspect: str, synonyms: Synonyms = lambda _: ()) -> bool:
    """Whether the aspect's words occur in a row, by stem or lemma and with stop words ignored."""
    found = _forms(text)
    for phrase in (aspect, *synonyms(aspect)):
        wanted = _forms(phrase)
        for start in range(len(found) - len(wanted) + 1 if wanted else 0):
            if all(a & b for a, b in zip(wanted, found[start:], strict=False)):
                return True
    return False


def _lemma(word: str) -> str:
    return simplemma.lemmatize(word, lang="en").lower()


def _forms(text: str) -> list[set[str]]:
    return [{stem(word), stem(_lemma(word))} for word in words(text) if word not in stop_words()]


def _argue(arguer: Arguer, codes: list[Code]) -> Iterator[Row]:
    for answer in arguer.argue(codes):
        for text in answer.arguments or [""]:
            yield vars(answer.code) | {"text": text}


def _by_code(rows: Iterable[Row], only: Collection[Code] = ()) -> dict[Code, list[list[str]]]:
    texts: dict[Code, list[list[str]]] = defaultdict(list)
    for row in rows:
        code = code_key(code_of(row))
        if (not only or code in only) and len(texts[code]) < PER_CODE:
            texts[code].append(words(row["text"]))
    return texts
