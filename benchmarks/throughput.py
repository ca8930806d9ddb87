"""CPU a span against the cost of decoding it: at two sizes, with Kafka, on several cores, and beside a Collector.

Run from the repository's root, on Linux: python -m benchmarks.throughput
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import yaml

from benchmarks.rig import check_totals, cpu_seconds, export, memory_mb, serving, verdict
from benchmarks.traffic import Traffic, floor_seconds
from otelmetrics.normalising import spare_cores
from tests.kafka import ROOT, Broker, mock_cluster
from tests.ports import free_address

SPANS, MANY_SPANS, WARM_UP_SPANS = 100_000, 1_000_000, 2_000
COLLECTOR = ROOT / ".tools/collector/otelcol"
GROUPING_SECONDS = 5
SENDERS = 4


@dataclass
class Cost:
    cpu: float  # seconds a span, as is `wall`
    wall: float
    floor: float
    peak_mb: float

    @property
    def ratio(self) -> float:
        return self.cpu / self.floor

    def __str__(self) -> str:
        return (
            f"{self.ratio:.1f} times the floor of {self.floor * 1e6:.1f} us, {1 / self.cpu:,.0f} spans a CPU second, "
            f"{1 / self.wall:,.0f} a second, peak {self.peak_mb:,.0f} MB"
        )


def floor() -> float:
    return statistics.mean(map(floor_seconds, Traffic().requests(10_000)))


def ours(spans: int, *flags: str) -> Cost:
    traffic = Traffic()
    with serving(*flags) as server:
        export(server.grpc, traffic.requests(WARM_UP_SPANS))
        server.flush()
        pid, warm = server.process.pid, traffic.spans
        cpu, started = cpu_seconds(pid), time.monotonic()
        export(server.grpc, traffic.requests(spans))
        server.flush()
        while server.series("otelmetrics_outbox_bytes"):
            time.sleep(0.1)
        cpu, wall, sent = cpu_seconds(pid) - cpu, time.monotonic() - started, traffic.spans - warm
        peak = memory_mb(pid, peak=True)
        check_totals(server, traffic.sessions, traffic.totals)
    return Cost(cpu / sent, wall / sent, floor(), peak)


def with_kafka(spans: int) -> Cost:
    if not (ROOT / ".tools/kafka/libs").is_dir():
        with mock_cluster() as address:
            return ours(spans, "--kafka", address)
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(Path(folder))
        try:
            broker.start()
            return ours(spans, "--kafka", broker.address)
        finally:
            broker.kill()


def rate_of_several_senders(spans: int, processes: int) -> tuple[float, float]:
    """Spans a second, until they are acknowledged and until they have rows. The requests are made beforehand."""
    traffic = Traffic()
    bodies = iter(list(traffic.requests(spans)))
    with serving(OTELMETRICS_LIMITS__NORMALISING_PROCESSES=str(processes)) as server, ThreadPoolExecutor() as threads:
        server.flush()
        started = time.monotonic()
        list(threads.map(export, [server.grpc] * SENDERS, [bodies] * SENDERS))
        acknowledged = time.monotonic() - started
        server.flush()
        stored = time.monotonic() - started
        check_totals(server, traffic.sessions, traffic.totals)
    return traffic.spans / acknowledged, traffic.spans / stored


def collector(spans: int) -> Cost:
    """It groups spans by trace in memory and counts them by name. It reads no content, and stores nothing."""
    address, traffic = free_address(), Traffic()
    config = {
        "receivers": {"otlp": {"protocols": {"grpc": {"endpoint": address}}}},
        "processors": {"groupbytrace": {"wait_duration": f"{GROUPING_SECONDS}s"}},
        "connectors": {"spanmetrics": {"metrics_flush_interval": "1s"}},
        "exporters": {"nop": {}},
        "service": {
            "telemetry": {"metrics": {"level": "none"}, "logs": {"level": "error"}},
            "pipelines": {
                "traces": {"receivers": ["otlp"], "processors": ["groupbytrace"], "exporters": ["spanmetrics"]},
                "metrics": {"receivers": ["spanmetrics"], "exporters": ["nop"]},
            },
        },
    }
    with subprocess.Popen([COLLECTOR, "--config", f"yaml:{yaml.safe_dump(config)}"]) as process:
        try:
            export(address, traffic.requests(WARM_UP_SPANS))
            warm, cpu, started = traffic.spans, cpu_seconds(process.pid), time.monotonic()
            export(address, traffic.requests(spans))
            wall, sent = time.monotonic() - started, traffic.spans - warm
            time.sleep(GROUPING_SECONDS + 2)
            cpu, peak = cpu_seconds(process.pid) - cpu, memory_mb(process.pid, peak=True)
        finally:
            process.terminate()
    return Cost(cpu / sent, wall / sent, floor(), peak)


def results() -> Iterator[bool]:
    base = ours(SPANS)
    yield verdict(f"{SPANS:,} spans: {base}")
    kafka = with_kafka(SPANS)
    yield verdict(f"With Kafka: {kafka}; {kafka.cpu / base.cpu:.2f} times the CPU", kafka.cpu <= 1.3 * base.cpu)
    for processes in (0, spare_cores()):
        acknowledged, stored = rate_of_several_senders(2 * SPANS, processes)
        print(
            f"{SENDERS} senders, {processes} more processes: {acknowledged:,.0f} a second taken, {stored:,.0f} stored"
        )
    many = ours(MANY_SPANS)
    flat = many.cpu <= 1.25 * base.cpu and many.peak_mb < 1500
    yield verdict(f"{MANY_SPANS:,} spans: {many}; {many.cpu / base.cpu:.2f} times the CPU a span", flat)
    print(f"A Collector: {collector(SPANS) if COLLECTOR.exists() else 'not run; scripts/build-collector builds it'}")


if __name__ == "__main__":
    sys.exit(not all(list(results())))
