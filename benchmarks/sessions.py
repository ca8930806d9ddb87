"""One very long session, and very many open ones.

Run from the repository's root, on Linux: python -m benchmarks.sessions
"""

import sys
import time
from collections.abc import Iterator

from benchmarks.rig import check_totals, cpu_seconds, export, memory_mb, serving, verdict
from benchmarks.traffic import Traffic
from otelmetrics.config.limits import LimitSettings
from tests.spans import agent, chat, request, tool

SHORT, LONG = 5_000, 50_000
SPANS_A_SECOND, SPANS_A_REQUEST = 500, 100
OPEN_SESSIONS = 100_000


def one_run(spans: int) -> Iterator[bytes]:
    """A single trace at a steady rate, with its root last."""
    for first in range(2, spans + 2, SPANS_A_REQUEST):
        steps = (
            tool(number, f"tool-{number % 7}", arguments=str(number), result="done", parent=1, session="long")
            if number % 2
            else chat(number, user="Go on", answer="Working", parent=1, session="long")
            for number in range(first, first + SPANS_A_REQUEST)
        )
        yield request(*steps).SerializeToString()
        time.sleep(SPANS_A_REQUEST / SPANS_A_SECOND)
    yield request(agent(1, end=spans + 3, session="long")).SerializeToString()


def long_session_cpu(spans: int) -> float:
    with serving() as server:
        server.send(request(chat(1, trace=2)))
        server.flush()
        before = cpu_seconds(server.process.pid)
        export(server.grpc, one_run(spans))
        server.flush()
        cpu = cpu_seconds(server.process.pid) - before
        check_totals(server, 2, {"span_count": spans + 2, "tool_calls": spans // 2})
    return cpu


def many_open() -> bool:
    traffic, bound = Traffic(), LimitSettings().buffer_bytes / 1e6
    with serving("--session-idle", 3600) as server:
        export(server.grpc, traffic.requests(2_000))
        server.flush()
        idle_mb, warm, most_held = memory_mb(server.process.pid), traffic.sessions, 0.0
        while traffic.sessions - warm < OPEN_SESSIONS:
            export(server.grpc, traffic.requests(10_000))
            most_held = max(most_held, server.series("otelmetrics_buffer_bytes") / 1e6)
        server.flush()
        peak_mb = memory_mb(server.process.pid, peak=True)
        evicted = server.series('otelmetrics_closed_sessions_total{reason="evicted"}')
        check_totals(server, traffic.sessions, traffic.totals)
    return verdict(
        f"{traffic.sessions - warm:,} sessions that never go idle: at most {most_held:.0f} MB in a buffer of "
        f"{bound:.0f} MB, {evicted:,.0f} evicted, none lost; the process went from {idle_mb:.0f} to {peak_mb:.0f} MB",
        most_held <= bound,
    )


def results() -> Iterator[bool]:
    short, long = long_session_cpu(SHORT), long_session_cpu(LONG)
    figure = f"One session of {LONG:,} spans: {long:.1f} s of CPU, {long / short:.1f} times that of {SHORT:,}"
    yield verdict(figure, long <= 15 * short)
    yield many_open()


if __name__ == "__main__":
    sys.exit(not all(list(results())))
