"""How soon small requests are acknowledged, and how soon an acknowledged span has a row.

Run from the repository's root, on Linux: python -m benchmarks.latency
"""

import asyncio
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.rig import CHANNEL_OPTIONS, EXPORT, check_totals, export, p99, serving, verdict
from benchmarks.traffic import SPANS_A_REQUEST, Traffic
from otelmetrics.config.settings import Settings
from otelmetrics.store.opening import open_store
from tests.spans import request

CLIENTS, SMALL_SPANS, SPANS_EACH = 50, 60_000, 3
SECONDS_AT_HALF_RATE = 45


def spans_in(body: bytes) -> list:
    groups = ExportTraceServiceRequest.FromString(body).resource_spans
    return [span for group in groups for scoped in group.scope_spans for span in scoped.spans]


async def acknowledgement_seconds(address: str, bodies: list[bytes]) -> list[float]:
    waiting, seconds = iter(bodies), []

    async def client() -> None:
        own_connection = [*CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
        async with grpc.aio.insecure_channel(address, own_connection) as channel:
            call = channel.unary_unary(EXPORT)
            for body in waiting:
                started = time.monotonic()
                await call(body)
                seconds.append(time.monotonic() - started)

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return seconds


def small_requests() -> bool:
    traffic = Traffic()
    spans = [span for body in traffic.requests(SMALL_SPANS) for span in spans_in(body)]
    bodies = [request(*spans[at : at + SPANS_EACH]).SerializeToString() for at in range(0, len(spans), SPANS_EACH)]
    with serving() as server:
        server.flush()
        started = time.monotonic()
        seconds = asyncio.run(acknowledgement_seconds(server.grpc, bodies))
        rate = len(bodies) / (time.monotonic() - started)
        server.flush()
        check_totals(server, traffic.sessions, traffic.totals)
    return verdict(
        f"{CLIENTS} clients, {SPANS_EACH} spans each: {rate:,.0f} requests a second, p99 {p99(seconds):.3f} s"
    )


def top_rate() -> float:
    traffic = Traffic()
    with serving() as server:
        server.flush()
        started = time.monotonic()
        export(server.grpc, traffic.requests(200_000))
        server.flush()
        return traffic.spans / (time.monotonic() - started)


def freshness() -> bool:
    rate, traffic = top_rate() / 2, Traffic()
    acknowledged: dict[str, float] = {}  # by one trace of each request

    def paced() -> Iterator[bytes]:
        started = time.monotonic()
        for body in traffic.requests(round(rate * SECONDS_AT_HALF_RATE)):
            trace_id = spans_in(body)[-1].trace_id.hex()
            yield body
            acknowledged[trace_id] = time.monotonic()
            time.sleep(max(0, started + (traffic.spans + SPANS_A_REQUEST) / rate - time.monotonic()))

    delays = []
    with serving() as server, open_store(Settings(data_dir=server.data_dir)) as store, ThreadPoolExecutor(1) as thread:
        sending = thread.submit(export, server.grpc, paced())
        while not sending.done() or acknowledged:
            time.sleep(0.1)
            if waiting := tuple(acknowledged):
                readable = store.column(
                    "SELECT DISTINCT trace_id FROM spans WHERE trace_id IN %(ids)s", {"ids": waiting}
                )
                delays += (time.monotonic() - acknowledged.pop(each) for each in readable)
        sending.result()
        server.flush()
        check_totals(server, traffic.sessions, traffic.totals)
    return verdict(f"To a readable span row at {rate:,.0f} spans a second: p99 {p99(delays):.2f} s", p99(delays) < 3)


if __name__ == "__main__":
    sys.exit(not all([small_requests(), freshness()]))
