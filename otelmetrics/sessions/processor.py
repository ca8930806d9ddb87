"""Moves spans from the inbox through the session buffer to the sinks."""

import asyncio
import time
from collections.abc import Collection
from itertools import count

from otelmetrics import health
from otelmetrics.ingest.inbox import Inbox
from otelmetrics.sessions.buffer import SessionBuffer
from otelmetrics.sinks.delivery import deliver
from otelmetrics.sinks.publisher import Publisher, persistently
from otelmetrics.store.archive import StoreArchive
from otelmetrics.store.database import Database
from otelmetrics.store.sweep import save_watermark, stranded_traces, traces_out_of_step, unsettled_traces

# Each tick has a fixed cost in queries. So near its top rate a processor rests longer, and takes larger batches.
REST_SECONDS = 1.0
BUSY_REST_SECONDS = 2.0
BUSY_TICK_SECONDS = 1.5
PASSING_SECONDS = 1.0  # of work, after which the services that send little are let past it
MOST_PASSES = 30  # in one tick


class Processor:
    def __init__(self, inbox: Inbox, buffer: SessionBuffer, database: Database, publisher: Publisher) -> None:
        self._inbox = inbox
        self._buffer = buffer
        self._database = database
        self._publisher = publisher
        self._turn = asyncio.Lock()
        self._working_since = time.monotonic()
        health.OPEN_SESSIONS.set_function(lambda: buffer.open_sessions)
        health.BUFFER_BYTES.set_function(lambda: buffer.size)

    async def run(self) -> None:
        while True:
            async with self._turn:
                started = time.monotonic()
                taken = await self._store_spans()
                await self._write_rows()
            if taken < 0.75 * self._buffer.batch_bytes:  # else more is likely to be waiting
                busy = time.monotonic() - started > BUSY_TICK_SECONDS
                await asyncio.sleep(BUSY_REST_SECONDS if busy else REST_SECONDS)
                if not busy:
                    self._working_since = time.monotonic()

    async def flush(self, *, close_all: bool = True) -> None:
        """Returns once all that is acknowledged has rows, which with `close_all` are final."""
        is_stored = await deliver("inbox", self._inbox.mark)
        async with self._turn:
            while not is_stored():
                if not await self._store_spans():
                    await asyncio.sleep(0.05)
                if not is_stored():
                    await self._write_rows()
            await self._write_rows(close_all=close_all)

    async def close(self, session_ids: list[str]) -> None:
        async with self._turn:
            self._buffer.close_soon(session_ids)
            await self._write_rows()

    async def close_sessions(self) -> None:
        async with self._turn:
            await self._write_rows(close_all=True)

    async def settle_races(self, *, close_all: bool = True) -> None:
        """Mends the sessions that two replicas wrote at once, without waiting for the sweep."""
        async with self._turn:
            self._buffer.revisit(await persistently(lambda: traces_out_of_step(self._database)))
            await self._write_rows(close_all=close_all)

    async def sweep(self, settle_seconds: float) -> None:
        """Repairs what a crash, or a race between replicas, left behind."""
        trace_ids, watermark = await persistently(lambda: unsettled_traces(self._database, settle_seconds))
        stranded = await persistently(lambda: stranded_traces(self._database, settle_seconds))
        async with self._turn:
            self._buffer.revisit(trace_ids)
            self._buffer.revisit(stranded, doubted=True)
            await self._write_rows()
        await persistently(lambda: save_watermark(self._database, watermark))

    async def hide(self, session_ids: Collection[str]) -> None:
        """Deletes sessions as far as any reader can tell, and leaves them to be erased."""
        async with self._turn:
            await persistently(lambda: StoreArchive(self._database).mark_deleted(session_ids))
            await self._publisher.revision(
                await persistently(lambda: self._buffer.recompute(session_ids, time.monotonic()))
            )

    async def _store_spans(self) -> int:
        parts = await deliver("inbox", lambda: self._inbox.take(self._buffer.batch_bytes))
        if parts:
            await persistently(lambda: self._buffer.add(parts, time.monotonic(), self._inbox.decode))
        await deliver("inbox", self._inbox.release)
        return sum(map(len, parts))

    async def _write_rows(self, *, close_all: bool = False) -> None:
        now = time.monotonic()
        for step in count():
            # What passes can give the next step more to do, so there has to be an end to it.
            if step < MOST_PASSES and not close_all:
                await self._let_others_pass()
            if not (revision := await persistently(lambda: self._buffer.refresh(now, close_all=close_all))):
                break
            await self._publisher.revision(revision)
        await self._publisher.confirm(at_once=close_all)

    async def _let_others_pass(self) -> None:
        if time.monotonic() - self._working_since > PASSING_SECONDS and (parts := self._inbox.take_ahead()):
            if revision := await persistently(lambda: self._buffer.hurry(parts, time.monotonic())):
                await self._publisher.revision(revision)
            self._working_since = time.monotonic()
