"""Runs each benchmark in a process of its own, and fails if any misses its target or finds a wrong row."""

import subprocess
import sys

NAMES = (
    "throughput",
    "plain",
    "guards",
    "sessions",
    "isolation",
    "latency",
    "footprint",
    "sidecar",
    "alert_latency",
    "alert_windows",
    "breakdown",
    "problems",
    "search",
    "risk",
    "population",
    "page",
)
SIMULATIONS = ("drift", "compare")

failed = []
for name in NAMES + SIMULATIONS:
    print(f"\n{name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"\nFailed: {', '.join(failed)}" if failed else 0)
