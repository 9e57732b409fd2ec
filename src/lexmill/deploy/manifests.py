"""KubeRay's three resources, each with the ConfigMap and the NetworkPolicy that go with it."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec
import yaml

from lexmill.deploy import pods
from lexmill.deploy.pods import Group, Manifest, Pods
from lexmill.runtime import profiles
from lexmill.runtime.errors import UserError
from lexmill.runtime.settings import Count

CLIENT = "lexmill-client"
"""A pod of the namespace with this label, set to a service's name, may call that service."""


@dataclass(frozen=True)
class Kubernetes:
    kind: Literal["job", "cluster", "service"] = "job"
    name: str = ""
    """By default, `lexmill-RECIPE`."""
    namespace: str = ""
    image: str = ""
    """By default, `lexmill:cpu` or `lexmill:gpu`."""
    service_account: str = ""
    operator_namespace: str = ""
    """Of KubeRay's operator, if known. It alone may reach the dashboard."""
    spot: bool = True
    """Whether the workers that the autoscaler adds prefer spot nodes."""
    deadline: Annotated[float, msgspec.Meta(ge=0, le=8760)] = 0
    """Hours that a job may run. By default, from the plan."""
    retries: Count = 3
    gpu_nodes: dict[str, str] = field(default_factory=dict)
    """Labels of the nodes that have the planned kind of GPU."""

    def check(self) -> None:
        # KubeRay adds six characters to a name, and takes 53.
        limits = {"name": 47, "namespace": 63, "service_account": 63, "operator_namespace": 63}
        for key, most in limits.items():
            value = getattr(self, key)
            first = "[a-z]" if key == "name" else "[a-z0-9]"
            if len(value) > most or not re.fullmatch(f"({first}([-a-z0-9]*[a-z0-9])?)?", value):
                raise UserError(
                    f"k8s.{key}={value} is not allowed. Take up to {most} small letters, digits "
                    "and inner hyphens, and start with a letter."
                )


@dataclass(frozen=True)
class Workload:
    """What is to run: a command's words and its settings, or a service's URI and its settings."""

    words: Sequence[str]
    groups: list[Group]
    settings: Mapping[str, Any] = field(default_factory=dict)


def render(how: Kubernetes, work: Workload) -> list[Manifest]:
    """`how` has its name, image and deadline."""
    own = Pods(how.name, how.image, how.service_account, how.gpu_nodes, how.kind == "service")
    spec = own.cluster(work.groups)
    if how.kind == "job":
        spec = _job(how, work) | {"submitterPodTemplate": own.submitter(), "rayClusterSpec": spec}
    elif how.kind == "service":
        spec = {"serveConfigV2": as_yaml([_serve_config(work)]), "rayClusterConfig": spec}
    files = {
        "settings.yaml": as_yaml([{} if how.kind == "service" else dict(work.settings)]),
        profiles.ON_THE_HEAD: as_yaml([_profile(work.groups)]),
    }
    return [
        _object(how, "v1", "ConfigMap", data=files),
        _object(how, "networking.k8s.io/v1", "NetworkPolicy", spec=_policy(how)),
        _object(how, "ray.io/v1", f"Ray{how.kind.title()}", spec=spec),
    ]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        # Go reads more words as numbers or booleans than Python does, such as `1e3` and `y`.
        is_plain = not tag.endswith(":str") or (len(value) > 1 and value[0] not in "+-.0123456789")
        return super().represent_scalar(
            tag, value, "|" if "\n" in value else None if is_plain else "'"
        )


def as_yaml(documents: Iterable[Manifest]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=100)


def _object(how: Kubernetes, version: str, kind: str, **content: Any) -> Manifest:
    metadata = {"name": how.name, **({"namespace": how.namespace} if how.namespace else {})}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **content}


def _profile(groups: list[Group]) -> Manifest:
    """Tells a job how far its cluster can grow. Without it, a head asks the clouds where it is."""
    types = {own.name: {"max_workers": own.most, "resources": own.resources} for own in groups}
    most = sum(group.most for group in groups)
    return {"provider": {"type": "kuberay"}, "max_workers": most, "available_node_types": types}


def _job(how: Kubernetes, work: Workload) -> Manifest:
    """Each retry has a new cluster, and resumes. The submitter's pod keeps the log."""
    for word in (word for word in work.words if shlex.quote(word) != word):
        raise UserError(
            f"KubeRay passes the command through two shells, so {word!r} may hold only letters, "
            "digits and @%+=:,./-_."
        )
    return {
        "entrypoint": " ".join(["lexmill", *work.words, "--config", pods.SETTINGS]),
        "activeDeadlineSeconds": max(round(how.deadline * 3600), 1),
        "backoffLimit": how.retries,
        "shutdownAfterJobFinishes": True,
        "ttlSecondsAfterFinished": 300,
    }


def _serve_config(work: Workload) -> Manifest:
    application = {
        "name": "lexmill",
        "import_path": "lexmill.applying:application",
        "route_prefix": "/",
        "args": {"uri": work.words[0], "settings": dict(work.settings)},
    }
    return {
        "http_options": {"host": "0.0.0.0", "port": pods.SERVE_PORT},
        "applications": [application],
    }


def _policy(how: Kubernetes) -> Manifest:
    """Nothing comes in but from the cluster's own pods, the operator and a service's clients."""
    own = {"matchLabels": {pods.APP: how.name}}
    where = {"kubernetes.io/metadata.name": how.operator_namespace}
    operator = {
        "namespaceSelector": {"matchLabels": where} if how.operator_namespace else {},
        "podSelector": {"matchLabels": {"app.kubernetes.io/component": "kuberay-operator"}},
    }
    rules: list[Manifest] = [
        {"from": [{"podSelector": own}]},
        {"from": [operator], "ports": [{"port": pods.DASHBOARD_PORT}]},
    ]
    if how.kind == "service":
        clients = {"podSelector": {"matchLabels": {CLIENT: how.name}}}
        rules.append({"from": [operator, clients], "ports": [{"port": pods.SERVE_PORT}]})
    return {"podSelector": own, "policyTypes": ["Ingress"], "ingress": rules}
