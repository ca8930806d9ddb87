"""How soon the sidecar of deploy/kubernetes/sidecar.yaml is ready, and the memory that it holds when idle.

Run from the repository's root, on Linux: python -m benchmarks.sidecar
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.rig import cpu_seconds, memory_mb
from tests.clickhouse_front import Front
from tests.deploy.containers import SECRET, from_manifests
from tests.deploy.render import plain_sidecar

ROUNDS = 5
IDLE_SECONDS = 5
LIMIT_SECONDS = 3
LIMIT_MB = 150


class Start(NamedTuple):
    seconds: float
    cpu_seconds: float
    idle_mb: float


def measure(folder: Path, clickhouse_url: str) -> Start:
    sidecar = from_manifests(folder, plain_sidecar(), "agent", {"http://clickhouse:8123": clickhouse_url})
    started = time.monotonic()
    with sidecar:
        seconds, cpu = time.monotonic() - started, cpu_seconds(sidecar.process.pid)
        sidecar.flush()  # it is ready before it has reached ClickHouse, and the driver's memory counts too
        time.sleep(IDLE_SECONDS)
        return Start(seconds, cpu, memory_mb(sidecar.process.pid))


def main() -> int:
    with (
        tempfile.TemporaryDirectory() as folder,
        Front(Path(folder, "clickhouse"), login=f"otelmetrics:{SECRET['clickhouse-password']}") as front,
    ):
        url = front.new_database_url()
        seconds, cpu, mb = zip(*(measure(Path(folder, str(number)), url) for number in range(ROUNDS)), strict=True)
    ready = statistics.median(seconds)
    print(f"Ready in {ready:.2f} s, with {statistics.median(cpu):.2f} s of CPU (medians of {ROUNDS} starts)")
    print(f"Idle in {max(mb):.0f} MB resident (the most of {ROUNDS})")
    return ready > LIMIT_SECONDS or max(mb) >= LIMIT_MB


if __name__ == "__main__":
    sys.exit(main())
