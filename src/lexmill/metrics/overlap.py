"""How much a text has in common with a reference. Both come as lists of words."""

import difflib
import itertools
from collections.abc import Callable, Collection, Sequence

from rapidfuzz.distance import LCSseq

Words = Sequence[str]


def rouge_l(candidate: Words, reference: Words) -> float:
    """The F1 of the longest common subsequence (Lin 2004)."""
    return 2 * LCSseq.similarity(candidate, reference) / max(len(candidate) + len(reference), 1)


def meteor(
    candidate: Words,
    reference: Words,
    stem: Callable[[str], str],
    synonyms: Callable[[str], Collection[str]] = lambda _: (),
) -> float:
    """METEOR (Lavie and Agarwal 2007) with NLTK's alignment and weights: 0.9, 3 and 0.5."""
    stages: list[Callable[[str, str], bool]] = [
        str.__eq__,
        lambda ours, theirs: stem(ours) == stem(theirs),
        lambda ours, theirs: theirs in synonyms(ours),
    ]
    links: dict[int, int] = {}
    free = list(reversed(range(len(reference))))
    for same, ours in itertools.product(stages, reversed(range(len(candidate)))):
        if ours not in links:
            theirs = next((j for j in free if same(candidate[ours], reference[j])), None)
            if theirs is not None:
                links[ours] = theirs
                free.remove(theirs)
    if not links:
        return 0.0
    chunks = sum(links.get(ours - 1, -2) != theirs - 1 for ours, theirs in links.items())
    harmonic_mean = len(links) / (0.9 * len(reference) + 0.1 * len(candidate))
    return harmonic_mean * (1 - 0.5 * (chunks / len(links)) ** 3)


def longest_run_share(candidate: Words, reference: Words) -> float:
    """The longest run of words in both, as a share of the candidate."""
    matcher = difflib.SequenceMatcher(None, candidate, reference, autojunk=False)
    return matcher.find_longest_match().size / max(len(candidate), 1)
