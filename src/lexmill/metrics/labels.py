"""Scores of predicted labels."""

from collections import Counter
from collections.abc import Hashable, Sequence
from statistics import fmean


def f1_by_label[L: Hashable](
    gold: Sequence[L], predicted: Sequence[L], labels: Sequence[L]
) -> dict[L, float]:
    hits = Counter(g for g, p in zip(gold, predicted, strict=True) if g == p)
    mentions = Counter(gold) + Counter(predicted)
    return {label: 2 * hits[label] / max(mentions[label], 1) for label in labels}


def macro_f1[L: Hashable](gold: Sequence[L], predicted: Sequence[L], labels: Sequence[L]) -> float:
    return sum(f1_by_label(gold, predicted, labels).values()) / len(labels)


def errors(gold: Sequence[float], predicted: Sequence[float]) -> dict[str, float]:
    gaps = [abs(a - b) for a, b in zip(gold, predicted, strict=True)]
    return {"mae": fmean(gaps), "rmse": fmean(gap**2 for gap in gaps) ** 0.5}


def correlations(gold: Sequence[float], predicted: Sequence[float]) -> dict[str, float]:
    """Pearson's and Spearman's; neither if a side is constant."""
    import scipy.stats  # takes most of a second, so only when needed

    if min(len(set(gold)), len(set(predicted))) < 2:
        return {}
    both = {"pearson": scipy.stats.pearsonr, "spearman": scipy.stats.spearmanr}
    return {name: float(measure(gold, predicted).statistic) for name, measure in both.items()}
