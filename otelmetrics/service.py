"""A running processor: its stages, for its role, and the scheduled work."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime

from otelmetrics import health, slim
from otelmetrics.alerts.job import Alerting
from otelmetrics.batch import erase, in_batches, new_buffer
from otelmetrics.config.settings import Settings
from otelmetrics.dialects.hash_key import with_hash_key
from otelmetrics.expiry import keep_expiring
from otelmetrics.folders import remove_abandoned_scratch, restrict
from otelmetrics.ingest.inbox import Inbox
from otelmetrics.ingest.inbox.kafka import KafkaInbox
from otelmetrics.ingest.inbox.sqlite import SqliteInbox
from otelmetrics.ingest.otlp import Body, Receipt
from otelmetrics.judges.job import Judging
from otelmetrics.metrics import Scorer
from otelmetrics.model.span import Part
from otelmetrics.normalising import Normalising
from otelmetrics.population.job import TrailingRows
from otelmetrics.query.dataset import Dataset
from otelmetrics.query.sessions import erase_saved_cases, sessions_to_erase
from otelmetrics.query.terms import Query
from otelmetrics.risk.job import Learning
from otelmetrics.sessions.processor import Processor
from otelmetrics.signals.later import remember_disabled
from otelmetrics.sinks.delivery import SetAside, deliver, trouble
from otelmetrics.sinks.kafka import KafkaSink
from otelmetrics.sinks.publisher import Publisher
from otelmetrics.stages import Stages
from otelmetrics.store.database import Database
from otelmetrics.store.opening import claim_folder, open_engine
from otelmetrics.store.schema import migrate
from otelmetrics.store.words import index_words

log = logging.getLogger(__name__)

TIMER_SLACK_SECONDS = 0.01  # uvloop can wake a millisecond early, and a run would then fall in the interval before


class Gateway:
    """What every role has: it takes requests as far as the inbox."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.normalising = Normalising(with_hash_key(settings, for_store=True), settings.limits.normalising_processes)
        self._set_aside = SetAside(None if settings.role == "gateway" else settings.data_dir / "set-aside")
        self._kafka_inbox: KafkaInbox | None = None
        self.inbox: Inbox
        if settings.role == "all":
            self.inbox = SqliteInbox(settings.data_dir / "inbox.sqlite", max_bytes=settings.limits.inbox_bytes)
        else:
            unkept = SetAside(None)  # a message that cannot be read cannot be redacted, and is still in its topic
            self.inbox = self._kafka_inbox = KafkaInbox(
                settings.kafka, consume=settings.role == "worker", from_otlp=self._from_otlp, set_aside=unkept
            )

    @property
    def trouble(self) -> str:
        """Why spans do not become rows, as a sentence that anyone may be shown. Empty while they do."""
        return self.inbox.trouble and f"Spans cannot be taken in: {self.inbox.trouble}."

    async def accept(self, body: Body) -> Receipt:
        """Text is redacted here, before anything reaches a disk or a topic."""
        parts, receipt = await self.normalising.read(body)
        await self.inbox.append(parts)
        return receipt

    async def run(self) -> None:
        await asyncio.Event().wait()

    async def drain(self) -> None:
        """A gateway holds nothing that it has acknowledged."""

    async def _from_otlp(self, body: Body) -> list[Part]:
        parts, receipt = await self.normalising.read(body)
        for reason, count in receipt.rejected.items():
            health.REJECTED.labels(body.signal, reason).inc(count)
        return parts


