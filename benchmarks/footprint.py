"""`analyze` on a large file, the time to print help, and an idle server.

Run from the repository's root, on Linux: python -m benchmarks.footprint
"""

import base64
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter

from google.protobuf.json_format import MessageToJson
from msgspec import json
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.rig import cpu_seconds, export, memory_mb, serving, verdict
from benchmarks.traffic import Traffic
from tests.server import COMMAND, run

FILE_BYTES = 10**9
IDLE_SECONDS = 120  # two runs of the schedule
_ID = re.compile(r'((?:trace|[sS]pan)Id": ")([^"]+)')


def as_json_line(body: bytes) -> bytes:
    text = MessageToJson(ExportTraceServiceRequest.FromString(body), indent=None)
    return _ID.sub(lambda found: found[1] + base64.b64decode(found[2]).hex(), text).encode() + b"\n"


def large_file() -> bool:
    traffic, totals = Traffic(), Counter()
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
        while file.tell() < FILE_BYTES:
            file.writelines(map(as_json_line, traffic.requests(1_000)))
        file.flush()
        started = time.monotonic()
        command = [COMMAND, "analyze", file.name, "--format", "jsonl", "--level", "session"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE)
        for row in map(json.decode, process.stdout):
            if row["metric"] in traffic.totals:
                totals[row["metric"]] += row["value"]
        _, status, usage = os.wait4(process.pid, 0)
    assert (status, totals) == (0, traffic.totals)
    seconds, peak_mb = time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6
    return verdict(
        f"analyze on 1 GB ({traffic.spans:,} spans): {seconds:.0f} s, peak {peak_mb:,.0f} MB", peak_mb < 1500
    )


def help_time() -> bool:
    def once() -> float:
        started = time.monotonic()
        run("--help").check_returncode()
        return time.monotonic() - started

    seconds = statistics.median(once() for _ in range(9))
    return verdict(f"--help: {seconds:.2f} s", seconds < 0.5)


def idle_server() -> bool:
    with serving() as server:
        export(server.grpc, Traffic().requests(10_000))
        server.flush()
        time.sleep(10)
        before = cpu_seconds(server.process.pid)
        time.sleep(IDLE_SECONDS)
        share, mb = (cpu_seconds(server.process.pid) - before) / IDLE_SECONDS, memory_mb(server.process.pid)
    return verdict(f"An idle server that holds 10,000 spans: {share:.1%} of a core, {mb:.0f} MB", share < 0.01)


if __name__ == "__main__":
    sys.exit(not all([large_file(), help_time(), idle_server()]))
