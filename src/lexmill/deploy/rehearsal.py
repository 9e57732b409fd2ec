"""Times a plan's steps in a scratch folder, each on as little of its input as will tell.

A step runs on 4 rows of each input table, then on 16, 64 and so on, until it has had them all or
has taken long enough. The last two times give the cost of a row, apart from that of loading.
"""

import contextlib
import itertools
import os
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from torch.nn.modules.module import register_module_forward_pre_hook

from lexmill.deploy import cutting
from lexmill.deploy.trainings import Trained, try_training
from lexmill.runtime import sampling, storage, tables
from lexmill.runtime.errors import UserError
from lexmill.runtime.steps import MANIFEST, Facts, Plan, Step, Work, write_versioned
from lexmill.training.steps import job_of

PATIENCE = 15
"""A try is given up after so many times the seconds of a sample."""
MOST_REPEATED = 20_000


@dataclass(frozen=True)
class Timing:
    """Of a whole step, in one process on this machine."""

    seconds: float | None
    basis: str
    spreads: bool = False
    uses_model: bool = False
    trained: Trained | None = None


@dataclass
class _Try:
    taken: float = 0
    whole: float = 0
    is_all: bool = False
    """Whether a larger sample would be the same."""
    seconds: float = 0
    facts: Facts = field(default_factory=dict)
    error: BaseException | None = None
    spreads: bool = False
    uses_model: bool = False


class _TooLong(BaseException):
    """No `except Exception` in a step may swallow it."""


class Rehearsed(Plan):
    """Its steps lie in the run's folder if they are finished there, and else in `scratch`."""

    def __init__(self, out: str, scratch: str) -> None:
        super().__init__(out)
        self._scratch = scratch

    def folder_of(self, name: str) -> str:
        real = super().folder_of(name)
        return real if storage.exists(f"{real}/{MANIFEST}") else f"{self._scratch}/steps/{name}"