class Service(Gateway):
    """The roles `all` and `worker`: from the inbox on to the sinks."""

    def __init__(self, settings: Settings, stack: AsyncExitStack) -> None:
        super().__init__(settings)
        outbox = settings.data_dir / "outbox.sqlite" if settings.role == "all" else None
        kafka = KafkaSink(settings.kafka, outbox=outbox, set_aside=self._set_aside) if settings.kafka.brokers else None
        self.scorer = Scorer(settings.metrics)
        self.database = Database(stack.enter_context(open_engine(settings)), self._set_aside)
        if settings.schedule != "off":
            slim.require("scipy", "the schedule", "give --schedule off")
        self.publisher = Publisher(self.database, kafka, shared=bool(settings.clickhouse.url))
        buffer = new_buffer(self.database, settings, self.scorer.within_budget())
        self.processor = Processor(self.inbox, buffer, self.database, self.publisher)
        self.stages = Stages(settings, self.database, self.publisher, self.scorer, self._set_aside, lambda: self.leads)
        self.alerting = self.publisher.observer = Alerting(self.stages)
        self.judging = Judging(self.stages)
        self._learning = Learning(self.stages)
        self._population = TrailingRows()
        self.store_tried, self.store_ready = asyncio.Event(), asyncio.Event()
        self._recovered = asyncio.Event()
        self._erasing = asyncio.Lock()
        # While this process leads, each job runs once an interval, and a slow one holds up no other.
        self._jobs: list[Callable[[], Awaitable[None]]] = [
            self._tidy_store,
            self._erase,
            lambda: asyncio.to_thread(index_words, self.database),
            self._write_population,
            self._learning.update,
            self.alerting.check,
        ]

    @property
    def leads(self) -> bool:
        """Whether this process runs the scheduled work."""
        if self.settings.schedule != "auto":
            return self.settings.schedule == "on"
        return self._kafka_inbox is None or self._kafka_inbox.leads

    @property
    def trouble(self) -> str:
        if reason := trouble("clickhouse", "kafka", "inbox"):
            return f"Rows cannot be written: {reason}. Accepted spans wait until they can."
        return super().trouble if self.store_tried.is_set() else "The store is being prepared."

    async def run(self) -> None:
        """Returns only by an error that retrying cannot mend."""
        await deliver("clickhouse", self._migrate)
        self.store_ready.set()
        if self.settings.role == "all":  # what the last run left open is ours to finish
            await self.processor.sweep(0 if self.leads or not self.settings.clickhouse.url else self._settle_seconds)
        self._recovered.set()
        async with asyncio.TaskGroup() as tasks:
            for stage in (self.processor, self.alerting, self.judging):
                tasks.create_task(stage.run())
            tasks.create_task(keep_expiring(self.stages))
            for job in self._jobs:
                tasks.create_task(self._repeat(job))

    async def catch_up(self, *, close_all: bool = False) -> None:
        """Returns once all that is acknowledged has rows."""
        await self._recovered.wait()
        await self.processor.flush(close_all=close_all)
        if self.settings.clickhouse.url:  # only a server is shared
            await self.processor.settle_races(close_all=close_all)

    async def flush(self) -> None:
        await self.catch_up(close_all=True)
        await self.publisher.send_owed()
        if slim.has("scipy"):  # else they are left to the process that runs the schedule
            await self._write_population()
        if self.leads:
            await self._learning.update()
            await self.alerting.check()

    def dataset(self) -> Dataset:
        return Dataset(self.database, self.settings, self.scorer)

    async def delete(self, query: Query) -> int:
        """Returns the number of sessions, once they are off the disk."""
        if any(condition.name != "session_id" for condition in query.where):  # some may still be in the inbox
            await self.catch_up()
        session_ids = await asyncio.to_thread(sessions_to_erase, self.dataset(), query)
        for batch in in_batches(session_ids):
            await self.processor.hide(batch)
        await asyncio.to_thread(erase_saved_cases, self.dataset(), query)
        await self.alerting.forget(query)
        await self._erase()
        return len(session_ids)

    async def drain(self) -> None:
        await self._recovered.wait()
        # What waits in Kafka is for the other workers.
        await (self.processor.close_sessions() if self._kafka_inbox else self.processor.flush())
        await self.alerting.drain()
        if self.publisher.kafka:
            await self.publisher.kafka.drained()

    @property
    def _settle_seconds(self) -> float:
        """Long enough for the replica that has a session open to close it itself."""
        return 2 * self.settings.session_idle + 2

    async def _migrate(self) -> None:
        try:
            await asyncio.to_thread(migrate, self.database, self.settings.clickhouse)
            await asyncio.to_thread(remember_disabled, self.database, self.settings.signals)
        finally:
            self.store_tried.set()

    async def _repeat(self, job: Callable[[], Awaitable[None]]) -> None:
        interval = self.settings.schedule_interval
        while True:
            await asyncio.sleep(interval - time.time() % interval + TIMER_SLACK_SECONDS)
            try:
                if self.leads:
                    await job()
            except Exception:
                log.exception("Scheduled work failed, and will run again in %g s", interval)

    async def _tidy_store(self) -> None:
        await self.processor.sweep(self._settle_seconds)

    async def _erase(self) -> None:
        """Beside the stream. Deletions that come meanwhile share the next round."""
        await self.publisher.send_owed()
        async with self._erasing:
            await asyncio.to_thread(erase, self.database, self.settings)

    async def _write_population(self) -> None:
        await self.publisher.rows(await asyncio.to_thread(self._population.at, self.dataset(), datetime.now(UTC)))


@asynccontextmanager
async def start_service(settings: Settings) -> AsyncIterator[Gateway]:
    """Ready to accept spans on entry, whether or not the sinks can be reached."""
    restrict(settings.data_dir)
    remove_abandoned_scratch()
    async with AsyncExitStack() as stack:
        if settings.role == "all":
            stack.enter_context(claim_folder(settings.data_dir))
        service = Gateway(settings) if settings.role == "gateway" else Service(settings, stack)
        stack.callback(service.normalising.stop)
        await service.inbox.start()
        stack.push_async_callback(service.inbox.stop)
        if isinstance(service, Service) and (kafka := service.publisher.kafka):
            await kafka.start()
            stack.push_async_callback(kafka.stop)
        yield service
