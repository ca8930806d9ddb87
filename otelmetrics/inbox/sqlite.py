"""The inbox of one machine: a SQLite queue with one entry for each request."""

from collections.abc import Callable
from pathlib import Path

from otelmetrics.health import INBOX_AGE, INBOX_DEPTH
from otelmetrics.model.span import Part, encode_part
from otelmetrics.queue import DurableQueue


class SqliteInbox:
    def __init__(self, path: Path, *, max_bytes: int) -> None:
        self._queue = DurableQueue(path, max_bytes=max_bytes)

    @property
    def ready(self) -> bool:
        return self._queue.open

    async def start(self) -> None:
        await self._queue.start()
        INBOX_DEPTH.set_function(lambda: self._queue.size)
        INBOX_AGE.set_function(lambda: self._queue.age)

    async def stop(self) -> None:
        await self._queue.stop()

    async def append(self, parts: list[Part]) -> None:
        if parts:
            await self._queue.append(b"\n".join(map(encode_part, parts)))

    async def take(self, max_bytes: int) -> list[bytes]:
        return [part for entry in await self._queue.take(max_bytes) for part in entry.split(b"\n")]

    async def release(self) -> None:
        await self._queue.release()

    async def mark(self) -> Callable[[], bool]:
        return self._queue.mark()
