"""`lexmill tune`: runs a recipe's trials, and then the whole recipe with the best settings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import yaml

from lexmill import running
from lexmill.runtime import cluster, settings, storage
from lexmill.runtime.progress import log
from lexmill.runtime.steps import Plan, fingerprint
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
    probes, chosen = Probes(request, out), request.settings_at({})
    with running.claim(out):
        with cluster.session(chosen.ray):
            probes.run_shared()
            name = f"{recipe.name}-{_identity(request, probes.plan)}"
            records = Records(f"{out}/{SWEEPS}/{name}", name, request.space, request.how.maximises)
            records.begin()
            study = Study(request, records, out)
            _run_trials(study, probes.plan)
        best = study.best()
        log.info("Trial %d is the best. The whole recipe now runs with its settings.", best.number)
        changes = request.changes_at(best.point)
        storage.write_text(f"{out}/best.yaml", yaml.safe_dump(settings.as_config(changes)))
        found = running.Runs(recipe, changes, out).finish(lambda own: results.add_sweep(study, own))
    return Tuned(best, study.trials, found)


def _identity(request: Request, plan: Plan) -> str:
    """A hash of all that shapes the trials' scores. Steps' hashes cover the input files."""
    chosen, axes = request.settings_at({}), {key: repr(own) for key, own in request.space.items()}
    shaping: Any = trial.judged(plan, request.how.training)
    if request.how.metric or not shaping:
        steps = [step for step in plan if not step.name.startswith("check-")]
        shaping = replace(chosen, ray="auto"), steps
    return fingerprint(shaping, chosen.runs, axes, request.how)[:8]


def _run_trials(study: Study, plan: Plan) -> None:
    from lexmill.tuning import on_ray

    request, done = study.request, len(study.records.ranked(study.trials))
    axes = " ".join(f"{key}={space.as_typed(axis)}" for key, axis in request.space.items())
    log.info("%d trials%s: %s", study.left, f" after {done} earlier ones" * bool(done), axes)
    if not study.left:
        return
    if not cluster.wanted(large=True, data=False):
        on_ray.run_here(study)
        return
    trainings = trainings_in(request.settings_at({})).values()
    workers = max((own.workers for own in trainings if own.is_distributed), default=0)
    on_ray.run_on_ray(study, workers, request.how.at_once or _fitting(request, plan))


def _fitting(request: Request, plan: Plan) -> int:
    """How many trials this machine has the memory for, if they are to share it."""
    training = trial.judged(plan, request.how.training)
    is_ready = training and all(own.is_done() for own in plan.work[training].inputs)
    if not (training and is_ready and cluster.is_embedded()) or (os.cpu_count() or 1) < 3:
        return request.how.trials
    job = job_of(training, *plan.work[training].args)
    return max(Footprint.of(job).fitting_here(job.settings), 1)
