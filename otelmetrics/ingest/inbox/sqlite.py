"""The inbox of one machine: a SQLite queue with one entry for each request."""

from collections.abc import Callable
from pathlib import Path

from xxhash import xxh3_128_intdigest

from otelmetrics.health import INBOX_AGE, INBOX_DEPTH
from otelmetrics.ingest.inbox.overtaking import Overtaking
from otelmetrics.model.span import Part, decode_part
from otelmetrics.queue import DurableQueue

REMEMBERED_BYTES = 32 << 20


class SqliteInbox:
    def __init__(self, path: Path, *, max_bytes: int) -> None:
        self._queue = DurableQueue(path, max_bytes=max_bytes)
        # While the backlog is short, parts also wait in memory, which spares decoding them.
        self._remembered: dict[int, Part] = {}
        self._overtaking = Overtaking()

    @property
    def ready(self) -> bool:
        return self._queue.open

    @property
    def trouble(self) -> str:
        return self._queue.failure

    async def start(self) -> None:
        await self._queue.start()
        INBOX_DEPTH.set_function(lambda: self._queue.size)
        INBOX_AGE.set_function(lambda: self._queue.age)

    async def stop(self) -> None:
        await self._queue.stop()

    async def append(self, parts: list[Part]) -> None:
        if not parts:
            return
        encoded = [part.encoded for part in parts]
        keys = list(map(xxh3_128_intdigest, encoded)) if self._queue.size < REMEMBERED_BYTES else []
        self._remembered.update(zip(keys, parts, strict=False))
        try:
            await self._queue.append(b"\n".join(encoded))
        except BaseException:
            for key in keys:
                self._remembered.pop(key, None)
            raise
        self._overtaking.note(parts, self._queue.mark())

    def take_ahead(self) -> list[bytes]:
        return self._overtaking.take(self._queue.size)

    async def take(self, max_bytes: int) -> list[bytes]:
        self._overtaking.forget_released()
        return [part for entry in await self._queue.take(max_bytes) for part in entry.split(b"\n")]

    def decode(self, data: bytes) -> Part:
        return self._remembered.pop(xxh3_128_intdigest(data), None) or decode_part(data)

    async def release(self) -> None:
        await self._queue.release()

    async def mark(self) -> Callable[[], bool]:
        return self._queue.mark()
