"""Follows problems: at once for those that the stream shows, and on the schedule for all of the last day."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime

from otelmetrics.alerts.feed import ProblemFeed
from otelmetrics.alerts.ledger import MAX_REMEMBERED, Candidate
from otelmetrics.alerts.news import DAY, News
from otelmetrics.alerts.notices import MAX_ACTIVE, read_notices, resolutions, write_notices
from otelmetrics.alerts.series import ProblemGauges
from otelmetrics.model.archive import Revision
from otelmetrics.problems.listing import ANY_STATE, MAX_PROBLEMS, list_problems
from otelmetrics.query.dataset import Dataset
from otelmetrics.query.terms import Query
from otelmetrics.sinks.publisher import persistently
from otelmetrics.stages import Stages
from otelmetrics.store.changes import store_mark

log = logging.getLogger(__name__)

Sighting = tuple[str, str]  # a problem and an environment


class Following:
    def __init__(self, stages: Stages, query: Query, fire: Callable[[Iterable[Candidate]], Awaitable[None]]) -> None:
        self._stages, self._query, self._fire = stages, query, fire
        self._is_on = stages.settings.alerts.problems
        self._sightings: dict[Sighting, int] = {}  # when the latest span of each began
        self._sighted = asyncio.Event()
        self._looked_at: set[tuple[Sighting, int]] = set()  # with the resolution that it came after, or 0
        self._mark: object = None
        self.looking = asyncio.Lock()
        self.gauges = ProblemGauges(stages.settings.alerts.prometheus_label_sets, stages.leads)
        kafka = stages.settings.kafka
        self.feed = ProblemFeed(kafka, stages.database) if kafka.brokers and kafka.problems_topic else None

    def see(self, revision: Revision) -> None:
        """Once it is stored. What is missed here, as in a crash, the schedule finds."""
        oldest = (time.time() - DAY.total_seconds()) * 1e9
        for record in revision.sessions if self._is_on else ():
            for each in record.signals:
                if each.serious and record.live and record.end > oldest and len(self._sightings) < MAX_ACTIVE:
                    key = each.problem, record.dimensions.get("environment", "")
                    self._sightings[key] = max(each.last, self._sightings.get(key, 0))
                    self._sighted.set()

    async def run(self) -> None:
        while await self._sighted.wait():
            self._sighted.clear()
            sightings, self._sightings, started = self._sightings, {}, time.monotonic()
            try:
                if problems := await asyncio.to_thread(self._unheard_of, sightings):
                    await self._look(problems)
            except Exception:
                log.exception("Looking at new problems failed, and is left to the schedule")
            # So that problems which never stop coming cannot take over the store.
            await asyncio.sleep(min(time.monotonic() - started, self._stages.settings.schedule_interval))

    async def check(self) -> None:
        """While nothing is stored, it reads sessions only once an hour, as the day moves on."""
        now = datetime.now(UTC)
        since = (now - DAY).replace(minute=0, second=0, microsecond=0)
        if (mark := (since, await asyncio.to_thread(store_mark, self._stages.database, since))) == self._mark:
            return
        if self._is_on:
            await self._look()
        listed = await asyncio.to_thread(
            list_problems, self._dataset(), Query(since=now - DAY), ANY_STATE, MAX_PROBLEMS, counts_only=not self.feed
        )
        self.gauges.show(listed.problems)
        if self.feed:
            self.feed.show(listed.problems)
        self._mark = mark

    def _unheard_of(self, sightings: dict[Sighting, int]) -> tuple[str, ...]:
        """A problem that is known costs one look-up in a small table, and no session is read."""
        database = self._stages.database
        resolved = resolutions(database, {problem for problem, _ in sightings})
        since = {key: at if last > (at := resolved.get(key[0], 0)) else 0 for key, last in sightings.items()}
        if not (fresh := since.items() - self._looked_at):
            return ()
        if len(self._looked_at) > MAX_REMEMBERED:
            self._looked_at.clear()
        self._looked_at |= fresh
        notices = read_notices(database, {problem for (problem, _), _ in fresh})
        told = {(each.problem, environment) for each in notices for environment in each.environments}
        return tuple({sighting[0] for sighting, resolution in fresh if resolution or sighting not in told})

    async def _look(self, only: tuple[str, ...] | None = None) -> None:
        async with self.looking:
            news = await asyncio.to_thread(News, self._dataset(), self._query, datetime.now(UTC), only)
            await self._fire(news.candidates)
            await persistently(lambda: write_notices(self._stages.database, news.notices))

    def _dataset(self) -> Dataset:
        return Dataset(self._stages.database, self._stages.settings, self._stages.scorer)
