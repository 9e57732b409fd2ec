"""Writes the folder `k8s/`: a base for each of KubeRay's resources, and overlays for CPU and GPU.

python -m lexmill.deploy.kustomize k8s
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_type_hints

from lexmill.deploy import kubernetes
from lexmill.deploy.machines import Machines
from lexmill.deploy.manifests import Kubernetes, Workload, as_yaml, render
from lexmill.deploy.pods import Manifest

KINDS = get_args(get_type_hints(Kubernetes)["kind"])
OVERLAYS = {"cpu": Machines(), "gpu": Machines(gpu="A100-80G", gpus=1, gpu_nodes=4)}
_OUT = "s3://BUCKET/runs/argctrl"
_HEADER = "# Written by `python -m lexmill.deploy.kustomize k8s`. See docs/kubernetes.md.\n"


def example(kind: Any, overlay: str) -> list[Manifest]:
    """Arg-CTRL on its bundled sample, and a service of the model that it leaves."""
    machines = OVERLAYS[overlay]
    how = kubernetes.named(Kubernetes(kind, deadline=kubernetes.LEAST_HOURS), "argctrl", machines)
    if kind == "service":
        return render(how, kubernetes.service(_OUT, {}, machines))
    groups = kubernetes.groups(machines, 1, 16, spot=True)
    return render(how, Workload(["run", "argctrl", "--out", _OUT], groups, {"preset": "small"}))


def files() -> Iterator[tuple[str, str]]:
    for kind in KINDS:
        base, folder = example(kind, "cpu"), f"base/ray{kind}"
        yield f"{folder}/resources.yaml", as_yaml(base)
        yield f"{folder}/kustomization.yaml", as_yaml([{"resources": ["resources.yaml"]}])
        for overlay in OVERLAYS:
            place, wanted = f"overlays/{overlay}/ray{kind}", example(kind, overlay)
            image = {"name": "lexmill", "newName": "lexmill", "newTag": overlay}
            content: Manifest = {"resources": [f"../../../{folder}"], "images": [image]}
            patches = [
                {key: new[key] for key in ("apiVersion", "kind", "metadata")} | changed
                for old, new in zip(base, wanted, strict=True)
                if (changed := _difference(old, new))
            ]
            if patches:
                yield f"{place}/patch.yaml", as_yaml(patches)
                content["patches"] = [{"path": "patch.yaml"}]
            yield f"{place}/kustomization.yaml", as_yaml([content])


def write(folder: Path) -> None:
    for name, text in files():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(_HEADER + text)


def _difference(old: Manifest, new: Manifest) -> Manifest:
    """A merge patch, in which a list is replaced whole. The overlay's `images` has the image."""
    found: Manifest = {}
    for key, value in new.items():
        if isinstance(value, dict):
            found |= {key: inner} if (inner := _difference(old.get(key, {}), value)) else {}
        elif str(value).replace("lexmill:gpu", "lexmill:cpu") != str(old.get(key)):
            found[key] = value
    return found


if __name__ == "__main__":
    write(Path(sys.argv[1]))
