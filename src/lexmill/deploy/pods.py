"""The Ray cluster that KubeRay is asked for: a head, workers that stay, and spot workers."""

from dataclasses import dataclass
from importlib import metadata
from typing import Any

from lexmill.runtime.cluster import KEEPALIVE, NODE_VARIABLES, STOP_SECONDS
from lexmill.runtime.profiles import ON_THE_HEAD
from lexmill.serving.settings import TOKEN

Manifest = dict[str, Any]

HOME, USER = "/home/lexmill", 1000
SETTINGS = "/etc/lexmill/settings.yaml"
APP = "app.kubernetes.io/instance"
SERVE_PORT, DASHBOARD_PORT, AGENT_PORT = 8000, 8265, 52365
STORAGE_SECRET = "lexmill-storage"

# How EKS, Karpenter, GKE and AKS mark spot nodes.
_SPOT = {
    "eks.amazonaws.com/capacityType": "SPOT",
    "karpenter.sh/capacity-type": "spot",
    "cloud.google.com/gke-spot": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
_AS_USER = {
    "runAsNonRoot": True,
    "runAsUser": USER,
    "runAsGroup": USER,
    "fsGroup": USER,
    "seccompProfile": {"type": "RuntimeDefault"},
}
_UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


@dataclass(frozen=True)
class Group:
    name: str
    cores: int
    memory: int
    """GiB, with the object store."""
    least: int = 1
    most: int = 1
    gpus: int = 0
    is_spot: bool = False

    @property
    def store(self) -> int:
        """GiB. Steps write their results to the run's folder, so little passes through it."""
        return max(self.memory // 8, 1)

    @property
    def resources(self) -> dict[str, int]:
        return {"CPU": self.cores, "GPU": self.gpus, "memory": (self.memory - self.store) << 30}


HEAD = Group("head", 2, 8)


@dataclass(frozen=True)
class Pods:
    name: str
    image: str
    service_account: str
    gpu_nodes: dict[str, str]
    serves: bool

    def cluster(self, groups: list[Group]) -> Manifest:
        """KubeRay makes a Secret with a random token, and gives it to every Ray container."""
        return {
            "rayVersion": metadata.version("ray"),
            "authOptions": {"mode": "token"},
            "enableInTreeAutoscaling": True,
            "autoscalerOptions": {
                "version": "v2",
                "idleTimeoutSeconds": 120,
                "securityContext": _UNPRIVILEGED,
            },
            "headGroupSpec": {
                "serviceType": "ClusterIP",
                "enableIngress": False,
                "rayStartParams": {"num-cpus": "0", **_start(HEAD)},
                "template": self._template(HEAD),
            },
            "workerGroupSpecs": [
                {
                    "groupName": group.name,
                    "replicas": group.least,
                    "minReplicas": group.least,
                    "maxReplicas": group.most,
                    "rayStartParams": _start(group),
                    "template": self._template(group),
                }
                for group in groups
            ],
        }

    def submitter(self) -> Manifest:
        """KubeRay gives it its command. Its own would be neither unprivileged nor let in."""
        size = {"cpu": "500m", "memory": "1Gi"}
        container = self._plain_container(size) | {"env": [{"name": "HOME", "value": HOME}]}
        spec = {"securityContext": _AS_USER, "restartPolicy": "Never", "containers": [container]}
        return {"metadata": {"labels": {APP: self.name}}, "spec": spec}

    def _plain_container(self, size: dict[str, str]) -> Manifest:
        return {
            "name": "ray",
            "image": self.image,
            "securityContext": _UNPRIVILEGED,
            "resources": {"requests": size, "limits": size},
        }

    def _template(self, group: Group) -> Manifest:
        # A pod's own /dev/shm has 64 MiB, and torch's workers need some beside the store.
        shared = {"medium": "Memory", "sizeLimit": f"{group.store + 1}Gi"}
        spec: Manifest = {
            "securityContext": _AS_USER,
            "terminationGracePeriodSeconds": STOP_SECONDS + 30,
            "containers": [self._container(group)],
            "volumes": [
                {"name": "shm", "emptyDir": shared},
                {"name": "lexmill", "configMap": {"name": self.name}},
            ],
        }
        if self.service_account:
            spec["serviceAccountName"] = self.service_account
        if group.gpus:
            spec["tolerations"] = [{"key": "nvidia.com/gpu", "operator": "Exists"}]
            spec |= {"nodeSelector": self.gpu_nodes} if self.gpu_nodes else {}
        if group.is_spot:
            spec |= _on_spot_nodes()
        return {"metadata": {"labels": {APP: self.name}}, "spec": spec}

    def _container(self, group: Group) -> Manifest:
        size = {"cpu": str(group.cores), "memory": f"{group.memory}Gi"}
        size |= {"nvidia.com/gpu": str(group.gpus)} if group.gpus else {}
        variables = {"HOME": HOME} | NODE_VARIABLES | KEEPALIVE
        env: list[Manifest] = [{"name": name, "value": own} for name, own in variables.items()]
        if self.serves:
            token = {"secretKeyRef": {"name": f"{self.name}-token", "key": "token"}}
            env.append({"name": TOKEN, "valueFrom": token})
        alive = _probe(AGENT_PORT, "/api/healthz")
        is_ready = _probe(SERVE_PORT, "/-/healthz") if self.serves and group != HEAD else alive
        container = self._plain_container(size) | {
            "env": env,
            "envFrom": [{"secretRef": {"name": STORAGE_SECRET, "optional": True}}],
            "startupProbe": alive | {"failureThreshold": 60},
            "livenessProbe": alive | {"failureThreshold": 24},
            "readinessProbe": is_ready | {"failureThreshold": 3},
            "volumeMounts": [
                {"name": "shm", "mountPath": "/dev/shm"},
                *map(_mounted, (SETTINGS, f"{HOME}/{ON_THE_HEAD}")),
            ],
        }
        if self.serves:
            ports = {"serve": SERVE_PORT}
            ports |= {"gcs-server": 6379, "dashboard": DASHBOARD_PORT} if group == HEAD else {}
            container["ports"] = [{"name": name, "containerPort": n} for name, n in ports.items()]
        return container


def _start(group: Group) -> dict[str, str]:
    return {"object-store-memory": str(group.store << 30)}


def _probe(port: int, path: str) -> Manifest:
    """KubeRay's own probes may run wget, which the image lacks. These paths need no token."""
    return {"httpGet": {"port": port, "path": path}, "periodSeconds": 5, "timeoutSeconds": 5}


def _mounted(path: str) -> Manifest:
    name = path.rpartition("/")[2]
    return {"name": "lexmill", "mountPath": path, "subPath": name, "readOnly": True}


def _on_spot_nodes() -> Manifest:
    """Preferred, so that the group also runs where there are none."""
    marks = [{"key": key, "operator": "In", "values": [value]} for key, value in _SPOT.items()]
    terms = [{"weight": 100, "preference": {"matchExpressions": [mark]}} for mark in marks]
    return {
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}},
        "tolerations": [{"key": key, "operator": "Exists"} for key in _SPOT],
    }
