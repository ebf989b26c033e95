"""Writes metrics in Prometheus' text format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from dure.telemetry.metrics import BUCKETS_S, Counter, Gauge, Histogram


@dataclass
class _Scrape:
    counters: Sequence[Counter]
    histograms: Sequence[Histogram]
    gauges: Sequence[Gauge]

    def collect(self) -> Iterator[Metric]:
        yield from REGISTRY.collect()  # the process's own, and any that an agent's code defines
        for counter in self.counters:
            counts = CounterMetricFamily(counter.name, counter.meaning, labels=[counter.label])
            for labelled, count in list(counter.values.items()):
                counts.add_metric([labelled], count)
            yield counts
        bounds = [*map(str, BUCKETS_S), "+Inf"]
        for each in self.histograms:
            spread = HistogramMetricFamily(each.name, each.meaning, labels=[each.label])
            for labelled, buckets in list(each.counts.items()):
                running = list(zip(bounds, accumulate(buckets), strict=True))
                spread.add_metric([labelled], running, each.sums[labelled])
            yield spread
        for gauge in self.gauges:
            readings = GaugeMetricFamily(gauge.name, gauge.meaning, labels=gauge.labels)
            for labels, value in gauge.values.items():
                readings.add_metric(labels, value)
            yield readings


def expose(
    counters: Sequence[Counter], histograms: Sequence[Histogram], gauges: Sequence[Gauge]
) -> bytes:
    return generate_latest(_Scrape(counters, histograms, gauges))
