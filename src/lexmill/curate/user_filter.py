"""A user's own Python function as a filter."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pyarrow as pa

from lexmill.runtime import reading
from lexmill.runtime.errors import UserError
from lexmill.runtime.tables import Row

Function = Callable[[Row], Any]


@dataclass(frozen=True)
class UserFilter:
    """The source travels to the workers, and a change to it is a change of settings."""

    name: str
    source: str
    function: Function | None = field(default=None, metadata={"placement": True})

    @classmethod
    def from_file(cls, spec: str) -> "UserFilter":
        """From `FILE.py:FUNCTION`."""
        path, _, name = spec.rpartition(":")
        if not path or not name.isidentifier():
            raise UserError(f"filter={spec} must have the form FILE.py:FUNCTION.")
        with reading.open_text(reading.one_file(path)) as stream:
            found = cls(name, reading.read_whole(stream, path))
        _load(found.source, name)
        return found

    @classmethod
    def from_function(cls, function: Function) -> "UserFilter":
        from ray import cloudpickle

        # The pickle covers what a closure holds; the source, a function pickled by its name.
        try:
            source = inspect.getsource(function)
        except (OSError, TypeError):
            source = ""
        name = getattr(function, "__name__", "filter")
        return cls(name, source + cloudpickle.dumps(function).hex(), function)

    def judge(self, rows: pa.Table) -> list[str | None]:
        """A true result keeps the row. A false one drops it, and so does a text, as the reason."""
        function, reasons = self.function or _load(self.source, self.name), list[str | None]()
        for row in rows.to_pylist():
            try:
                verdict = function(row)
            except Exception as error:
                raise UserError(
                    f"The filter {self.name} failed on {row['id']}: {error!r}"
                ) from None
            if verdict is None:
                raise UserError(f"The filter {self.name} returned None. Return True to keep a row.")
            if isinstance(verdict, str) and verdict:
                reasons.append(f"{self.name}: {verdict[:80]}")
            else:
                reasons.append(None if verdict else self.name)
        return reasons


@cache
def _load(source: str, name: str) -> Function:
    namespace: dict[str, Any] = {"__name__": "user_filter"}
    try:
        exec(source, namespace)
    except Exception as error:
        raise UserError(f"The file of the filter {name} does not run: {error!r}") from None
    if not callable(function := namespace.get(name)):
        raise UserError(f"The filter's file has no function {name}.")
    return function  # type: ignore[no-any-return]
