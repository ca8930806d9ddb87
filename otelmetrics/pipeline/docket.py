"""Judges stored sessions, in an order of writes that a crash or a deletion at any point cannot corrupt."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from otelmetrics.config.settings import Settings
from otelmetrics.judges import Judge, judge_session, judged_metrics
from otelmetrics.judges.parallel import in_parallel
from otelmetrics.judges.revising import content_hash, revise
from otelmetrics.metrics import Scorer
from otelmetrics.model.errors import UserError
from otelmetrics.model.row import Row
from otelmetrics.model.session import Session
from otelmetrics.pipeline.reading import read_sessions
from otelmetrics.sinks.delivery import SetAside
from otelmetrics.sinks.otlp import EventSink, evaluation_events
from otelmetrics.store.archive import StoreArchive
from otelmetrics.store.database import Database
from otelmetrics.store.judged import Judged, erase_judged, judged_contents, mark_judged

log = logging.getLogger(__name__)

SESSIONS_A_READ = 20


@dataclass
class _Case:
    mark: Judged
    session: Session | None = None  # None where there is nothing new to judge
    has_rows: bool = False
    rows: list[Row] = field(default_factory=list)


class Docket:
    def __init__(
        self, database: Database, settings: Settings, judge: Judge, scorer: Scorer, set_aside: SetAside
    ) -> None:
        """Raises `UserError` for a name in the settings that no metric has."""
        self._database, self._archive = database, StoreArchive(database)
        self._settings, self._judge = settings, judge
        self._metrics = [metric.name for metric in judged_metrics(settings.judge)]
        computed = {metric.name for metric in scorer.metrics if metric.level == "session" and metric.compute}
        if unknown := sorted(settings.judge.always_above.keys() - computed):
            raise UserError(f"setting judge.always_above: {unknown[0]} is not a computed session metric")
        if taken := sorted({rubric.name for rubric in settings.judge.rubrics} & {each.name for each in scorer.metrics}):
            raise UserError(f"setting judge.rubrics: there is already a metric named {taken[0]}")
        url = settings.judge.events_url
        self._events = EventSink(url, settings.judge.events_headers, set_aside) if url else None
        self._failures: set[str] = set()

    def work(self, revisions: Mapping[str, int], *, again: bool) -> Iterator[list[Row]]:
        """Batches of rows, some empty. Without `again`, a session whose content is as it was is passed over."""
        for cases in in_parallel(self._score, self._cases(revisions, again), self._settings.judge.concurrency):
            yield from self._conclude(cases, self._metrics, mark=True) if cases else [[]]

    def keep(self, scored: list[tuple[Session, list[Row]]]) -> Iterator[list[Row]]:
        """Batches of rows for scores that a request has had made. The sessions' other scores stay as they are."""
        states = self._archive.states([session.id for session, _ in scored])
        revisions = {state.session_id: state.revision for state in states}
        cases = [_Case(Judged(each.id, revisions.get(each.id, 0)), each, True, rows) for each, rows in scored]
        yield from self._conclude(cases, (), mark=False)

    def _cases(self, revisions: Mapping[str, int], again: bool) -> Iterator[_Case]:
        ids = list(revisions)
        for first in range(0, len(ids), SESSIONS_A_READ):
            batch = ids[first : first + SESSIONS_A_READ]
            seen = judged_contents(self._database, batch)
            found = {
                session.id: (record, session)
                for record, session in read_sessions(self._database, self._settings, batch)
            }
            for each in batch:
                case = _Case(Judged(each, revisions[each]), has_rows=again or each in seen)
                if each in found:
                    record, session = found.pop(each)
                    case.mark.content = content_hash(session)
                    expired = "expired" in (record.partial, session.partial)
                    if not expired and (again or seen.get(each) != case.mark.content):
                        case.session = session
                yield case

    def _score(self, case: _Case) -> _Case:
        try:
            if case.session:
                case.rows = judge_session(
                    self._judge, case.session, self._metrics, agents=self._judge.settings.per_agent
                )
        except Exception:  # one session must not stop those behind it
            log.exception("Session %r could not be judged", case.mark.session_id[:200])
            case.session = None
        return case

    def _conclude(self, cases: list[_Case], replaced: Collection[str], *, mark: bool) -> Iterator[list[Row]]:
        # 1. The rows of sessions that are still there.
        gone = self._gone([case.mark.session_id for case in cases])
        judged = [case for case in cases if case.session and case.mark.session_id not in gone]
        old = self._archive.judged_rows([case.mark.session_id for case in judged if case.has_rows])
        at_least = max([time.time_ns() // 1000, *(case.mark.revision + 1 for case in cases)])
        rows = revise([row for case in judged for row in case.rows], old, replaced, at_least)
        yield rows
        # 2. The marks. After a crash before this, the sessions are judged again, from the cache.
        if mark:
            mark_judged(self._database, [case.mark for case in cases])
        # 3. Whoever removed a session meanwhile may have looked for its rows before they were written.
        if gone := self._gone([case.mark.session_id for case in cases]):
            left = self._archive.judged_rows(gone) + [row for row in rows if row.session_id in gone]
            yield revise([], left, {row.metric for row in left}, at_least)
            if deleted := self._archive.deleted(gone):
                erase_judged(self._database, deleted)
        self._report([case for case in judged if case.mark.session_id not in gone])

    def _gone(self, ids: list[str]) -> set[str]:
        live = {state.session_id for state in self._archive.states(ids) if state.live}
        return (set(ids) - live) | self._archive.deleted(ids)

    def _report(self, cases: list[_Case]) -> None:
        if failures := {row.reason for case in cases for row in case.rows if row.status == "error"}:
            for reason in sorted(failures - self._failures):
                log.warning("Some judged metrics have no value: %s", reason)
            self._failures = failures
        if self._events:
            self._events.write(
                [each for case in cases if case.session for each in evaluation_events(case.session, case.rows)]
            )
