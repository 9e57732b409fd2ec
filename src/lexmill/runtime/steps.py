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
from functools import partial
from typing import Any, Concatenate

from lexmill.runtime import storage, workers
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import announced_if_slow, log

FORMAT = 1
MANIFEST = "_manifest.json"

Facts = dict[str, Any]
"""What a step has to say of its result. It goes into the manifest."""


def step[F: Callable[..., Facts]](*, version: int, uses_model: bool = False) -> Callable[[F], F]:
    """Marks a step's function. Raise `version` when a change to the code changes the result.

    With `uses_model`, it runs a model in its own process, so on a cluster a worker calls it.
    """

    def mark(function: F) -> F:
        function.__dict__["version"] = version
        if uses_model:
            function.__dict__["uses_model"] = True
        return function

    return mark


def read_versioned(uri: str) -> Facts:
    """Reads a JSON file of ours, unless a later Lexmill wrote it."""
    try:
        content: Facts = storage.read_json(uri)
        require_known(content["format"], uri)
    except (ValueError, KeyError, TypeError):
        raise UserError(
            f"{uri} is damaged, or Lexmill did not write it. Restore it, or remove the folder that "
            "holds it and run its command again."
        ) from None
    return content


def require_known(stored_format: float, place: str) -> None:
    if stored_format > FORMAT:
        raise UserError(
            f"{place} has format {stored_format:g}, and this Lexmill reads up to {FORMAT}. "
            "Upgrade Lexmill."
        )


def write_versioned(uri: str, content: Facts) -> None:
    storage.write_json(uri, {"format": FORMAT, **content})


@dataclass(frozen=True)
class Step:
    """Where a step's result lies, or will."""

    name: str
    digest: str
    folder: str

    @property
    def relative(self) -> str:
        """Its folder, in the run's."""
        return f"steps/{self.name}-{self.digest}"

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


@dataclass(frozen=True)
class Work:
    """The call that makes a step."""

    function: Callable[..., Facts]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: tuple[Step, ...]
    identity: Facts

    def __call__(self, here: Step, **unhashed: Any) -> Facts:
        call = partial(self.function, here, *self.args, **self.kwargs, **unhashed)
        return workers.beside_models(call) if "uses_model" in vars(self.function) else call()


class Plan:
    """The steps of a run, in the order in which they run."""

    def __init__(self, out: str) -> None:
        self.out = storage.absolute(out)
        self.work: dict[Step, Work] = {}
        self.keys: dict[Step, str] = {}
        """For each step that trains, the key that its settings stand under."""
        self._later: list[Callable[[], object]] = []

    def __iter__(self) -> Iterator[Step]:
        return iter(self.work)

    def add[**P](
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
        for uri in sorted(storage.those_in((u for u in inputs if isinstance(u, str)), self.out)):
            if not uri.startswith(f"{self.out}/steps/"):
                raise UserError(
                    f"The input {storage.redact(uri)} lies in --out, where this run would replace "
                    "it. Name a new folder for --out."
                )
        digest = fingerprint(identity)
        new = Step(name, digest, self.folder_of(f"{name}-{digest}"))
        earlier = tuple(dict.fromkeys(old for old in inputs if isinstance(old, Step)))
        self.work[new] = Work(function, args, kwargs, earlier, identity)
        return new

    def by_name(self) -> dict[str, Step]:
        return {planned.name: planned for planned in self.work}

    def folder_of(self, name: str) -> str:
        return f"{self.out}/steps/{name}"

    def put_first(self, planned: Step) -> None:
        """For a check, so that a mistake wastes no work. The step may need no other."""
        self.work = {planned: self.work[planned], **self.work}

    def then(self, add_steps: Callable[[], object]) -> None:
        """Defers steps whose settings follow from the facts of those planned so far."""
        self._later.append(add_steps)

    @property
    def is_whole(self) -> bool:
        """Whether no steps are deferred."""
        return not self._later

    def unfold(self) -> bool:
        """Plans the next deferred steps, if there are any. All planned so far must be finished."""
        if deferred := bool(self._later):
            self._later.pop(0)()
        return deferred

    def walk(self) -> Iterator[Step]:
        """The steps in order, deferred ones too. Finish each before asking for the next."""
        seen: set[Step] = set()
        while (planned := next((s for s in self.work if s not in seen), None)) or self.unfold():
            if planned:
                seen.add(planned)
                yield planned

    def next_step(self) -> Step | None:
        """The first that is not finished. Steps that were deferred till then get planned."""
        return next((planned for planned in self.walk() if not planned.is_done()), None)

    def run(self) -> None:
        for number, planned in enumerate(self.walk(), 1):
            total = f"{len(self.work)}{'+' * (not self.is_whole)}"
            self.run_step(planned, f"[{number}/{total}] ")

    def run_step(self, planned: Step, prefix: str = "", **unhashed: Any) -> None:
        """`unhashed` are further arguments, which leave the result as it is."""
        label, work = prefix + planned.name, self.work[planned]
        if planned.is_done():
            log.info("%s: cached%s", label, _summary(planned.facts()))
            return
        started = time.perf_counter()
        with announced_if_slow(f"{label} ..."):
            facts = work(planned, **unhashed)
        seconds = round(time.perf_counter() - started, 2)
        storage.remove_drafts(planned.folder)
        lineage = {"inputs": sorted(f"{s.name}-{s.digest}" for s in work.inputs), **work.identity}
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
    if isinstance(value, type):
        return value.__name__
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
