"""Labels that people have spelt in several ways."""

import re
from collections import Counter

from lexmill.runtime.progress import log


def label_key(label: str) -> str:
    """`Yes` and `yes` are one label, and so are `1` and `1.0`. `a` and `A` are two."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", label.casefold() if len(label) > 1 else label)


def usual_spellings(counts: Counter[str]) -> dict[str, str]:
    """For each label's key, its commonest spelling."""
    usual: dict[str, str] = {}
    for label, _ in counts.most_common():
        if (first := usual.setdefault(label_key(label), label)) != label:
            log.info("  the label %r is taken for %r", label, first)
    return usual
