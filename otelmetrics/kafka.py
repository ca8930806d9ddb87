"""What every Kafka client here shares: how to connect, how to close, and a producer with a deadline."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import repeat
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import IncompatibleBrokerVersion, MessageSizeTooLargeError, RecordListTooLargeError
from aiokafka.helpers import create_ssl_context
from aiokafka.partitioner import murmur2

from otelmetrics.config.kafka import KafkaSettings
from otelmetrics.model.errors import UserError

Record = tuple[bytes, bytes]  # key and value
Run = tuple[bytes, list[bytes]]  # a key and some of its values

REQUEST_SECONDS = 10
FRAMING_BYTES = 200  # more than Kafka adds to a lone record
SAFE_COPIES = 3
_CLOSE_SECONDS = 2


class _OncePerMinute(logging.Filter):
    """aiokafka reports an outage many times a second. It alone knows why a connection failed, so keep a little."""

    _quiet_until = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.ERROR or time.monotonic() < self._quiet_until:
            return False
        self._quiet_until = time.monotonic() + 60
        return True


logging.getLogger("aiokafka").addFilter(_OncePerMinute())
for _module in ("cluster", "conn", "consumer", "producer"):
    logging.getLogger(f"aiokafka.{_module}").setLevel(logging.CRITICAL)


def connection_options(settings: KafkaSettings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap_servers": settings.brokers,
        "client_id": "otelmetrics",
        "request_timeout_ms": REQUEST_SECONDS * 1000,
        "security_protocol": ("SASL_" if settings.sasl_mechanism else "") + ("SSL" if settings.tls else "PLAINTEXT"),
    }
    if settings.password:
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.username
        options["sasl_plain_password"] = settings.password.get_secret_value()
    if settings.tls:
        try:
            options["ssl_context"] = create_ssl_context(
                cafile=settings.tls_ca, certfile=settings.tls_cert, keyfile=settings.tls_key, password=""
            )
        except OSError as error:
            raise UserError(f"cannot load kafka.tls_ca, kafka.tls_cert or kafka.tls_key: {error}") from error
    return options


async def close(client: Any) -> None:
    """Closes a client, or gives up: aiokafka can wait for ever for a broker that is gone."""
    closing = asyncio.create_task(client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop())
    await asyncio.wait([closing], timeout=_CLOSE_SECONDS)
    # Left to finish by itself, since a client that is cancelled halfway keeps its connections and tasks.
    closing.add_done_callback(lambda task: task.cancelled() or task.exception())


@asynccontextmanager
async def connected(client: Any) -> AsyncIterator[Any]:
    try:
        async with asyncio.timeout(3 * REQUEST_SECONDS):
            await client.start()
        yield client
    finally:
        await close(client)


async def create_topics(settings: KafkaSettings, names: list[str]) -> None:
    """Asks for the topics. A refusal is no error: they may exist, or the cluster may make them on first use."""
    async with connected(AIOKafkaAdminClient(**connection_options(settings))) as admin:
        cluster = await admin.describe_cluster()
        if any(broker["node_id"] == cluster["controller_id"] for broker in cluster["brokers"]):
            # Brokers by default keep one copy, so the loss of one would lose what was acknowledged.
            copies = settings.replication or (SAFE_COPIES if len(cluster["brokers"]) >= SAFE_COPIES else -1)
            safe = {"cleanup.policy": "delete"} | ({"min.insync.replicas": "2"} if copies >= SAFE_COPIES else {})
            with suppress(IncompatibleBrokerVersion):
                # A hosted cluster may refuse the first request. The second leaves the choices to it.
                for replication, options in ((copies, safe), (settings.replication or -1, {})):
                    topics = [NewTopic(name, settings.partitions, 1, topic_configs=options) for name in names]
                    for topic in topics:
                        topic.replication_factor = replication  # the constructor rejects -1, the broker's default
                    await admin.create_topics(topics)


class Producer:
    """Writes records in batches, keeping the order of each key. It connects on first use and anew after a failure."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._options = connection_options(settings)
        self._client: Any = None
        self._known_topics: set[str] = set()
        self._turn = asyncio.Lock()

    async def send(self, topic: str, runs: list[Run]) -> list[Record]:
        """Returns, once all in-sync replicas have the rest, the records that are too large ever to be taken."""
        async with self._turn:
            try:
                return await self._send(topic, runs)
            except Exception:
                await self.stop()
                raise

    async def stop(self) -> None:
        client, self._client = self._client, None
        self._known_topics.clear()
        if client:
            await close(client)

    async def _send(self, topic: str, runs: list[Run]) -> list[Record]:
        async with asyncio.timeout(3 * REQUEST_SECONDS):
            count = await self._count_partitions(topic)
        limit = self._settings.max_message_bytes - FRAMING_BYTES
        refused: list[Record] = []
        partitions: dict[int, list[Record]] = defaultdict(list)
        by_key = {key: partitions[(murmur2(key) & 0x7FFFFFFF) % count] for key in dict(runs)}
        for key, values in runs:
            room = limit - len(key)
            if values and max(map(len, values)) > room:
                refused += [(key, value) for value in values if len(value) > room]
                values = [value for value in values if len(value) <= room]
            by_key[key] += zip(repeat(key), values)
        # Every partition settles before a failure is raised, so that no old batch can land after its retry.
        sends = (self._send_partition(topic, partition, share) for partition, share in partitions.items())
        for outcome in await asyncio.gather(*sends, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            refused += outcome
        return refused

    async def _count_partitions(self, topic: str) -> int:
        if topic not in self._known_topics:
            await create_topics(self._settings, [topic])
            self._known_topics.add(topic)
        if self._client is None:
            # Not idempotent: repeats are harmless here, and an idempotent producer never gives up on a batch.
            size = self._settings.max_message_bytes
            # Snappy, because aiokafka runs LZ4 at its slowest level.
            self._client = AIOKafkaProducer(**self._options, acks="all", compression_type="snappy", max_batch_size=size)
            await self._client.start()
        return len(await self._client.partitions_for(topic))

    async def _send_partition(self, topic: str, partition: int, records: list[Record]) -> list[Record]:
        refused: list[Record] = []
        now = int(time.time() * 1000)
        start, most = 0, len(records)
        while start < len(records):
            batch = self._client.create_batch()
            for key, value in records[start : start + most]:
                if batch.append(timestamp=now, key=key, value=value) is None:
                    break
            count = batch.record_count()
            try:
                async with asyncio.timeout(3 * REQUEST_SECONDS):
                    await (await self._client.send_batch(batch, topic, partition=partition))
            except (MessageSizeTooLargeError, RecordListTooLargeError):
                # The broker's limit is below ours. Halve the batch until it fits or one record is to blame.
                if count > 1:
                    most = count // 2
                    continue
                refused.append(records[start])
            start += count
            most = min(2 * most, len(records))
        return refused
