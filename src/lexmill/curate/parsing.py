"""spaCy's trained pipelines, which pip does not bring."""

import importlib.util
import os
from functools import lru_cache
from typing import Any

from lexmill.runtime.errors import UserError

ENGLISH = "en_core_web_sm"


def is_installed(name: str) -> bool:
    return os.path.isdir(name) or (name.isidentifier() and bool(importlib.util.find_spec(name)))


def require_pipeline(name: str, otherwise: str) -> None:
    if not is_installed(name):
        raise UserError(
            f"spaCy has no pipeline {name!r}. Run `python -m spacy download {name}`, or "
            f"{otherwise}."
        )


@lru_cache(maxsize=2)
def pipeline(name: str, *unused: str) -> Any:
    import spacy

    return spacy.load(name, exclude=unused)
