"""Each task's usual scores, from labelled rows and the model's results for them."""

import itertools
import math
from collections.abc import Callable, Iterator
from statistics import fmean

import numpy as np
import sacrebleu

from lexmill.formats.columns import Kind
from lexmill.inference.predictor import Predictor
from lexmill.metrics.labels import correlations, errors, f1_by_label
from lexmill.metrics.spans import Counts, answer_scores, counts_by, tagged_spans
from lexmill.runtime import tables
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.embed import Embed

SAMPLES = 12
RANKED_AT_ONCE = 1024

Pairs = list[tuple[Row, Row]]
"""Labelled rows and their results. A row that the model could not take counts as a miss."""


@step(version=1)
def score_results(here: Step, kind: Kind, rows: Step, results: Step) -> Facts:
    pairs = list(zip(tables.read_rows(rows), tables.read_rows(results), strict=True))
    shown = tables.spread(pairs, SAMPLES)
    samples = [[_asked(row), _answer(kind, row), _answer(kind, result)] for row, result in shown]
    facts = _SCORERS[kind](pairs)
    facts["metrics"] = {name: v for name, v in facts["metrics"].items() if math.isfinite(v)}
    if refused := sum(bool(result["problem"]) for _, result in pairs):
        facts["metrics"]["rows_refused"] = refused
    return facts | {"samples": samples}


@step(version=1, uses_model=True)
def score_vectors(here: Step, task: Embed, rows: Step) -> Facts:
    """The cosines' correlation with the labels; without those, how a text ranks its own pair."""
    embed, cosines, labels, ranks = Predictor(task), [], [], []
    for chunk in tables.batched(tables.read_rows(rows), RANKED_AT_ONCE):
        pairs = {pair: n for n, pair in enumerate(dict.fromkeys(row["pair"] for row in chunk))}
        table = embed.matrix([row["text"] for row in chunk]) @ embed.matrix(list(pairs)).T
        for row, own in zip(chunk, table, strict=True):
            cosines.append(cosine := float(own[pairs[row["pair"]]]))
            ranks.append(int((own >= cosine - 1e-6).sum()))  # a tie is no win
            labels += [float(row["label"])] if row["label"] else []
    ranking = {"recall_at_1": fmean(r == 1 for r in ranks), "mrr": fmean(1 / r for r in ranks)}
    return {"metrics": correlations(labels, cosines) if labels else ranking}


def _classes(pairs: Pairs) -> Facts:
    gold, found = ([row["label"] for row in side] for side in zip(*pairs, strict=True))
    by_label = f1_by_label(gold, found, sorted({*gold, *filter(None, found)}))
    accuracy = fmean(a == b for a, b in zip(gold, found, strict=True))
    return {"metrics": {"accuracy": accuracy, "macro_f1": fmean(by_label.values())}, "f1": by_label}


def _numbers(pairs: Pairs) -> Facts:
    taken = [
        (float(row["label"]), result["label"]) for row, result in pairs if not result["problem"]
    ]
    gold, found = np.array(taken).reshape(-1, 2).T
    error = {"rmse": errors(list(gold), list(found))["rmse"]} if taken else {}
    return {"metrics": correlations(list(gold), list(found)) | error}


def _tags(pairs: Pairs) -> Facts:
    bare = any("O" in row["tags"] for row, _ in pairs)

    def spans(side: int) -> Iterator[tuple[int, int, int, str]]:
        return (
            (n, *span)
            for n, pair in enumerate(pairs)
            for span in tagged_spans(pair[side]["tags"] or [], bare=bare)
        )

    gold, found = set(spans(0)), set(spans(1))
    words = (itertools.zip_longest(row["tags"], result["tags"] or []) for row, result in pairs)
    metrics = {"accuracy": fmean(a == b for own in words for a, b in own)}
    if not gold:  # such as parts of speech
        return {"metrics": metrics}
    by_label = {name: own.f1 for name, own in counts_by(lambda s: s[-1], gold, found).items()}
    return {"metrics": {"span_f1": Counts.of(gold, found).f1, **metrics}, "f1": by_label}


def _answers(pairs: Pairs) -> Facts:
    scores = (answer_scores(result["answer"] or "", row["answers"]) for row, result in pairs)
    exact, f1 = zip(*scores, strict=True)
    return {"metrics": {"exact_match": fmean(exact), "f1": fmean(f1)}}


def _texts(pairs: Pairs) -> Facts:
    gold = [row["label"] for row, _ in pairs]
    found = [result["output"] or "" for _, result in pairs]
    exact = fmean(a.split() == b.split() for a, b in zip(gold, found, strict=True))
    chrf = sacrebleu.corpus_chrf(found, [gold])
    bleu = sacrebleu.corpus_bleu(found, [gold], force=True)
    return {"metrics": {"chrf": chrf.score, "bleu": bleu.score, "exact_match": exact}}


_SCORERS: dict[Kind, Callable[[Pairs], Facts]] = {
    "classify": _classes,
    "regress": _numbers,
    "tag": _tags,
    "qa": _answers,
    "seq2seq": _texts,
}


def _asked(row: Row) -> str:
    return " | ".join(text[:300] for text in (row["text"], row["pair"]) if text)


def _answer(kind: Kind, row: Row) -> str:
    """Of a labelled row or of a result."""
    if kind == "tag":
        tagged = zip(row["words"] or [], row["tags"] or [], strict=True)
        return " ".join(f"{word}/{tag}" for word, tag in tagged if tag != "O")[:300]
    values = (row.get(key) for key in ("problem", "answer", "output", "label"))
    value = next((v for v in values if v is not None), " | ".join(row.get("answers") or []))
    return f"{value:.4g}" if isinstance(value, float) else str(value)[:300]
