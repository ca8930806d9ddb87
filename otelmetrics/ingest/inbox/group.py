"""A worker's membership of the consumer group: its share of the messages, their offsets, and whether it leads."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError

from otelmetrics.config.kafka import KafkaSettings
from otelmetrics.kafka import connected, connection_options, create_topics
from otelmetrics.model.span import Part

log = logging.getLogger(__name__)

_BUFFER_BYTES = 16 * 1024**2
_MESSAGE_BYTES = 200  # what even an empty message takes in memory
_COMMIT_SECONDS = 2  # both how often, and how long to wait for one
_LEASE_SECONDS = 10  # below the session, so that a leader steps down before the group can choose another
_SESSION_SECONDS = 15
_STUCK_SECONDS = 90


@dataclass(slots=True)
class Message:
    partition: TopicPartition
    offset: int
    time: float
    value: bytes
    parts: list[Part] | None = None  # once decoded


class GroupMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """Keeps `messages` filled. The group never learns of an offset that `release` has not passed."""

    def __init__(self, settings: KafkaSettings, topics: list[str]) -> None:
        self._settings = settings
        self._topics = topics
        self._lead_partition = TopicPartition(settings.inbox_topic, 0)
        self._consumer: Any = None
        self._room = asyncio.Event()
        self._in_touch = 0.0
        self._last_member = time.monotonic()
        self._reset()

    def _reset(self) -> None:
        self.messages: list[Message] = []
        self.taken = 0
        self._bytes = 0
        self._assigned: set[TopicPartition] | None = None
        self._stored: dict[TopicPartition, int] = {}
        self._lease_end = 0.0

    @property
    def leads(self) -> bool:
        return time.monotonic() < self._lease_end

    @property
    def shut_out(self) -> bool:
        """Whether it has been outside the group for longer than a rebalance takes."""
        return time.monotonic() - self._last_member > 4 * _SESSION_SECONDS

    def on_partitions_revoked(self, revoked: Any) -> None:
        # The next owner, perhaps this member, reads again from the committed offsets.
        self._reset()

    def on_partitions_assigned(self, assigned: Any) -> None:
        self._assigned = set(assigned)
        log.info("Reading %d Kafka partitions", len(assigned))

    async def release(self) -> None:
        """Forgets the first `taken` messages and commits their offsets."""
        released, self.messages, self.taken = self.messages[: self.taken], self.messages[self.taken :], 0
        for message in released:
            self._stored[message.partition] = message.offset + 1
            self._bytes -= len(message.value) + _MESSAGE_BYTES
        if released:
            self._room.set()
            await self._commit()

    async def run(self) -> None:
        """Reads until it fails or is cancelled."""
        await create_topics(self._settings, self._topics)
        consumer = AIOKafkaConsumer(
            **connection_options(self._settings) | {"request_timeout_ms": 2000 * _SESSION_SECONDS},  # a join may wait
            group_id=self._settings.group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            session_timeout_ms=1000 * _SESSION_SECONDS,
            heartbeat_interval_ms=1000,
            max_poll_interval_ms=2**31 - 1,  # a store outage stalls every worker, so leaving would help nobody
            metadata_max_age_ms=30_000,
            fetch_max_bytes=_BUFFER_BYTES // 2,
        )
        async with connected(consumer):
            self._consumer = consumer
            consumer.subscribe(self._topics, listener=self)
            self._in_touch = time.monotonic()
            try:
                await self._read()
            finally:
                self._reset()

    async def _read(self) -> None:
        renewed = 0.0
        while time.monotonic() - self._in_touch < _STUCK_SECONDS:
            with suppress(TimeoutError):
                async with asyncio.timeout(_COMMIT_SECONDS):  # a rebalance would block it for any length of time
                    await self._fetch()
            if self._assigned is not None and time.monotonic() - renewed > _COMMIT_SECONDS:
                await self._renew()
                renewed = self._last_member = time.monotonic()
        raise TimeoutError("out of touch with the consumer group")

    async def _fetch(self) -> None:
        while self._bytes >= _BUFFER_BYTES:
            self._room.clear()
            await self._room.wait()
        for partition, records in (await self._consumer.getmany(timeout_ms=500, max_records=100)).items():
            self._stored.setdefault(partition, records[0].offset)
            for record in records:
                value = record.value or b""
                self.messages.append(Message(partition, record.offset, record.timestamp / 1000, value))
                self._bytes += len(value) + _MESSAGE_BYTES

    async def _renew(self) -> None:
        """Commits again what is stored. That retries a lost commit, and the group accepts it only from a member."""
        stored, lead = self._stored, self._lead_partition
        if lead in (self._assigned or ()) and lead not in stored:
            with suppress(KafkaError, TimeoutError):
                async with asyncio.timeout(_COMMIT_SECONDS):
                    stored[lead] = await self._consumer.position(lead)
        if self._stored:
            await self._commit()
        elif self._assigned is not None:
            self._in_touch = time.monotonic()

    async def _commit(self) -> None:
        started, stored, offsets = time.monotonic(), self._stored, dict(self._stored)
        with suppress(KafkaError, TimeoutError):  # a lost commit only repeats messages
            async with asyncio.timeout(_COMMIT_SECONDS):
                await self._consumer.commit(offsets)
            self._in_touch = started
            if stored is self._stored and self._lead_partition in offsets:
                self._lease_end = started + _LEASE_SECONDS
