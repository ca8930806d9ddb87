"""How long a healthy app waits for its rows while another misbehaves.

Run from the repository's root, on Linux: python -m benchmarks.isolation [FAULT...]
"""

import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.plain import plain_requests
from benchmarks.rig import cpu_seconds, export, memory_mb, serving, verdict
from tests.alerts.hook import Hook
from tests.server import Server, eventually
from tests.spans import EPOCH, agent, chat, request, tool

LIMIT_SECONDS = 5
SPANS, ALERTS, DELETIONS = 200_000, 5_000, 20
SLOW_WEBHOOK_SECONDS = 0.25
STUCK_PLUGIN = """
import time
from otelmetrics import metric

@metric("asks_a_service", description="It never hears back about one app's sessions.")
def asks_a_service(session):
    time.sleep(3600 * (session.service == "bad"))
    return 1
"""

Fault = Iterator[tuple[Server, Callable[[], object]]]
_traces = itertools.count(1 << 100)


def turns(count: int, session: Callable[[int], str], error: str | None = None) -> list[bytes]:
    """Of five spans each, a thousand spans to a request."""
    now = time.time() - EPOCH / 1e9 - 600

    def turn(number: int) -> list:
        trace, start = next(_traces), now + number / 1000
        calls = [
            tool(n, arguments="{}" if error else str(n), trace=trace, parent=1, start=start + n, error=error)
            for n in range(2, 6)
        ]
        return [*calls, agent(1, trace=trace, session=session(number), start=start, end=start + 7)]

    batches = (itertools.chain(*map(turn, range(first, first + 200))) for first in range(0, count, 200))
    return [request(*spans, service="bad").SerializeToString() for spans in batches]


def sent(server: Server, bodies: list[bytes]) -> None:
    export(server.grpc, bodies)
    eventually(lambda: not server.series("otelmetrics_inbox_depth"), 600)
    server.flush()


@contextmanager
def one_session_id() -> Fault:
    bodies = turns(SPANS // 5, lambda _: "default")
    with serving() as server:
        yield server, lambda: sent(server, bodies)
        assert total(server, "sum(tool_calls)") == SPANS * 4 / 5


@contextmanager
def one_trace() -> Fault:
    """A span that is never ended makes one trace of all that the app does."""
    trace, now = next(_traces), time.time() - EPOCH / 1e9 - 600
    calls = [tool(n, arguments=str(n), trace=trace, parent=1, start=now + n / 1000) for n in range(2, SPANS + 2)]
    bodies = [request(*calls[at : at + 1000], service="bad").SerializeToString() for at in range(0, SPANS, 1000)]
    with serving() as server:
        yield server, lambda: sent(server, bodies)
        assert total(server, "sum(tool_calls)") == SPANS


@contextmanager
def deletions() -> Fault:
    with serving() as server, ThreadPoolExecutor(4) as threads:
        export(server.grpc, turns(10_000, "session-{}".format))
        server.flush()

        def delete(number: int) -> None:
            server.client.delete(f"/api/v1/sessions/session-{number}").raise_for_status()

        yield server, lambda: list(threads.map(delete, range(DELETIONS)))
        assert total(server, "count()") == 10_000 - DELETIONS


@contextmanager
def alert_storm() -> Fault:
    bodies = turns(ALERTS, "session-{}".format, error="timed out")
    with Hook() as hook:
        hook.delay = SLOW_WEBHOOK_SECONDS
        env = {"OTELMETRICS_ALERTS__WEBHOOK_URL": hook.url, "OTELMETRICS_ALERTS__RULES__RETRY_EXPLOSION": "on"}
        with serving(**env) as server:
            yield server, lambda: (sent(server, bodies), eventually(lambda: len(hook.taken) > 40))
            assert server.series('otelmetrics_alerts_total{rule="retry_explosion"}') == ALERTS


@contextmanager
def plain_traces() -> Fault:
    bodies = list(plain_requests())
    with serving() as server:
        yield server, lambda: sent(server, bodies * 3)


@contextmanager
def stuck_plugin() -> Fault:
    with tempfile.TemporaryDirectory() as folder:
        (plugin := Path(folder, "stuck.py")).write_text(STUCK_PLUGIN)
        with serving(OTELMETRICS_METRICS__PLUGINS=f'["{plugin}"]') as server:
            yield server, lambda: sent(server, turns(1_000, "session-{}".format))
            assert total(server, "count()") == 1_000


def total(server: Server, figure: str) -> float:
    reply = server.client.get("/api/v1/breakdown", params={"figure": figure, "where": "service=bad"})
    return reply.raise_for_status().json()["groups"][0]["figures"][figure]["value"]


def wait_for_rows(server: Server) -> float:
    """From before a span is sent until its session can be read."""
    trace, started = next(_traces), time.monotonic()
    server.send(request(chat(1, trace=trace, session=f"s{trace}", start=time.time() - EPOCH / 1e9), service="healthy"))
    while not server.client.get(f"/api/v1/sessions/s{trace}").is_success:
        time.sleep(0.2)
    return time.monotonic() - started


def longest_wait(name: str) -> bool:
    with FAULTS[name]() as (server, misbehave), ThreadPoolExecutor(1) as thread:
        wait_for_rows(server)
        cpu, misbehaving, waits = cpu_seconds(server.process.pid), thread.submit(misbehave), []
        while not misbehaving.done():
            waits.append(wait_for_rows(server))
        misbehaving.result()
        cpu, peak = cpu_seconds(server.process.pid) - cpu, memory_mb(server.process.pid, peak=True)
    figure = f"{name}: the longest of {len(waits)} waits is {max(waits):.1f} s; {cpu:.0f} s of CPU, peak {peak:,.0f} MB"
    return verdict(figure, max(waits) < LIMIT_SECONDS)


FAULTS = {
    each.__name__: each for each in (one_session_id, one_trace, deletions, alert_storm, plain_traces, stuck_plugin)
}

if __name__ == "__main__":
    sys.exit(not all(list(map(longest_wait, sys.argv[1:] or FAULTS))))
