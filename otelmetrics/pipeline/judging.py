"""Takes closed sessions from the store to the judge, and its rows back."""

import asyncio
import logging
from collections.abc import Iterator
from datetime import datetime

from otelmetrics.config.settings import Settings
from otelmetrics.judges import daily_judge, run_judge
from otelmetrics.metrics import Scorer
from otelmetrics.model.errors import StoreError
from otelmetrics.model.row import Row
from otelmetrics.model.session import Session
from otelmetrics.pipeline.docket import Docket
from otelmetrics.pipeline.stages import Stages
from otelmetrics.sinks.delivery import SetAside
from otelmetrics.store.database import Database
from otelmetrics.store.judged import Backlog, chosen_among
from otelmetrics.store.sessions import session_ids
from otelmetrics.wording import dollars

log = logging.getLogger(__name__)

# These two also bound the share of the processor that judging can take from ingestion.
POLL_SECONDS = 2.0
SESSIONS_A_POLL = 100
RETRY_SECONDS = 30.0


class Judging:
    def __init__(self, stages: Stages) -> None:
        self._stages = stages
        self.judge = daily_judge(stages.settings, stages.database)
        self._docket = Docket(stages.database, stages.settings, self.judge, stages.scorer, stages.set_aside)

    async def keep(self, scored: list[tuple[Session, list[Row]]]) -> None:
        """Stores scores that a request has had made."""
        await self._publish(self._docket.keep(scored))

    async def run(self) -> None:
        if not self.judge.model:
            return
        log.info("Judging with %s", self.judge.model)
        try:
            while True:
                try:
                    await self._work_while_leading()
                    await asyncio.sleep(POLL_SECONDS)
                except StoreError as error:
                    log.warning("Judging waits for the store: %s", error)
                    await asyncio.sleep(RETRY_SECONDS)
                except Exception:
                    log.exception("Judging failed, and will go on in %g s", RETRY_SECONDS)
                    await asyncio.sleep(RETRY_SECONDS)
        finally:
            self.judge.budget.close()

    async def _work_while_leading(self) -> None:
        stages = self._stages
        backlog = await asyncio.to_thread(Backlog, stages.database, stages.settings.judge) if stages.leads() else None
        while backlog and stages.leads():
            waiting = await asyncio.to_thread(backlog.next, SESSIONS_A_POLL)
            await self._publish(self._docket.work(waiting, again=False))
            await asyncio.sleep(POLL_SECONDS)

    async def _publish(self, batches: Iterator[list[Row]]) -> None:
        while (rows := await asyncio.to_thread(next, batches, None)) is not None:
            if rows:
                await self._stages.publisher.rows(rows)


def judge_stored(
    database: Database, settings: Settings, *, since: datetime | None = None, until: datetime | None = None
) -> Iterator[list[Row]]:
    """One run, with a cap of its own. The caller writes each batch before it asks for the next."""
    judge = run_judge(settings)
    if not judge.model or settings.judge.metrics == ():
        return
    docket = Docket(database, settings, judge, Scorer(settings.metrics), SetAside(None))
    try:
        for ids in session_ids(database, since, until):
            yield from filter(None, docket.work(chosen_among(database, settings.judge, ids), again=True))
    finally:
        judge.budget.close()
    spent = judge.budget.spent
    cost = f", {dollars(spent.usd)}" if spent.usd > 0 else ""
    log.info("Judged with %s: %s calls, %s tokens%s", judge.model, f"{spent.calls:,}", f"{spent.tokens:,}", cost)
