"""Links between the words of a pair: from files, from an aligner, and their error rate."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import scipy.special

from lexmill.formats import records
from lexmill.formats.archives import each_member
from lexmill.runtime import tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.reading import InputFile
from lexmill.runtime.steps import Facts, Step, step
from lexmill.runtime.tables import Row
from lexmill.tasks.base import Array

Links = list[tuple[int, int]]
Pair = tuple[Sequence[str], Sequence[str]]

_WORDS, _LINKS = pa.list_(pa.string()), pa.list_(pa.list_(pa.int32()))
SCHEMA = pa.schema({"source": _WORDS, "target": _WORDS, "sure": _LINKS, "possible": _LINKS})
ROUNDS, TENSION, UNLINKED, PRIOR = 5, 4.0, 0.08, 0.01
AGREEMENT = 0.1


@step(version=1)
def read_aligned(here: Step, texts: Sequence[InputFile], links: Sequence[InputFile]) -> Facts:
    """`i-j` is sure and `ipj` possible. They count from 1, unless one of them is 0."""
    if len(texts) != len(links):
        raise UserError("data.aligned and data.links need as many files, in the same order.")
    return tables.write_table(here, SCHEMA, itertools.chain(*map(_aligned, texts, links)))


def align(pairs: Sequence[Pair]) -> list[Links]:
    """Where both directions of fast_align's model (Dyer et al. 2013) agree."""
    sides = [_numbered([pair[side] for pair in pairs]) for side in (0, 1)]
    ahead, back = _posteriors(*sides), _posteriors(*sides[::-1])
    both = (there.T * again for there, again in zip(ahead, back, strict=True))
    return [[(i, j) for i, j in np.argwhere(own > AGREEMENT).tolist()] for own in both]


def diagonal(pair: Pair) -> Links:
    return [(i, int((i + 0.5) * len(pair[1]) / len(pair[0]))) for i in range(len(pair[0]))]


def link_scores(found: Iterable[Links], rows: Iterable[Row]) -> dict[str, float]:
    counts = np.zeros(4)
    for links, row in zip(found, rows, strict=True):
        own, sure, possible = ({*map(tuple, one)} for one in (links, row["sure"], row["possible"]))
        counts += len(own & sure), len(own & (sure | possible)), len(own), len(sure)
    of_sure, of_possible, said, wanted = counts.tolist()
    return {
        "aer": 1 - (of_sure + of_possible) / max(said + wanted, 1),
        "precision": of_possible / max(said, 1),
        "recall": of_sure / max(wanted, 1),
    }


def _numbered(texts: Sequence[Sequence[str]]) -> list[Array]:
    """0 is the empty word."""
    known: dict[str, int] = {}
    return [
        np.array([known.setdefault(w.lower(), len(known) + 1) for w in own], int) for own in texts
    ]


def _posteriors(sources: Sequence[Array], targets: Sequence[Array]) -> Iterator[Array]:
    """For each pair, of shape (target words, source words): where each target word comes from."""
    keys, priors = [], []
    for source, target in zip(sources, targets, strict=True):
        places = [(np.arange(len(own)) + 0.5) / len(own) for own in (source, target)]
        near = np.exp(-TENSION * np.abs(places[0] - places[1][:, None]))
        near *= (1 - UNLINKED) / near.sum(1, keepdims=True)
        priors.append(np.insert(near, 0, UNLINKED, 1).ravel())
        keys.append(((np.append(0, source) << 32) + target[:, None]).ravel())
    distinct, cells = np.unique(np.concatenate(keys), return_inverse=True)
    sizes = np.repeat([len(own) + 1 for own in sources], [*map(len, targets)])
    prior, given, chances = np.concatenate(priors), distinct >> 32, np.ones(len(distinct))
    for _ in range(ROUNDS + 1):
        shares = prior * chances[cells]
        shares /= np.add.reduceat(shares, sizes.cumsum() - sizes).repeat(sizes)
        counts = np.bincount(cells, shares) + PRIOR  # variational Bayes, against rare words' pull
        chances = np.exp(
            scipy.special.psi(counts) - scipy.special.psi(np.bincount(given, counts)[given])
        )
    parts = np.split(shares, np.cumsum([*map(len, keys)])[:-1])
    return (own.reshape(len(target), -1)[:, 1:] for own, target in zip(parts, targets, strict=True))


def _aligned(texts: InputFile, links: InputFile) -> Iterator[Row]:
    lines = dict(each_member(records.filled_lines, [texts]))
    linked = dict(each_member(records.numbered_lines, [links]))  # a pair may have no links
    first = 0 if any(re.search(r"(?<!\d)0(?!\d)", own) for own in linked.values()) else 1
    if not lines or any(own.strip() and number not in lines for number, own in linked.items()):
        raise UserError(f"{links} has links on lines where {texts} has no pair.")
    if len(linked) < max(lines):
        raise UserError(f"{links} ends at line {len(linked)}, and {texts} at {max(lines)}.")
    for number, line in lines.items():
        source, _, target = ([w for w in own.split(" ") if w] for own in line.partition("|||"))
        if not (source and target):
            raise UserError(f"{texts}, line {number}: expected `source ||| target`.")
        row: Row = {"source": source, "target": target, "sure": [], "possible": []}
        for link in linked[number].split():
            match = re.fullmatch(r"(\d{1,6})([-p?])(\d{1,6})", link)
            i, j = (int(match[n]) - first for n in (1, 3)) if match else (-1, -1)
            if not (match and i < len(source) and j < len(target)):
                raise UserError(
                    f"{links}, line {number}: {link[:20]!r} links no two words of that pair."
                )
            row["sure" if match[2] == "-" else "possible"].append([i, j])
        yield row