@dataclass
class Rehearsal:
    scratch: str
    seconds: float
    timings: dict[Step, Timing] = field(default_factory=dict)
    is_whole: bool = True
    """Whether every step is known. Some are planned from the results of others."""
    _scales: dict[Step, float] = field(default_factory=dict)
    """For each step that saw a sample: how many rows each of its own stands for."""

    def go_through(self, plan: Plan) -> None:
        """Raises the mistakes that the run itself would meet."""
        steps = plan.walk()
        while planned := self._next(steps):
            if planned not in self.timings:
                self.timings[planned] = self._time(planned, plan)

    def _next(self, steps: Iterator[Step]) -> Step | None:
        try:
            return next(steps, None)
        except (UserError, FileNotFoundError):
            if not self._scales:
                raise
            self.is_whole = False
            return None

    def _time(self, planned: Step, plan: Plan) -> Timing:
        work = plan.work[planned]
        if planned.is_done():
            return Timing(0, "cached")
        if not self._scales.keys().isdisjoint(work.inputs):
            self._scales[planned] = 1
        if any(own in self.timings and self.timings[own].seconds is None for own in work.inputs):
            return Timing(None, "follows a step that was not timed")
        try:
            return (self._train if planned in plan.keys else self._sample)(planned, work)
        except _TooLong:
            self._scales[planned] = 1
            return Timing(None, f"takes over {PATIENCE * self.seconds:.0f} s")
        except Exception as error:  # a step may need more rows than a sample has
            if planned not in self._scales:
                raise
            cause = f": {str(error).splitlines()[0]}" if isinstance(error, UserError) else ""
            return Timing(None, f"fails on a sample{cause}")

    def _train(self, planned: Step, work: Work) -> Timing:
        task, settings, seed, examples, dev = work.args
        few = dev and cutting.first_rows(dev, 16, self.scratch)
        job = job_of(planned, task, settings, seed, examples, few)
        sizes = round(self._rows(examples)), round(self._rows(dev)) if dev else 0
        trained = try_training(job, *sizes, self.seconds, PATIENCE * self.seconds)
        self._scales[planned] = 1
        write_versioned(
            planned.path(MANIFEST), {"steps": trained.steps, "kept_step": trained.steps}
        )
        return Timing(0, "sample" if trained.token_seconds else "arithmetic", trained=trained)

    def _sample(self, planned: Step, work: Work) -> Timing:
        """Too few rows may fail where more do not. The last try that worked is kept."""
        tries: list[_Try] = []
        kept, wasted = f"{self.scratch}/kept", 0.0
        for rows in (4**n for n in itertools.count(1)):
            tried = self._try(planned, work, rows)
            if not tried.error:
                tries.append(tried)
                _move(planned.folder, kept)
            shutil.rmtree(planned.folder, ignore_errors=True)
            wasted = wasted or tried.seconds * (not tries)
            is_late = isinstance(tried.error, _TooLong)
            if tried.is_all or is_late or self._is_enough(tries):
                break
        if tried.error and not (tries and (is_late or planned in self._scales)):
            raise tried.error
        _move(kept, planned.folder)
        write_versioned(planned.path(MANIFEST), tries[-1].facts)
        return self._extended(planned, tries, wasted)

    def _try(self, planned: Step, work: Work, rows: int) -> _Try:
        cuts, modules, tried = {}, set(), _Try()

        def cut(table: Step) -> Step:
            cuts[table] = cutting.first_rows(table, rows, self.scratch)
            return cuts[table]

        args, kwargs = cutting.with_tables((work.args, work.kwargs), cut)
        hook = register_module_forward_pre_hook(lambda module, _: modules.add(type(module)))
        started = time.perf_counter()
        with hook, sampling.taking(rows) as sample:
            try:
                with _limited(PATIENCE * self.seconds):
                    tried.facts = replace(work, args=args, kwargs=kwargs)(planned)
            except (Exception, _TooLong) as error:
                tried.error = error
        tried.seconds, tried.spreads = time.perf_counter() - started, sample.spreads
        tried.uses_model, tried.taken, tried.whole = bool(modules), sample.taken, sample.whole
        tried.is_all = sample.is_all and all(table == own for table, own in cuts.items())
        if not sample.whole:
            tried.taken = tables.count_rows(*cuts.values())
            tried.whole = sum(map(self._rows, cuts))
        return tried

    def _is_enough(self, tries: list[_Try]) -> bool:
        """The first try imports libraries, so it does not count."""
        if len(tries) < 3 or (gained := tries[-1].seconds - tries[1].seconds) <= self.seconds / 2:
            return False
        # While all counts are exact, it is worth a longer wait to keep them so.
        whole = gained * tries[-1].whole / max(tries[-1].taken - tries[1].taken, 1)
        return bool(self._scales) or whole > self.seconds * PATIENCE * 2 / 3

    def _extended(self, planned: Step, tries: list[_Try], wasted: float) -> Timing:
        """From the tries to the whole, both for the time and for the rows that come out."""
        last = tries[-1]
        earlier = next((own for own in tries[-2:0:-1] if own.taken < last.taken), None)
        further = (last.whole - last.taken) / max(last.taken - (earlier.taken if earlier else 0), 1)
        more = max(last.seconds - (earlier.seconds if earlier else 0), 0) * further
        loading = max(tries[0].seconds - tries[1].seconds, 0) if len(tries) > 1 else 0
        if further and (rows := last.facts.get("rows_kept")):
            whole = rows + max(rows - (earlier.facts["rows_kept"] if earlier else 0), 0) * further
            if last.uses_model and rows < MOST_REPEATED:  # later steps may group or count them
                cutting.repeat_rows(planned, rows := round(min(whole, MOST_REPEATED)))
            self._scales[planned] = whole / rows
        elif further:
            self._scales[planned] = 1
        basis = "sample" if planned in self._scales else "ran whole"
        return Timing(wasted + loading + last.seconds + more, basis, last.spreads, last.uses_model)

    def _rows(self, table: Step) -> float:
        return tables.count_rows(table) * self._scales.get(table, 1)


def _move(source: str, target: str) -> None:
    shutil.rmtree(target, ignore_errors=True)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    with contextlib.suppress(FileNotFoundError):  # the step wrote no file
        os.rename(source, target)


@contextlib.contextmanager
def _limited(seconds: float) -> Iterator[None]:
    """Only the main thread can be interrupted."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def give_up(*_: object) -> None:
        raise _TooLong

    before = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
