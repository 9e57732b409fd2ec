"""Language identification, among the 60 languages of ELD."""

from functools import cache, lru_cache
from typing import Any

import eldc

from lexmill.runtime.errors import UserError

UNKNOWN = "und"
_WINDOWS, _WINDOW_CHARS = 5, 190
_SHORT_CHARS = 80


@cache
def _detector() -> Any:
    eldc.init()
    return eldc.detect_details


@lru_cache(maxsize=256)
def two_letter_code(name: str) -> str:
    """`en` for `EN-us` or `eng`. A code that ELD does not know stays as it is."""
    code = name.lower().replace("_", "-").partition("-")[0]
    longer = dict(zip(eldc.LANGUAGES_ISO2T, eldc.LANGUAGES, strict=True))
    return str((longer | {"cmn": "zh", "nb": "no", "nob": "no"}).get(code, code))


def require_known(codes: tuple[str, ...]) -> None:
    for code in sorted(set(codes) - {*eldc.LANGUAGES, UNKNOWN}):
        raise UserError(
            f"languages={code} cannot be detected. Add detect_language=no if all the input is in "
            f"it, or choose from: {', '.join(eldc.LANGUAGES)}, {UNKNOWN}."
        )


def detect(text: str) -> str:
    """The text's language, or `und` if it is in none that is known."""
    result = _detector()(_spread(text))
    # A few words seldom give a reliable result, but the best guess is mostly right.
    return str(result.language) if result.reliable or len(text) < _SHORT_CHARS else UNKNOWN


def is_other_than(text: str, language: str) -> bool:
    """Whether the text is surely in another language. Short sentences fit several."""
    result = _detector()(_spread(text))
    return bool(result.reliable) and language not in result.scores


def _spread(text: str) -> str:
    """ELD reads 1,000 bytes, and a page's first ones are often its menu."""
    if len(text) > _WINDOWS * _WINDOW_CHARS:
        size = _WINDOW_CHARS if text.isascii() else _WINDOW_CHARS * 2 // 3
        middles = (len(text) * n // (_WINDOWS * 2) for n in (5, 3, 7, 1, 9))
        text = " ".join(text[middle - size // 2 : middle + size // 2] for middle in middles)
    return text.replace("\0", " ")
