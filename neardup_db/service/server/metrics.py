"""The server's Prometheus metrics."""

from typing import Any, get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from neardup_db.index import Index
from neardup_db.results import Status
from neardup_db.service import wire

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Metrics:
    def __init__(self, index: Index) -> None:
        self._index, self._registry = index, CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "neardup", "registry": self._registry}
        ProcessCollector(registry=self._registry)
        self.requests = Counter("requests", "Requests answered.", ["call", "code"], **ours)
        self.seconds = Histogram(
            "request_seconds", "The time to answer.", ["call"], buckets=_SECONDS, **ours
        )
        self.replays = Counter("replays", "Repeated writes that got their first answer.", **ours)
        self.waiting = Gauge("writes_waiting", "Writes that are not yet committed.", **ours)
        self._verdicts = Counter("verdicts", "Verdicts given.", ["status"], **ours)
        self._documents = Gauge("documents", "Documents in the index.", **ours)
        self._bytes = Gauge("index_bytes", "The size of the index's file.", **ours)
        for status in get_args(Status):
            self._verdicts.labels(status)

    def count_verdicts(self, result: Any) -> None:
        for each in result if isinstance(result, list) else [result]:
            if isinstance(each, wire.Verdict):
                self._verdicts.labels(each.status).inc()

    def text(self) -> bytes:
        stats = self._index.stats()
        self._documents.set(stats.documents)
        self._bytes.set(stats.bytes)
        return generate_latest(self._registry)
