"""What Prometheus is told. Only the names of served models become labels, so no client can add a series."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, exposition
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from .responses import Response


class Buckets:
    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds, self._counts, self.total = bounds, [0] * (len(bounds) + 1), 0.0

    def add(self, value: float) -> None:
        self._counts[bisect.bisect_left(self._bounds, value)] += 1
        self.total += value

    def cumulative(self) -> list[tuple[str, float]]:
        return list(zip([*map(str, self._bounds), "+Inf"], itertools.accumulate(self._counts), strict=True))


class Tally:
    """One model's figures, as plain numbers. The library's own counters would cost as much as a small model's call."""

    def __init__(self) -> None:
        self.statuses: Counter[int] = Counter()
        self.seconds = Buckets([float(f"{factor}e{power}") for power in range(-4, 2) for factor in (1, 2.5, 5)])
        self.batches = Buckets([2.0**power for power in range(8)])
        self.queued = self.sequences = 0


class Metrics(Collector):
    """It has a registry of its own, so that several apps can live in one process."""

    def __init__(self, tallies: Mapping[str, Tally]) -> None:
        self._tallies, self._registry = tallies, CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def collect(self) -> Iterator[Metric]:
        requests = CounterMetricFamily("recaffe_requests", "Inference requests.", labels=["model", "status"])
        seconds = HistogramMetricFamily("recaffe_request_seconds", "From headers to a result.", labels=["model"])
        batches = HistogramMetricFamily("recaffe_batch_requests", "The requests in each call.", labels=["model"])
        queued = GaugeMetricFamily("recaffe_queued_requests", "Requests that wait or run.", labels=["model"])
        sequences = GaugeMetricFamily("recaffe_sequences", "Open sequences.", labels=["model"])
        for model, tally in self._tallies.items():
            for status, count in tally.statuses.items():
                requests.add_metric([model, str(status)], count)
            seconds.add_metric([model], tally.seconds.cumulative(), tally.seconds.total)
            batches.add_metric([model], tally.batches.cumulative(), tally.batches.total)
            queued.add_metric([model], tally.queued)
            sequences.add_metric([model], tally.sequences)
        yield from (requests, seconds, batches, queued, sequences)

    def response(self, accept: str) -> Response:
        encode, content_type = exposition.choose_encoder(accept)
        return Response(200, [(b"content-type", content_type.encode())], [encode(self._registry)])
