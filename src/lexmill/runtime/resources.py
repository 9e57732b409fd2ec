"""What the nodes of the connected Ray cluster have, and the share that each kind of worker gets."""

import json
import math
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lexmill.runtime import profiles
from lexmill.runtime.errors import UserError

MOST_NODES = 2000
"""Of one group, that count."""
GROUPS = "LEXMILL_NODE_GROUPS"

Node = Mapping[str, float]


def autoscaling() -> dict[str, str]:
    """The variable that tells a job's processes which nodes may be added. Ray itself does not."""
    if GROUPS in os.environ or not (file := Path.home() / profiles.ON_THE_HEAD).exists():
        return {}
    groups = profiles.read_groups(str(file))
    return {GROUPS: json.dumps([(group.most, group.resources) for group in groups])}


def cores() -> int:
    """Of the nodes that run, and at least 1: the autoscaler may not have added any yet."""
    return max(_total(_running(), "CPU"), 1)


def is_one_node() -> bool:
    return len(_running()) == 1 and _possible() == _running()


def is_like_a_laptop() -> bool:
    """One node with cores and no GPU to hand out. Small work is done sooner in the job itself."""
    return is_one_node() and _total(_running(), "CPU") > 0 and not _total(_running(), "GPU")


def training_slots() -> int:
    """How many training workers fit, on the nodes that run and those that may be added."""
    nodes = _possible()
    return _total(nodes, "GPU") or _total(nodes, "CPU")


def for_training(workers: int, among: int = 0) -> dict[str, int]:
    """What each worker takes, where `among` may train at once. Refuses what cannot be met."""
    kind = "GPU" if _total(nodes := _possible(), "GPU") else "CPU"
    if (have := _total(nodes, kind)) < workers:
        raise UserError(
            f"train.workers={workers} needs {workers} {kind}s, and the cluster has {have}: "
            f"{workers - have} short. Lower train.workers or add nodes."
        )
    return {"GPU": 1} if kind == "GPU" else {"CPU": _cores_each(max(workers, among), nodes)}


def for_models(shards: int) -> tuple[int, int, dict[str, int]]:
    """How many actors run a model at first and at most, and a GPU or a share of cores for each."""
    nodes, most = _possible(), min(shards, max(training_slots(), 1))
    share = {"num_gpus": 1} if _total(nodes, "GPU") else {"num_cpus": _cores_each(most, nodes)}
    return (most if nodes == _running() else 1), most, share


def holding(size: float) -> int:
    """How many processes of so many bytes the nodes have memory for."""
    return sum(int(node.get("memory", 0) // size) for node in _possible())


def for_replicas(replicas: int) -> dict[str, float]:
    """What each replica of a service takes. They share GPUs or cores, if there are too few."""
    if gpus := _total(nodes := _possible(), "GPU"):
        return {"num_gpus": 1 / math.ceil(replicas / gpus), "num_cpus": 0}
    return {"num_cpus": _cores_each(replicas, nodes) if replicas <= _total(nodes, "CPU") else 0}


def beside_driver() -> dict[str, Any]:
    """The options of an actor that is to live as long as this process, whichever nodes go."""
    import ray

    return {"label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}


def ask_nodes[T](question: Callable[[], T], but: Collection[str] = ()) -> dict[str, tuple[str, T]]:
    """By id, each other node's address and answer. On return, Ray knows which nodes are dead."""
    import ray

    own, asked, answers = ray.get_runtime_context().get_node_id(), {}, {}
    for node in ray.nodes():
        if node["Alive"] and (id := node["NodeID"]) != own and id not in but:
            there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(id, soft=False)
            task = ray.remote(num_cpus=0, scheduling_strategy=there)(lambda: question())
            asked[id] = node["NodeManagerAddress"], task.remote()
    for id, (address, answer) in asked.items():
        with suppress(ray.exceptions.RayError):
            answers[id] = address, ray.get(answer)
    return answers


def _running() -> list[Node]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _possible() -> list[Node]:
    """The autoscaler's groups at their largest, or the nodes that run if those are more."""
    groups = json.loads(os.environ.get(GROUPS, "[]"))
    planned: list[Node] = [own for most, own in groups for _ in range(min(most, MOST_NODES))]
    return max(_running(), planned, key=lambda own: (_total(own, "GPU"), _total(own, "CPU")))


def _total(nodes: list[Node], kind: str) -> int:
    return sum(int(node.get(kind, 0)) for node in nodes)


def _cores_each(workers: int, nodes: list[Node]) -> int:
    """The most cores that each of so many workers can have, given that none spans two nodes."""
    sizes = [int(node.get("CPU", 0)) for node in nodes]
    fits = (n for n in range(max(sizes), 0, -1) if sum(size // n for size in sizes) >= workers)
    return next(fits, 1)
