"""`lexmill tune`: runs a recipe's trials, and then the whole recipe with the best settings."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import yaml

from lexmill import running
from lexmill.runtime import cluster, resources, settings, storage
from lexmill.runtime.progress import log
from lexmill.runtime.steps import Plan, fingerprint
from lexmill.runtime.workers import beside_models
from lexmill.training.footprint import Footprint
from lexmill.training.settings import trainings_in
from lexmill.training.steps import job_of
from lexmill.tuning import results, space, trial
from lexmill.tuning.records import Records, Trial
from lexmill.tuning.request import Request, read_request
from lexmill.tuning.sharing import Probes
from lexmill.tuning.study import Study

SWEEPS = "sweeps"


@dataclass(frozen=True)
class Tuned:
    best: Trial
    trials: list[Trial]
    results: running.Results
    """Of the recipe with the best trial's settings."""


def tune(recipe: running.Recipe, given: Mapping[str, Any], out: str) -> Tuned:
    request, out = read_request(recipe, given), storage.absolute(cluster.durable(out))
    probes = Probes(request, out)
    with running.claim(out):
        with cluster.session(request.settings_at({}).ray):
            study = Study(request, _records(request, probes.prepare(), out), out)
            _run_trials(study, probes.plan)
        best, folder = study.best(), study.records.folder
        log.info("Trial %d is the best. The whole recipe now runs with its settings.", best.number)
        changes = request.changes_at(best.point)
        storage.write_text(f"{out}/best.yaml", _as_config(changes, study, best))
        found = running.Runs(recipe, changes, out).finish(partial(results.add_sweep, study))
        for name in ("best.yaml", "report.html"):  # a later command replaces those in `out`
            storage.copy_file(f"{out}/{name}", f"{folder}/{name}")
    return Tuned(best, study.trials, found)


def _records(request: Request, shaping: list[Any], out: str) -> Records:
    """In a folder named by all that shapes the scores. Steps' hashes cover the input files."""
    chosen, axes = request.settings_at({}), {key: repr(own) for key, own in request.space.items()}
    later = replace(chosen, ray="auto") if request.how.metric else None  # for deferred steps
    digest = fingerprint(shaping, later, chosen.runs, axes, request.how)
    name = f"{request.recipe.name}-{digest[:8]}"
    if (earlier := storage.names_in(f"{out}/{SWEEPS}")) and name not in earlier:
        log.info("This is a new sweep, with another space, settings or input. The others stay.")
    records = Records(f"{out}/{SWEEPS}/{name}", name, request.space, request.how.maximises)
    records.begin()
    return records


def _run_trials(study: Study, plan: Plan) -> None:
    request, done = study.request, len(study.records.ranked(study.trials))
    axes = " ".join(f"{key}={space.as_typed(axis)}" for key, axis in request.space.items())
    log.info("Trials: %d done, %d to run. The space: %s", done, study.left, axes)
    if not study.left:
        return
    if not cluster.wanted(large=True, data=False):
        _run_here(study)
        return

    from lexmill.tuning import on_ray

    trainings = trainings_in(request.settings_at({})).values()
    workers = max((own.workers for own in trainings if own.is_distributed), default=0)
    on_ray.run_on_ray(study, workers, request.how.at_once or _fitting(request, plan))


def _run_here(study: Study) -> None:
    while due := study.begin(lambda own: own.ask(dict(study.request.space)).params):
        number, work = due
        study.end(number, work.run(nullcontext) if isinstance(work, trial.Stretch) else work)


def _fitting(request: Request, plan: Plan) -> int:
    """How many trials the nodes have the memory for, as far as that can be told beforehand."""
    training = trial.judged(plan, request.how.training)
    if not (training and all(own.is_done() for own in plan.work[training].inputs)):
        return request.how.trials
    job = job_of(training, *plan.work[training].args)
    footprint = beside_models(partial(Footprint.of, job))
    each = footprint.memory(job.settings, on_gpu="GPU" in resources.for_training(1))[1]
    return resources.holding(each) // job.settings.workers or 1


def _as_config(changes: Mapping[str, Any], study: Study, best: Trial) -> str:
    header = f"# The settings of trial {best.number} of {SWEEPS}/{study.records.name}.\n"
    if any(settings.has_credentials(str(value)) for value in changes.values()):
        header += "# Passwords and queries are left out of the URLs.\n"
    return header + yaml.safe_dump(settings.as_config(changes))
