"""Search spaces, as users type them: `LOW..HIGH`, `LOW..HIGH:log` or `A,B,C`."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from lexmill.runtime import settings
from lexmill.runtime.errors import UserError

Axis = CategoricalDistribution | FloatDistribution | IntDistribution
Space = dict[str, Axis]
Point = dict[str, Any]
"""A value for each key of a space."""

_NUMBER = r"([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?)"
_RANGE = re.compile(rf"{_NUMBER}\s*\.\.(?!\.)\s*{_NUMBER}(?:[:\s]+(log))?", re.IGNORECASE)
_SHAPES = "Write LOW..HIGH, LOW..HIGH:log or A,B,C."


def parse_space(chosen: Any, typed: Mapping[str, Any]) -> Space:
    """A range holds whole numbers if its setting does."""
    axes = {key: _axis(chosen, key, own) for key, own in typed.items()}
    spelt = {settings.find(chosen, key)[0]: axis for key, axis in axes.items()}
    return dict(sorted(spelt.items()))


def size(space: Space) -> float:
    """The number of points, which a range of real numbers makes infinite."""
    is_finite = not any(isinstance(axis, FloatDistribution) for axis in space.values())
    return math.prod(len(_values(axis)) for axis in space.values()) if is_finite else math.inf


def grid(space: Space) -> Iterator[Point]:
    """Of a finite space."""
    for values in itertools.product(*map(_values, space.values())):
        yield dict(zip(space, values, strict=True))


def own_point(space: Space, chosen: Any) -> Point | None:
    """The settings as they are, if the space holds them."""
    point = {key: _plain(settings.find(chosen, key)[1]) for key in space}
    return point if all(_holds(axis, point[key]) for key, axis in space.items()) else None


def ends(axis: Axis) -> Sequence[Any]:
    """Each choice, or a range's bounds."""
    return axis.choices if isinstance(axis, CategoricalDistribution) else (axis.low, axis.high)


def as_typed(axis: Axis) -> str:
    if isinstance(axis, CategoricalDistribution):
        return ",".join(map(shown, axis.choices))
    return f"{axis.low:g}..{axis.high:g}{':log' * axis.log}"


def shown(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _axis(chosen: Any, key: str, typed: Any) -> Axis:
    def converted(value: Any) -> Any:
        if isinstance(value, str) and re.fullmatch(r"\.\d+", value):
            value = f"0{value}"
        return _plain(settings.find(settings.override(chosen, {key: value}), key)[1])

    try:
        if isinstance(typed, str) and (match := _RANGE.fullmatch(typed.strip())):
            return _range(converted(match[1]), converted(match[2]), is_log=bool(match[3]))
        listed = typed if isinstance(typed, list | tuple) else str(typed).strip(" []").split(",")
        words = (own.strip() if isinstance(own, str) else own for own in listed)
        return _choices([converted(word) for word in words if word != ""])
    except UserError as error:
        raise UserError(f"space.{key}={typed}: {error} {_SHAPES}") from None


def _range(low: Any, high: Any, *, is_log: bool) -> Axis:
    if not isinstance(low, int | float) or isinstance(low, bool):
        raise UserError("A range is for a number.")
    if low >= high:
        raise UserError("The first bound must be the lower.")
    if is_log and low <= 0:
        raise UserError("A range on the log scale must start above 0.")
    kind = IntDistribution if isinstance(low, int) else FloatDistribution
    return kind(low, high, log=is_log)  # type: ignore[arg-type]


def _choices(values: list[Any]) -> Axis:
    if len(values) < 2:
        raise UserError("That leaves no choice. For one value, drop `space.`.")
    if len(set(values)) < len(values):
        raise UserError("A value comes twice. A number can have no comma in it.")
    if any(isinstance(own, str) and settings.has_credentials(own) for own in values):
        raise UserError("The space is stored, so its URLs can have no password or query.")
    return CategoricalDistribution(values)


def _plain(value: Any) -> Any:
    return ",".join(value) if isinstance(value, tuple) else value


def _values(axis: Axis) -> Sequence[Any]:
    if isinstance(axis, CategoricalDistribution):
        return axis.choices
    return range(int(axis.low), int(axis.high) + 1)


def _holds(axis: Axis, value: Any) -> bool:
    if isinstance(axis, FloatDistribution):
        return value is not None and axis.low <= value <= axis.high
    return value in _values(axis)
