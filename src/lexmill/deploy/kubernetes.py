"""`lexmill k8s`: the manifests for a run, with workers, memory and a deadline from its plan."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from lexmill import predicting
from lexmill.deploy import layouts
from lexmill.deploy.forecast import Forecast, forecast
from lexmill.deploy.machines import Machines, read_machines
from lexmill.deploy.manifests import Kubernetes, Workload, render
from lexmill.deploy.pods import Group, Manifest
from lexmill.linking.settings import Linking
from lexmill.running import Recipe, is_sweep
from lexmill.runtime import settings, storage
from lexmill.runtime.errors import UserError
from lexmill.runtime.progress import log
from lexmill.serving.settings import Serving
from lexmill.training.footprint import GIB
from lexmill.training.settings import trainings_in

DEADLINE_FACTOR, LEAST_HOURS, UNKNOWN_HOURS = 4, 2, 72
GPU_CORES, GPU_HOST_GIB = 4, 8
"""At least, for each GPU."""
HEADROOM = 1.4
"""Over a worker's memory, for the object store and for Ray."""


@dataclass(frozen=True)
class _Keys:
    k8s: Kubernetes = Kubernetes()


def manifests_for(recipe: Recipe, given: Mapping[str, Any], out: str) -> list[Manifest]:
    own, rest = settings.split_off(given, "k8s")
    serving, rest = settings.split_off(rest, "serve")
    how = settings.override(_Keys(), {"k8s": own}).k8s
    how.check()
    _require_portable(out, rest | serving)
    keys, changes = settings.split_off(settings.split_off(rest, "plan")[1], "cluster")
    machines = read_machines(keys, Machines())
    if how.kind == "service":
        recipe.settings(_of_the_run(changes))  # a mistyped key may have been meant for the service
        work = service(out, serving, machines)
    else:
        found = forecast(recipe, rest, _if_reachable(out), Machines())
        work = _job(recipe, changes, out, found, how)
        how = replace(how, deadline=how.deadline or _hours(found))
    if machines.gpus and not how.gpu_nodes:
        log.info("If there are other GPUs than %s, add k8s.gpu_nodes.LABEL=VALUE.", machines.gpu)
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
        host = math.ceil(gpus * max(HEADROOM * host_gib, GPU_HOST_GIB))
        found = [Group("gpu", gpus * GPU_CORES, host, pods, machines.slots // gpus, gpus)]
    if machines.nodes > staying:
        found.append(Group("data", cores, memory, 0, machines.nodes - staying, is_spot=spot))
    return found


def service(out: str, changes: Mapping[str, Any], machines: Machines) -> Workload:
    """A pod for each replica, as far as there are nodes. `changes` are those of `lexmill serve`."""
    if fixed := {"host", "port"} & {key.lower() for key in changes}:
        raise UserError(f"serve.{min(fixed)} is the manifests' to set. They listen on port 8000.")
    replicas = settings.override(_Service(), changes).replicas
    each = replace(machines, gpus=min(machines.gpus, 1), gpu_nodes=machines.slots)
    staying = groups(each, min(replicas, machines.slots), 0, spot=False)[0]
    served = settings.as_config(changes)
    return Workload([out], [replace(staying, name="serve", most=staying.least)], served)


@dataclass(frozen=True)
class _Service(Serving, Linking, predicting.Settings):
    """The run need not have been made yet, so it may be a model or a linker."""


def _if_reachable(out: str) -> str:
    """The cluster may have credentials that this machine lacks."""
    bucket = "/".join(out.split("/")[:3])
    try:
        storage.require_reachable(f"{out}/steps")
    except UserError as error:
        log.info("warning: %s The plan takes nothing as cached.", error)
        return ""
    if not storage.exists(bucket):
        log.info("warning: %s was not found. Create it before the job starts.", bucket)
    return out


def _require_portable(out: str, changes: Mapping[str, Any]) -> None:
    if not re.match(r"(?!file|local|memory)\w+://\w", out):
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


def _job(
    recipe: Recipe, changes: Mapping[str, Any], out: str, found: Forecast, how: Kubernetes
) -> Workload:
    changes = settings.as_config({**changes, **_layouts(found)})
    trainings = trainings_in(recipe.settings(_of_the_run(changes)))
    workers = max(own.workers for own in trainings.values())
    hosts = [
        cost.trained.footprint.memory(cost.layout, on_gpu=True)[1] / GIB
        for cost in found.trainings
        if cost.layout
    ]
    pods = groups(found.machines, workers, max(hosts, default=0), spot=how.spot)
    words = ["tune" if found.trials else "run", recipe.file or recipe.name, "--out", out]
    return Workload(words, pods, changes)


def _of_the_run(changes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in changes.items() if not is_sweep({key: value})}


def _hours(found: Forecast) -> float:
    hours = math.ceil(DEADLINE_FACTOR * max(found.trials, 1) * found.seconds / 3600)
    return max(hours, LEAST_HOURS if found.is_whole else UNKNOWN_HOURS)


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
