"""Whichever core reads a request, its parts are the same."""

import asyncio
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count

import httpx
import pytest

from otelmetrics import health, normalising
from otelmetrics.config.telemetry import TelemetrySettings
from otelmetrics.ingest.otlp import Body, Hollow, Undecodable
from otelmetrics.normalising import RUSH, Normalising, spare_cores
from tests.server import Server, eventually
from tests.spans import chat, parts_of, request, span

SETTINGS = {"redact": [r"\bAda\b"], "hash_key": "0123456789abcdef" * 4}
with_pgrep = pytest.mark.skipif(not shutil.which("pgrep"), reason="it needs pgrep")


def helpers(parent=None):
    return list(map(int, subprocess.getoutput(f"pgrep -P {parent or os.getpid()} -f 'spawn[_]main'").split()))


def valid(trace):
    return chat(1, user=f"Ada asks {trace}", trace=trace), span(2, trace=trace)


def sent(trace):
    return request(*valid(trace), span(0, trace=trace))


async def rush(reader):
    traces = range(1, 2 * RUSH)
    found = await asyncio.gather(*(reader.read(Body(sent(each).SerializeToString(), "traces")) for each in traces))
    for trace, (parts, receipt) in zip(traces, found, strict=True):
        expected = parts_of(request(*valid(trace)), **SETTINGS)
        assert (parts, [part.encoded for part in parts]) == (expected, [part.encoded for part in expected])
        assert receipt == (2, {"span_id": 1})
        assert b"Ada" not in parts[0].encoded


@with_pgrep
async def test_a_rush_is_shared_with_another_process_and_outlives_it(tmp_path, monkeypatch, caplog):
    (tmp_path / "multiprocessing.py").write_text("raise SystemExit('a file in the working folder was run')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONSAFEPATH", "")
    reader = Normalising(TelemetrySettings(**SETTINGS), 1)
    for trace in range(1, 2 * RUSH):
        await reader.read(Body(sent(trace).SerializeToString(), "traces"))
    assert helpers() == []

    before = health.REGISTRY.get_sample_value("otelmetrics_unrecognised_spans_total")
    await rush(reader)
    (helper,) = helpers()
    # Each request's plain span is counted once as it is read, and once more for what is expected.
    assert health.REGISTRY.get_sample_value("otelmetrics_unrecognised_spans_total") - before == 2 * (2 * RUSH - 1)

    os.kill(helper, signal.SIGINT)
    await rush(reader)
    assert helpers() == [helper]

    hollow = request(span(1)).SerializeToString() + b"\n\0" * 500_000
    for data, error in ((b"\xff" * 99, Undecodable), (hollow, Hollow)):
        with pytest.raises(error, match=r"not OTLP|nothing in them"):
            await reader.read(Body(data, "traces"))

    os.kill(helper, signal.SIGSTOP)
    asyncio.get_running_loop().call_later(0.2, os.kill, helper, signal.SIGKILL)
    await rush(reader)
    assert (helpers(), caplog.text.count("Threads stand in")) == ([], 1)


@with_pgrep
async def test_no_process_is_started_where_none_is_allowed():
    await rush(Normalising(TelemetrySettings(**SETTINGS), 0))
    assert helpers() == []


@with_pgrep
@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_server_that_ends_in_a_rush_loses_nothing_and_leaves_no_process(tmp_path, ending):
    env, traces, acknowledged = {"OTELMETRICS_LIMITS__NORMALISING_PROCESSES": "1"}, count(1), set()

    def send_until_it_ends(server):
        with suppress(httpx.TransportError):
            for trace in traces:
                if server.post(request(*(chat(n, trace=trace) for n in range(1, 300)))).is_success:
                    acknowledged.add(f"{trace:032x}")

    with Server(tmp_path, env=env) as server, ThreadPoolExecutor() as threads:
        sending = [threads.submit(send_until_it_ends, server) for _ in range(4)]
        (helper,) = eventually(lambda: helpers(server.process.pid))
        enough = len(acknowledged) + 30
        eventually(lambda: len(acknowledged) > enough)
        if ending == signal.SIGINT:  # as a terminal sends it
            os.kill(helper, ending)
        server.process.send_signal(ending)
        assert server.process.wait() == (0 if ending == signal.SIGINT else -ending), server.log
        wait(sending)
        eventually(lambda: subprocess.getoutput(f"ps -o stat= -p {helper}").strip()[:1] in ("", "Z"))

        server.start().flush()
        stored = {row["session_id"] for row in server.rows(level="session", metric="llm_calls") if row["value"] == 299}
        assert acknowledged <= stored and "Traceback" not in server.log


@pytest.mark.parametrize(
    ("cores", "limit", "spare"), [(1, "max", 0), (2, "max", 1), (64, "max", 3), (64, 512 << 20, 0), (64, 1536 << 20, 1)]
)
def test_processes_fit_the_cores_and_the_containers_memory(cores, limit, spare, tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(normalising, "_MEMORY_LIMIT", tmp_path / "memory.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)), raising=False)
    assert spare_cores() == spare
