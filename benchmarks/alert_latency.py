"""Time from the arrival of a session's fourth identical tool failure to its alert at a webhook.

Run from the repository's root: python -m benchmarks.alert_latency
"""

import random
import statistics
import sys
import tempfile
import time

from tests.alerts.hook import Hook
from tests.alerts.rig import failures
from tests.server import Server, eventually
from tests.spans import request

ROUNDS = 20
LIMIT_SECONDS = 3


def measure(server: Server, hook: Hook, number: int, pause: float) -> float:
    *early, fourth = failures(2, 3, 4, 5, parent=1, trace=number, session=f"session-{number}")
    server.send(request(*early))
    time.sleep(pause)  # so that the fourth arrives at any point of the processor's tick
    assert len(hook.taken) == number - 1, "an alert came early, or twice"
    sent = time.monotonic()
    server.send(request(fourth))
    eventually(lambda: len(hook.taken) == number)
    assert (hook.taken[-1]["rule"], hook.taken[-1]["span_id"]) == ("retry_explosion", fourth.span_id.hex())
    return hook.times[-1] - sent


def main() -> int:
    pauses = random.Random(1)
    with (
        tempfile.TemporaryDirectory() as folder,
        Hook() as hook,
        Server(folder, env={"OTELMETRICS_ALERTS__WEBHOOK_URL": hook.url}) as server,
    ):
        server.flush()  # waits for the store to open
        seconds = [measure(server, hook, number, pauses.uniform(0, 2)) for number in range(1, ROUNDS + 1)]
        server.flush()
        assert server.terminate() == 0
        assert len(hook.taken) == ROUNDS, "an alert fired again when its session closed"
    print(f"{ROUNDS} alerts: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s")
    return max(seconds) >= LIMIT_SECONDS


if __name__ == "__main__":
    sys.exit(main())
