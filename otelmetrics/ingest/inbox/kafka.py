"""The inbox of many machines: a Kafka topic keyed by trace id, which a consumer group shares out."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from otelmetrics.config.kafka import KafkaSettings
from otelmetrics.health import INBOX_AGE, SINK_FAILURES
from otelmetrics.ingest.inbox.backlog import Backlog
from otelmetrics.ingest.inbox.group import GroupMember, Message
from otelmetrics.ingest.otlp import Body, OtlpSignal
from otelmetrics.kafka import FRAMING_BYTES, Producer, Record
from otelmetrics.model.errors import Overloaded
from otelmetrics.model.span import Part, decode_part, received_part
from otelmetrics.queue import FAILURE_SECONDS, GroupCommit

log = logging.getLogger(__name__)

_APPEND_SECONDS = 4  # a Collector gives up on a gRPC request after five
_APPENDING_BYTES = 64 * 1024**2
_READ_AT_ONCE = 4


class KafkaInbox:
    """A gateway only appends. With `consume` it is a worker, which also reads what a Collector's exporter writes."""

    def __init__(
        self,
        settings: KafkaSettings,
        *,
        consume: bool,
        from_otlp: Callable[[Body], Awaitable[list[Part]]],
        set_aside: Callable[[str, str, str, bytes], None],
    ) -> None:
        self._settings = settings
        self._consume = consume
        self._from_otlp = from_otlp
        self._set_aside = set_aside
        self._signals: dict[str, OtlpSignal] = {settings.otlp_spans_topic: "traces", settings.otlp_logs_topic: "logs"}
        topics = [settings.inbox_topic, *filter(None, self._signals if consume else ())]
        self._producer = Producer(settings)
        self._group = GroupCommit(self._produce)
        self._appending = 0
        self._refusing_until = 0.0
        self._backlog = Backlog(settings, topics)
        self._member = GroupMember(settings, topics)
        self._jobs = [self._backlog.run, self._member.run] if consume else [self._backlog.run]
        self._tasks: list[asyncio.Task[None]] = []
        self._quiet_until: dict[str, float] = {}
        self._taken: dict[bytes, Part] = {}

    @property
    def ready(self) -> bool:
        return self._backlog.reachable

    @property
    def trouble(self) -> str:
        if not self.ready:
            return "Kafka cannot be reached"
        if time.monotonic() < self._refusing_until:
            return "Kafka is not taking spans"
        return "this worker cannot join its Kafka consumer group" if self._consume and self._member.shut_out else ""

    @property
    def leads(self) -> bool:
        """True on the one worker that holds the inbox topic's first partition, while the group confirms it."""
        return self._member.leads

    async def start(self) -> None:
        INBOX_AGE.set_function(self._age)
        self._tasks = [asyncio.create_task(self._keep_running(job)) for job in self._jobs]

    async def stop(self) -> None:
        tasks = [*self._tasks, self._group.task] if self._group.task else self._tasks
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, self._producer.stop(), return_exceptions=True)

    async def append(self, parts: list[Part]) -> None:
        records = [record for part in parts for record in _split(part, self._settings.max_message_bytes)]
        if not records:
            return
        size = sum(len(value) for _, value in records)
        if self._appending and self._appending + size > _APPENDING_BYTES:
            raise Overloaded("too much is waiting for Kafka")
        self._appending += size
        try:
            async with asyncio.timeout(_APPEND_SECONDS + size / 2e6):
                refused = await self._group.submit(records)
        except Exception as error:
            SINK_FAILURES.labels("inbox").inc()
            self._refusing_until = time.monotonic() + FAILURE_SECONDS
            self._report("Kafka is not taking spans", repr(error))
            raise Overloaded("Kafka is not taking spans") from error
        finally:
            self._appending -= size
        self._refusing_until = 0.0
        if refused and (own := refused.intersection(records)):
            key, value = own.pop()
            cause = f"{len(value)} bytes of trace {key.decode()}; lower kafka.max_message_bytes or raise its limit"
            self._report("The broker refuses a message", cause)
            raise Overloaded(f"the broker refuses a message: {cause}")

    async def take(self, max_bytes: int) -> list[bytes]:
        await self._read_ahead(max_bytes)
        parts: list[Part] = []
        size = self._member.taken = 0
        for message in self._member.messages:  # which a rebalance may have replaced meanwhile
            if message.parts is None:
                break
            size += max(len(message.value), sum(len(part.encoded) for part in message.parts))
            if parts and size > max_bytes:
                break
            parts += message.parts
            self._member.taken += 1
        if not parts:
            await self._member.release()  # messages that hold nothing to store
        self._taken = {part.encoded: part for part in parts}
        return [part.encoded for part in parts]

    def take_ahead(self) -> list[bytes]:
        """None: what is behind a backlog is still with the brokers."""
        return []

    def decode(self, data: bytes) -> Part:
        return self._taken.pop(data, None) or decode_part(data)

    async def release(self) -> None:
        await self._member.release()

    async def mark(self) -> Callable[[], bool]:
        """Covers the whole group, since an acknowledged part may be any worker's."""
        return self._backlog.mark()

    async def _produce(self, requests: list[list[Record]]) -> set[Record]:
        runs = [(key, [value]) for request in requests for key, value in request]
        return set(await self._producer.send(self._settings.inbox_topic, runs))

    async def _read_ahead(self, max_bytes: int) -> None:
        """Gives the next messages their parts, beside the event loop."""
        own: list[Message] = []
        collected: list[Message] = []
        for message in self._member.messages:
            if message.parts is None:
                (collected if message.partition.topic in self._signals else own).append(message)
            if (max_bytes := max_bytes - len(message.value)) < 0:
                break
        if own:
            await asyncio.to_thread(self._read_own, own)
        waiting = iter(collected)
        await asyncio.gather(*(self._read_collected(waiting) for _ in collected[:_READ_AT_ONCE]))

    def _read_own(self, messages: list[Message]) -> None:
        for message in messages:
            with self._or_set_aside(message):
                message.parts = [received_part(message.value.replace(b"\n", b""))]

    async def _read_collected(self, messages: Iterator[Message]) -> None:
        for message in messages:
            with self._or_set_aside(message):
                signal = self._signals[message.partition.topic]
                message.parts = await self._from_otlp(Body(message.value, signal, message.value.startswith(b"{")))
            await asyncio.sleep(0)  # a small one is read on the loop

    @contextmanager
    def _or_set_aside(self, message: Message) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever it is, the message would raise it again and block its partition
            topic, partition = message.partition
            self._set_aside("inbox", f"{topic}/{partition}/{message.offset}", str(error), message.value)
            message.parts = []

    def _age(self) -> float:
        messages = self._member.messages
        return max(0.0, time.time() - messages[0].time) if messages else 0.0

    async def _keep_running(self, job: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await job()
            except Exception as error:
                self._report("Cannot read from Kafka, and will retry", repr(error))
            await asyncio.sleep(1)

    def _report(self, problem: str, cause: str) -> None:
        if time.monotonic() > self._quiet_until.get(problem, 0):
            self._quiet_until[problem] = time.monotonic() + 60
            log.warning("%s: %s", problem, cause)


def _split(part: Part, limit: int) -> Iterator[Record]:
    key, value = part.trace_id.encode(), part.encoded
    half = (len(part.spans) + len(part.events)) // 2
    if len(key) + len(value) + FRAMING_BYTES <= limit or not half:
        yield key, value
        return
    events = max(0, half - len(part.spans))
    yield from _split(Part(part.trace_id, part.spans[:half], part.events[:events]), limit)
    yield from _split(Part(part.trace_id, part.spans[half:], part.events[events:]), limit)
