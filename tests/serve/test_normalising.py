"""Whichever core reads a request, its parts are the same."""

import asyncio
import os
import shutil
import signal
import subprocess

import pytest

from otelmetrics import health, normalising
from otelmetrics.config.telemetry import TelemetrySettings
from otelmetrics.ingest.otlp import Body, Hollow, Undecodable
from otelmetrics.normalising import RUSH, Normalising, spare_cores
from tests.spans import chat, parts_of, request, span

SETTINGS = {"redact": [r"\bAda\b"], "hash_key": "0123456789abcdef" * 4}
with_pgrep = pytest.mark.skipif(not shutil.which("pgrep"), reason="it needs pgrep")


def helpers():
    return list(map(int, subprocess.getoutput(f"pgrep -P {os.getpid()} -f 'anyio[.]to_process'").split()))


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
    (tmp_path / "anyio.py").write_text("raise SystemExit('a file in the working folder was run')")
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

    hollow = request(span(1)).SerializeToString() + b"\n\0" * 500_000
    for data, error in ((b"\xff" * 99, Undecodable), (hollow, Hollow)):
        with pytest.raises(error, match=r"not OTLP|nothing in them"):
            await reader.read(Body(data, "traces"))

    os.kill(helper, signal.SIGSTOP)
    asyncio.get_running_loop().call_later(0.2, os.kill, helper, signal.SIGKILL)
    await rush(reader)
    assert helper not in helpers() and caplog.text.count("threads stand in") == 1


@with_pgrep
async def test_no_process_is_started_where_none_is_allowed():
    await rush(Normalising(TelemetrySettings(**SETTINGS), 0))
    assert helpers() == []


@pytest.mark.parametrize(
    ("cores", "limit", "spare"), [(1, "max", 0), (2, "max", 1), (64, "max", 3), (64, 512 << 20, 0), (64, 1536 << 20, 1)]
)
def test_processes_fit_the_cores_and_the_containers_memory(cores, limit, spare, tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(normalising, "_MEMORY_LIMIT", tmp_path / "memory.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)), raising=False)
    assert spare_cores() == spare
