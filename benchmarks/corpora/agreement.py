"""How far two digests agree, in words for the table. `records` is the number of input records."""

import re
from collections import Counter, defaultdict
from statistics import fmean

BANDS = 14


def _same_decisions(ours, peer, records):
    differing = (ours - peer).total() + (peer - ours).total()
    return (
        f"{1 - differing / records:.2%} same decisions; "
        f"kept {ours.total():,}, peer {peer.total():,}, both {(ours & peer).total():,}"
    )


def decisions(ours, peer, records):
    """The share of records that both keep or both drop."""
    return _same_decisions(Counter(ours.counts), Counter(peer.counts), records)


def _shingles(text):
    words = re.findall(r"\w+", text)
    starts = range(max(1, len(words) - 3))
    return Counter(tuple(words[start : start + 4]) for start in starts)


def _f1(ours, peer):
    return 2 * (ours & peer).total() / (ours.total() + peer.total())


def texts(ours, peer, records):
    """The decisions, and the mean F1 of runs of four words over the probes that both keep."""
    shared = ours.values.keys() & peer.values.keys()
    scores = [_f1(_shingles(ours.values[key]), _shingles(peer.values[key])) for key in shared]
    return f"{decisions(ours, peer, records)}; text F1 {fmean(scores or [0]):.3f}"


def _families(digest):
    return Counter(key.partition("-")[0] for key in digest.counts)


def clusters(ours, peer, records):
    """The decisions, where any member of a planted family may be the one that survives."""
    return _same_decisions(_families(ours), _families(peer), records)


def _candidates(signatures):
    buckets = defaultdict(list)
    for key, signature in signatures.items():
        width = len(signature) // BANDS
        for band in range(BANDS):
            buckets[band, *signature[band * width : (band + 1) * width]].append(key)
    return {key for bucket in buckets.values() if len(bucket) > 1 for key in bucket}


def signatures(ours, peer, records):
    """Hash functions differ, so this compares which documents share a band with another."""
    found, wanted = _candidates(ours.values), _candidates(peer.values)
    rows = [sum(digest.counts.values()) for digest in (ours, peer)]
    return (
        f"{1 - len(found ^ wanted) / len(peer.values):.2%} same near-duplicate flags; "
        f"signed {rows[0]:,}, peer {rows[1]:,}"
    )
