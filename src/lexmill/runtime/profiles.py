"""The groups of nodes in a file for `ray up`. The manifests for KubeRay describe theirs alike."""

from dataclasses import dataclass, field

import msgspec
import yaml

from lexmill.runtime import reading
from lexmill.runtime.errors import UserError

ON_THE_HEAD = "ray_bootstrap_config.yaml"
"""Where the launcher puts the file, in the head's home folder."""


@dataclass(frozen=True)
class NodeGroup:
    name: str
    most: int
    resources: dict[str, float]
    is_head: bool = False


@dataclass
class _NodeType:
    resources: dict[str, float] = field(default_factory=dict)
    max_workers: int | None = None


@dataclass
class _Provider:
    worker_ips: list[str] = field(default_factory=list)


@dataclass
class _Profile:
    provider: _Provider
    available_node_types: dict[str, _NodeType] = field(default_factory=dict)
    head_node_type: str = ""
    max_workers: int = 2
    metadata: _NodeType = field(default_factory=_NodeType)
    """Ray allows one's own machines no node types, so their resources stand here."""


def read_groups(uri: str) -> list[NodeGroup]:
    try:
        with reading.open_text(reading.one_file(uri)) as stream:
            profile = msgspec.convert(yaml.safe_load(stream), _Profile, strict=False)
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise UserError(f"{uri} is no file for `ray up`: {error}.") from None
    if not profile.available_node_types:
        count = len(profile.provider.worker_ips) + 1
        return [NodeGroup("metadata", count, profile.metadata.resources)]
    groups = []
    for name, kind in profile.available_node_types.items():
        is_head = name == profile.head_node_type
        most = profile.max_workers * (not is_head) if kind.max_workers is None else kind.max_workers
        if count := min(most, profile.max_workers) + is_head:
            groups.append(NodeGroup(name, count, kind.resources, is_head))
    return groups
