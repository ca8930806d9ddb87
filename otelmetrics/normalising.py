"""From a request's bytes to redacted parts: at once if it is small, else in a thread or, in a rush, on another core."""

import asyncio
import logging
import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from otelmetrics import health
from otelmetrics.config.telemetry import TelemetrySettings
from otelmetrics.dialects import Normalizer
from otelmetrics.ingest.otlp import Body, Receipt, Undecodable, decode
from otelmetrics.model.span import Part, received_part

log = logging.getLogger(__name__)

INLINE_BYTES = 32 << 10  # less costs less to read than to hand to a thread
THREADS = 3  # so that a huge request holds up no other. They share one core, so more would only take more memory.
RUSH = 8  # how many more requests must have found another being read than found none
MOST_PROCESSES = 3  # by then the rest of the work is the limit
PLACES_A_PROCESS = 4  # waiting for one is better than taking the core that sessions need
LARGEST_APART = 16 << 20  # so that the wait is short
REST_SECONDS = 60
MEMORY_A_PROCESS = 1 << 30  # of a container's limit, most of which the main process may need
_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")


class Normalising:
    def __init__(self, settings: TelemetrySettings, processes: int | None) -> None:
        self._normalizer = Normalizer(settings)
        self._settings = pickle.dumps(settings)
        self._threads = ThreadPoolExecutor(THREADS, "normalise")
        self._processes = spare_cores() if processes is None else processes
        self._pool: ProcessPoolExecutor | None = None
        self._in_processes = self._reading = self._rush = 0
        self._resting_until = 0.0

    async def read(self, body: Body) -> tuple[list[Part], Receipt]:
        """Raises `Undecodable`."""
        if len(body.data) <= INLINE_BYTES and not self._normalizer.runs_patterns:
            return _read(self._normalizer, body)
        self._rush = min(self._rush + 1, 2 * RUSH) if self._reading else max(self._rush - 1, 0)
        self._reading += 1
        try:
            if self._rush >= RUSH and self._has_room_apart(body):
                try:
                    return await self._in_process(body)
                except Undecodable:
                    raise
                except Exception as error:
                    self._rest(error)
            return await asyncio.wrap_future(self._threads.submit(_read, self._normalizer, body))
        finally:
            self._reading -= 1

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(wait=False)

    def _has_room_apart(self, body: Body) -> bool:
        has_place = self._in_processes < PLACES_A_PROCESS * self._processes
        return has_place and len(body.data) <= LARGEST_APART and time.monotonic() >= self._resting_until

    async def _in_process(self, body: Body) -> tuple[list[Part], Receipt]:
        if not self._pool:
            os.environ["PYTHONSAFEPATH"] = "1"  # or they would import from whichever folder we were started in
            self._pool = ProcessPoolExecutor(self._processes, multiprocessing.get_context("spawn"), _follow_parent)
        self._in_processes += 1
        try:
            reading = self._pool.submit(_read_apart, self._settings, body)
            encoded, receipt, unrecognised = await asyncio.wrap_future(reading)
        finally:
            self._in_processes -= 1
        health.UNRECOGNISED.inc(unrecognised)
        return await asyncio.to_thread(list, map(received_part, encoded)), receipt

    def _rest(self, error: Exception) -> None:
        if time.monotonic() >= self._resting_until:
            log.warning("A process that reads requests failed with %s. Threads stand in.", type(error).__name__)
        self._resting_until = time.monotonic() + REST_SECONDS
        self.stop()


def spare_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # there is no limit
        cores = min(cores, 1 + int(_MEMORY_LIMIT.read_text()) // MEMORY_A_PROCESS)
    return min(cores - 1, MOST_PROCESSES)


def _read(
    normalizer: Normalizer, body: Body, unrecognised: Callable[[int], None] = health.UNRECOGNISED.inc
) -> tuple[list[Part], Receipt]:
    decoded = decode(body.data, body.signal, json=body.json)
    received = decoded.accepted + decoded.rejected.total()
    parts = normalizer.parts(decoded.request, decoded.rejected, unrecognised)
    return parts, Receipt(received - decoded.rejected.total(), decoded.rejected)


def _follow_parent() -> None:
    """Ctrl-C reaches every process of a terminal, and `kill -9` only the parent."""

    def end_with_it() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_it, daemon=True).start()


def _read_apart(settings: bytes, body: Body) -> tuple[list[bytes], Receipt, int]:
    """In another process, whose counters nobody reads."""
    unrecognised: list[int] = []
    parts, receipt = _read(_normalizer(settings), body, unrecognised.append)
    return [part.encoded for part in parts], receipt, sum(unrecognised)


@lru_cache(1)
def _normalizer(settings: bytes) -> Normalizer:
    return Normalizer(pickle.loads(settings))
