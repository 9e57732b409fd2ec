"""SacreBLEU's scores, and three one-sided tests that a first system is better than a second."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 1000
_TOKENISERS = {"zh": "zh", "ja": "char", "ko": "char", "th": "char"}


def translation_scores(
    found: Sequence[str], gold: Sequence[str], language: str = "", *, lower: bool = False
) -> tuple[dict[str, float], list[list[int]]]:
    """The scores; and for each sentence both lengths, its right n-grams and all its n-grams."""
    import sacrebleu

    tokeniser = _TOKENISERS.get(language[:2].lower(), "13a")
    bleu = sacrebleu.BLEU(lower, force=True, tokenize=tokeniser, effective_order=True)
    each = [bleu.sentence_score(own, [wanted]) for own, wanted in zip(found, gold, strict=True)]
    counts = [[own.sys_len, own.ref_len, *own.counts, *own.totals] for own in each]
    sums = np.sum(counts, 0)
    chrf = sacrebleu.CHRF(beta=1, lowercase=lower).corpus_score(found, [gold])
    scores = {"bleu": _bleu(sums), "chrf1": chrf.score, "unigrams": 100 * sums[2] / max(sums[6], 1)}
    return {name: float(value) for name, value in scores.items()}, counts


def bootstrap_p(first: ArrayLike, second: ArrayLike) -> float:
    """The share of resampled sets on which the first's BLEU is not higher (Koehn 2004)."""
    both, random = np.stack([first, second], 1), np.random.default_rng(0)
    sums = (both[random.integers(len(both), size=len(both))].sum(0) for _ in range(RESAMPLES))
    return sum(_bleu(ours) <= _bleu(theirs) for ours, theirs in sums) / RESAMPLES


def sign_p(first: ArrayLike, second: ArrayLike) -> float:
    """A sentence wins if it would raise the second's BLEU (Collins et al. 2005)."""
    import scipy.stats

    total = np.asarray(second).sum(0)
    gains = np.array([_bleu(total + own) for own in np.subtract(first, second)]) - _bleu(total)
    count = int((gains != 0).sum())
    return float(scipy.stats.binom.sf((gains > 0).sum() - 1, count, 0.5))


def wilcoxon_p(first: ArrayLike, second: ArrayLike) -> float:
    """Of the signed ranks of the sentences' BLEU, over as many orders as each has."""
    import scipy.stats

    ours, theirs = ([_bleu(own, True) for own in np.asarray(side)] for side in (first, second))
    if ours == theirs:
        return 1.0
    return float(scipy.stats.wilcoxon(ours, theirs, alternative="greater").pvalue)


def _bleu(counts: Any, is_sentence: bool = False) -> float:
    import sacrebleu

    found, wanted, *grams = counts.tolist()
    score = sacrebleu.BLEU.compute_bleu(
        grams[:4], grams[4:], found, wanted, "exp", None, is_sentence
    )
    return float(score.score)
