"""`lexmill k8s`: the manifests for a run, with workers, memory and a deadline from its plan."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from lexmill.deploy import layouts
from lexmill.deploy.forecast import Forecast, forecast
from lexmill.deploy.machines import Machines, read_machines
from lexmill.deploy.manifests import Kubernetes, Workload, render
from lexmill.deploy.pods import Group, Manifest
from lexmill.running import Recipe
from lexmill.runtime import settings, storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log
from lexmill.training.footprint import GIB
from lexmill.training.settings import trainings_in
from lexmill.tuning.request import read_request

DEADLINE_FACTOR, LEAST_HOURS, UNKNOWN_HOURS = 4, 2, 72
GPU_CORES, GPU_HOST_GIB = 4, 8
"""At least, for each GPU."""


@dataclass(frozen=True)
class _Keys:
    k8s: Kubernetes = Kubernetes()


def manifests_for(recipe: Recipe, given: Mapping[str, Any], out: str) -> list[Manifest]:
    own, rest = settings.split_off(given, "k8s")
    how = settings.override(_Keys(), {"k8s": own}).k8s
    _require_portable(out, rest)
    keys, changes = settings.split_off(settings.split_off(rest, "plan")[1], "cluster")
    machines = read_machines(keys, Machines())
    if how.kind == "service":
        work = service(out, changes, machines)
    else:
        work, hours = _planned(recipe, rest, changes, out, how)
        how = replace(how, deadline=how.deadline or hours)
    return render(named(how, recipe.name, machines), work)


def named(how: Kubernetes, recipe: str, machines: Machines) -> Kubernetes:
    name = f"lexmill-{recipe}" + f"-{how.kind}" * (how.kind != "job")
    image = "lexmill:gpu" if machines.gpus else "lexmill:cpu"
    return replace(how, name=how.name or name, image=how.image or image)


def groups(machines: Machines, workers: int, host_gib: float, *, spot: bool) -> list[Group]:
    """Those of the training workers stay. The others come and go with the data steps."""
    cores, memory = machines.cores, math.ceil(machines.memory)
    if not machines.gpus:
        staying = min(workers, machines.nodes)
        found = [Group("train", cores, memory, staying, staying)]
    else:
        staying, pods = 0, math.ceil(workers / machines.gpus)
        gpus = math.ceil(workers / pods)
        host = math.ceil(gpus * max(host_gib / layouts.USABLE**3, GPU_HOST_GIB))
        found = [Group("gpu", gpus * GPU_CORES, host, pods, machines.slots // gpus, gpus)]
    if machines.nodes > staying:
        found.append(Group("data", cores, memory, 0, machines.nodes - staying, is_spot=spot))
    return found


def service(out: str, changes: Mapping[str, Any], machines: Machines) -> Workload:
    """A pod for each replica, as far as there are nodes. The other keys are checked there."""
    serving = settings.override(_Replicas(), {k: v for k, v in changes.items() if k == "replicas"})
    each = replace(machines, gpus=min(machines.gpus, 1), gpu_nodes=machines.slots)
    staying = groups(each, min(serving.replicas, machines.slots), 0, spot=False)[0]
    return Workload([out], [replace(staying, name="serve", most=staying.least)], changes)


@dataclass(frozen=True)
class _Replicas:
    replicas: settings.Positive = 1


def _require_portable(out: str, changes: Mapping[str, Any]) -> None:
    if "://" not in out or out.startswith(("file:", "local:", "memory:")):
        raise UserError(f"--out {out} would end with its pod. Name a URL such as s3://bucket/run.")
    for key, value in {"--out": out, **changes}.items():
        if settings.has_credentials(str(value)):
            raise UserError(
                f"{key} has a URL with a password or a query, which all who read the manifest "
                "would see. Put credentials into the Secret lexmill-storage."
            )
        parts = value if isinstance(value, list | tuple) else str(value).split(",")
        is_path = (own for own in map(str, parts) if "://" not in own and set(own) & set("./"))
        if not key.startswith("cluster.") and any(map(storage.exists, is_path)):
            log.info("warning: %s is on this machine. The pods need it in their image.", key)


def _planned(
    recipe: Recipe, given: Mapping[str, Any], changes: Mapping[str, Any], out: str, how: Kubernetes
) -> tuple[Workload, float]:
    """The workload, and hours that it surely ends in."""
    command, trials, planned = "run", 1, dict(given)
    if any(key.lower().startswith(("space.", "sweep.")) for key in changes):
        request = read_request(recipe, changes)
        planned = {k: v for k, v in given.items() if k not in changes} | dict(request.changes)
        command, trials = "tune", request.how.trials
    found = forecast(recipe, planned, out, Machines())
    changes = settings.as_config({**changes, **_layouts(found)})
    asked = {k: v for k, v in changes.items() if not k.lower().startswith(("space.", "sweep."))}
    workers = max(own.workers for own in trainings_in(recipe.settings(asked)).values())
    if workers > found.machines.slots:
        raise UserError(f"{workers} workers do not fit {found.machines}.")
    hosts = [
        cost.trained.footprint.memory(cost.layout, on_gpu=True)[1] / GIB
        for cost in found.trainings
        if cost.layout
    ]
    pods = groups(found.machines, workers, max(hosts, default=0), spot=how.spot)
    hours = max(math.ceil(DEADLINE_FACTOR * trials * found.seconds / 3600), LEAST_HOURS)
    words = [command, recipe.name, "--out", out]
    return Workload(words, pods, changes), hours if found.is_whole else max(hours, UNKNOWN_HOURS)


def _layouts(found: Forecast) -> dict[str, str]:
    """The keys that make each training fit. Of a key's stages, the one that needs most decides."""
    changes: dict[str, str] = {}
    for cost in sorted(found.trainings, key=lambda own: own.trained.footprint.trained):
        if not cost.layout:
            raise UserError(
                f"`{cost.name}` fits no layout on {found.machines}. See `lexmill plan`."
            )
        if cost.layout != cost.trained.settings:
            own = layouts.changes(cost.layout, cost.key)
            log.info("So that it fits: %s", " ".join(f"{k}={v}" for k, v in own.items()))
            changes |= own
    return changes
