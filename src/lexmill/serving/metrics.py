"""A replica's counts, in the format of Prometheus."""

from collections.abc import Iterable, Mapping
from types import SimpleNamespace

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest

Snapshot = list[Metric]


class Metrics:
    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        self.requests = Counter(
            "lexmill_requests", "Answered requests", ["route", "status"], registry=own
        )
        self.seconds = Histogram(
            "lexmill_request_seconds", "Time to answer", ["route"], registry=own
        )
        sizes = [2**n for n in range(9)]
        self.batches = Histogram(
            "lexmill_batch_items", "Items in a batch", buckets=sizes, registry=own
        )

    def snapshot(self) -> Snapshot:
        return list(self._registry.collect())


def exposition(snapshots: Mapping[str, Iterable[Metric]]) -> bytes:
    """Of all replicas, each under the label `replica`."""
    merged: dict[str, Metric] = {}
    for replica, metrics in snapshots.items():
        for metric in metrics:
            own = merged.setdefault(
                metric.name, Metric(metric.name, metric.documentation, metric.type)
            )
            for sample in metric.samples:
                if not sample.name.endswith("_created"):
                    own.add_sample(sample.name, sample.labels | {"replica": replica}, sample.value)
    return generate_latest(SimpleNamespace(collect=merged.values))
