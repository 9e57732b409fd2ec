"""What the nodes of the connected Ray cluster have, and the share that each kind of worker gets."""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from lexmill.runtime.errors import UserError

MOST_NODES = 2000
"""Of a group that the autoscaler may grow without a limit."""

T = TypeVar("T")
Node = Mapping[str, float]


def cores() -> int:
    """Of the nodes that run, and at least 1: the autoscaler may not have added any yet."""
    return max(_total(_running(), "CPU"), 1)


def is_one_node() -> bool:
    return len(_possible()) == 1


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


def for_models(shards: int) -> tuple[int, dict[str, int]]:
    """How many actors should run a model, and what each takes: a GPU, or a share of the cores."""
    if _total(_possible(), "GPU"):
        return min(shards, max(_total(_running(), "GPU"), 1)), {"num_gpus": 1}
    actors = min(shards, cores())
    return actors, {"num_cpus": _cores_each(actors, _running())}


def for_replicas(replicas: int) -> dict[str, float]:
    """What each replica of a service takes. They share GPUs or cores, if there are too few."""
    if gpus := _total(nodes := _possible(), "GPU"):
        return {"num_gpus": 1 / math.ceil(replicas / gpus), "num_cpus": 0}
    return {"num_cpus": _cores_each(replicas, nodes) if replicas <= _total(nodes, "CPU") else 0}


def beside_driver() -> dict[str, Any]:
    """The options of an actor that is to live as long as this process, whichever nodes go."""
    import ray

    return {"label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}


def ask_nodes(question: Callable[[], T], but: Collection[str] = ()) -> dict[str, tuple[str, T]]:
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
    import ray

    config = ray._private.state.state.get_cluster_config()
    planned: list[Node] = []
    for group in config.node_group_configs if config else ():
        count = group.max_count if 0 <= group.max_count < MOST_NODES else MOST_NODES
        planned += [dict(group.resources)] * count
    return max(_running(), planned, key=lambda own: (_total(own, "GPU"), _total(own, "CPU")))


def _total(nodes: list[Node], kind: str) -> int:
    return sum(int(node.get(kind, 0)) for node in nodes)


def _cores_each(workers: int, nodes: list[Node]) -> int:
    """The most cores that each of so many workers can have, given that none spans two nodes."""
    sizes = [int(node.get("CPU", 0)) for node in nodes]
    fits = (n for n in range(max(sizes), 0, -1) if sum(size // n for size in sizes) >= workers)
    return next(fits, 1)
