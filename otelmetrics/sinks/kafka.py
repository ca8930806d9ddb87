"""Rows and alerts to Kafka, at least once and in order for each key."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

from msgspec import msgpack

from otelmetrics.config.kafka import KafkaSettings
from otelmetrics.health import OUTBOX_BYTES
from otelmetrics.kafka import Producer, Run
from otelmetrics.model.errors import Overloaded
from otelmetrics.model.row import Row
from otelmetrics.queue import DurableQueue
from otelmetrics.sinks.delivery import deliver
from otelmetrics.sinks.encoding import ENCODERS

_BATCH_BYTES = 4 * 1024**2
_decode_entry = msgpack.Decoder(tuple[str, list[Run]]).decode


class KafkaSink:
    """With an outbox, a write is done once it is on this disk; without one, once the broker has it."""

    def __init__(
        self, settings: KafkaSettings, *, outbox: Path | None, set_aside: Callable[[str, str, str, bytes], None]
    ) -> None:
        self._topic = settings.rows_topic
        self._encode = ENCODERS[settings.encoding]
        self._producer = Producer(settings)
        self._outbox = DurableQueue(outbox, max_bytes=settings.outbox_bytes) if outbox else None
        self._set_aside = set_aside
        self._forwarding: asyncio.Task[None] | None = None

    async def start(self) -> None:
        if outbox := self._outbox:
            await outbox.start()
            OUTBOX_BYTES.set_function(lambda: outbox.size)
            self._forwarding = asyncio.create_task(self._forward(outbox))

    async def stop(self) -> None:
        """Does not wait for the outbox to empty: what is in it is sent after the next start."""
        if self._forwarding:
            self._forwarding.cancel()
            await asyncio.wait([self._forwarding])
        await self._producer.stop()
        if self._outbox:
            await self._outbox.stop()

    async def write(self, rows: list[Row]) -> None:
        if rows:
            runs = groupby(rows, key=lambda row: row.session_id or row.service)
            await self._submit(self._topic, [(key.encode(), list(map(self._encode, run))) for key, run in runs])

    async def send(self, topic: str, key: bytes, value: bytes) -> None:
        await self._submit(topic, [(key, [value])])

    async def drained(self) -> None:
        """Returns once the broker has all that was written before this call."""
        if self._outbox:
            await self._outbox.wait(self._outbox.mark())

    async def _submit(self, topic: str, runs: list[Run]) -> None:
        if not self._outbox:
            await self._produce(topic, runs)
            return
        entry = msgpack.encode((topic, runs))
        while True:
            try:
                await self._outbox.append(entry)
                return
            except Overloaded:
                if not self._outbox.open:
                    raise
                await asyncio.sleep(0.1)

    async def _forward(self, outbox: DurableQueue) -> None:
        while True:
            await outbox.wait(lambda: outbox.size)
            topics: dict[str, list[Run]] = defaultdict(list)
            for topic, runs in map(_decode_entry, await deliver("kafka", lambda: outbox.take(_BATCH_BYTES))):
                topics[topic] += runs
            for topic, runs in topics.items():
                await self._produce(topic, runs)
            await deliver("kafka", outbox.release)

    async def _produce(self, topic: str, runs: list[Run]) -> None:
        for key, value in await deliver("kafka", lambda: self._producer.send(topic, runs)):
            name = f"message of {topic} with key {key.decode(errors='replace')}"
            self._set_aside("kafka", name, "larger than kafka.max_message_bytes or the broker's limit", value)
