"""Steps: cached pieces of work, each in a folder named by a hash of all that shapes its result.

A step is finished when its manifest exists. The manifest is written last, so running the same
plan again skips what is finished and lets the rest resume.
"""

import dataclasses
import hashlib
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar

from lexmill.runtime import storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import announced_if_slow, log

FORMAT = 1
MANIFEST = "_manifest.json"

Facts = dict[str, Any]
"""What a step has to say of its result. It goes into the manifest."""

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Facts])


def step(*, version: int) -> Callable[[F], F]:
    """Marks a step's function. Raise `version` when a change to the code changes the result."""

    def mark(function: F) -> F:
        function.__dict__["version"] = version
        return function

    return mark


def read_versioned(uri: str) -> Facts:
    """Reads a JSON file of ours, unless a later Lexmill wrote it."""
    content: Facts = storage.read_json(uri)
    if content["format"] > FORMAT:
        raise UserError(
            f"{storage.redact(uri)} has format {content['format']}, and this Lexmill reads up to "
            f"{FORMAT}. Upgrade Lexmill."
        )
    return content


def write_versioned(uri: str, content: Facts) -> None:
    storage.write_json(uri, {"format": FORMAT, **content})


@dataclass(frozen=True)
class Step:
    """Where a step's result lies, or will."""

    name: str
    digest: str
    folder: str

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def siblings(self) -> list[str]:
        """The folders of this step in the run's other attempts, with other inputs or settings."""
        parent, _, own = self.folder.rpartition("/")
        names = (name for name in storage.names_in(parent) if name != own)
        return [f"{parent}/{name}" for name in names if name.rpartition("-")[0] == self.name]

    def is_done(self) -> bool:
        return storage.exists(self.path(MANIFEST))

    def facts(self) -> Facts:
        return read_versioned(self.path(MANIFEST))


class Plan:
    """The steps of a run, in the order in which they run."""

    def __init__(self, out: str) -> None:
        self.out = storage.absolute(out)
        self._work: dict[Step, tuple[Callable[[], Facts], Facts]] = {}
        self._later: list[Callable[[], object]] = []

    def __iter__(self) -> Iterator[Step]:
        return iter(self._work)

    def add(
        self,
        name: str,
        function: Callable[Concatenate[Step, P], Facts],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Step:
        """Plans `function(step, *args, **kwargs)`. Pass it only what its result depends on."""
        inputs: list[Step | str] = []
        identity = {
            "function": function.__name__,
            "version": function.__dict__["version"],
            "arguments": _describe([args, kwargs], inputs),
        }
        for uri in (uri for uri in inputs if isinstance(uri, str)):
            if storage.lies_in(uri, self.out) and not uri.startswith(f"{self.out}/steps/"):
                raise UserError(
                    f"The input {storage.redact(uri)} lies in --out, where this run would replace "
                    "it. Name a new folder for --out."
                )
        digest = fingerprint(identity)
        earlier = {f"{old.name}-{old.digest}" for old in inputs if isinstance(old, Step)}
        new = Step(name, digest, f"{self.out}/steps/{name}-{digest}")
        lineage = {"inputs": sorted(earlier), **identity}
        self._work[new] = (lambda: function(new, *args, **kwargs), lineage)
        return new

    def put_first(self, planned: Step) -> None:
        """For a check, so that a mistake wastes no work. The step may need no other."""
        self._work = {planned: self._work[planned], **self._work}

    def then(self, add_steps: Callable[[], object]) -> None:
        """Defers steps whose settings follow from the facts of those planned so far."""
        self._later.append(add_steps)

    def run(self) -> None:
        done: set[Step] = set()
        while (planned := next((s for s in self._work if s not in done), None)) or self._later:
            if planned is None:
                self._later.pop(0)()
            else:
                done.add(planned)
                total = f"{len(self._work)}{'+' * bool(self._later)}"
                self._run(planned, f"[{len(done)}/{total}] {planned.name}")

    def _run(self, planned: Step, label: str) -> None:
        if planned.is_done():
            log.info("%s: cached%s", label, _summary(planned.facts()))
            return
        work, lineage = self._work[planned]
        started = time.perf_counter()
        with announced_if_slow(f"{label} ..."):
            facts = work()
        seconds = round(time.perf_counter() - started, 2)
        storage.remove_drafts(planned.folder)
        write_versioned(planned.path(MANIFEST), {**facts, "seconds": seconds, "step": lineage})
        log.info("%s: done in %.1f s%s", label, seconds, _summary(facts))


def fingerprint(*values: Any) -> str:
    """A hash of settings, files and steps."""
    plain = _describe(values[0] if len(values) == 1 else values, [])
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


def _summary(facts: Facts) -> str:
    if "rows_read" not in facts:
        return ""
    return f", kept {facts['rows_kept']:,} of {facts['rows_read']:,} rows"


def _is_hashed(field: "dataclasses.Field[Any]", value: Any) -> bool:
    unhashed = field.metadata.get("unhashed", dataclasses.MISSING)
    return not field.metadata.get("placement") and value != unhashed


def _describe(value: Any, inputs: list[Step | str]) -> Any:
    """`value` as plain data, without its placement fields. Collects its steps and inputs."""
    if isinstance(value, Step):
        inputs.append(value)
        return value.digest
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        inputs += [getattr(value, f.name) for f in fields if f.metadata.get("input")]
        names = [f.name for f in fields if _is_hashed(f, getattr(value, f.name))]
        return {type(value).__name__: {n: _describe(getattr(value, n), inputs) for n in names}}
    if isinstance(value, dict):
        return {key: _describe(item, inputs) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_describe(item, inputs) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"A step cannot take a {type(value).__name__}: it has no stable hash.")
