"""Judges stored sessions, in an order of writes that a crash or a deletion at any point cannot corrupt."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from msgspec import structs

from otelmetrics.config.settings import Settings
from otelmetrics.judges.backlog import Judged, in_sample, judged_marks, mark_judged
from otelmetrics.judges.judge import Judge
from otelmetrics.judges.revising import content_hash, news, revise
from otelmetrics.judges.rubrics import judged_metrics
from otelmetrics.judges.scoring import judge_session
from otelmetrics.metrics import Scorer
from otelmetrics.model.errors import UserError
from otelmetrics.model.row import OUTSIDE_SAMPLE, Row
from otelmetrics.model.session import Session
from otelmetrics.sessions.reading import read_sessions
from otelmetrics.sinks.otlp import ServiceEvent, evaluation_events
from otelmetrics.store.archive import StoreArchive
from otelmetrics.store.database import Database
from otelmetrics.store.deletion import ask_to_erase

log = logging.getLogger(__name__)

SESSIONS_A_READ = 20


@dataclass
class Batch:
    """The caller sends the events, then writes the rows, and only then asks for the next."""

    rows: list[Row]
    events: list[ServiceEvent] = field(default_factory=list)


@dataclass
class _Task:
    mark: Judged
    session: Session | None = None  # None where there is nothing new to judge
    rows: list[Row] = field(default_factory=list)


class StoreJudge:
    def __init__(self, database: Database, settings: Settings, judge: Judge, scorer: Scorer) -> None:
        """Raises `UserError` for a name in the settings that no metric has."""
        self._database, self._archive = database, StoreArchive(database)
        self._settings, self._judge = settings, judge
        self._metrics = [metric.name for metric in judged_metrics(settings.judge)]
        computed = {metric.name for metric in scorer.metrics if metric.level == "session" and metric.in_records}
        if unknown := sorted(settings.judge.always_above.keys() - computed):
            raise UserError(f"setting judge.always_above: {unknown[0]} is not a computed session metric")
        if taken := sorted({rubric.name for rubric in settings.judge.rubrics} & {each.name for each in scorer.metrics}):
            raise UserError(f"setting judge.rubrics: there is already a metric named {taken[0]}")
        self._failures: set[str] = set()

    def work(self, revisions: Mapping[str, int], *, again: bool) -> Iterator[Batch]:
        """Without `again`, unchanged sessions are passed over, and the rest are left once the judge must wait."""
        ids, size = list(revisions), max(SESSIONS_A_READ, 2 * self._settings.judge.concurrency)
        for first in range(0, len(ids), size):
            if not (again or self._judge.ready):
                return
            tasks = self._tasks({each: revisions[each] for each in ids[first : first + size]}, again)
            scored = self._judge.map(lambda task: self._score(task) if again or self._judge.ready else None, tasks)
            if done := list(filter(None, scored)):
                yield from self._conclude(done, self._metrics, mark=True, again=again)

    def keep(self, scored: list[tuple[Session, list[Row]]]) -> Iterator[Batch]:
        """For scores that a request has had made. The sessions' other scores stay as they are."""
        states = self._archive.states([session.id for session, _ in scored])
        revisions = {state.session_id: state.revision for state in states}
        tasks = [_Task(Judged(each.id, revisions.get(each.id, 0)), each, rows) for each, rows in scored]
        yield from self._conclude(tasks, (), mark=False, again=False)

    def _tasks(self, revisions: Mapping[str, int], again: bool) -> list[_Task]:
        marks = judged_marks(self._database, revisions)
        tasks = {each: _Task(Judged(each, revision)) for each, revision in revisions.items()}
        for record, session in read_sessions(self._database, revisions):
            task, last = tasks[session.id], marks.get(session.id, Judged("", 0))
            task.mark.content = content_hash(session)
            if "expired" in (record.partial, session.partial):
                continue
            if again or last.content != task.mark.content:
                task.session = session
            elif last.failures:
                task.session, task.mark.failures = session, last.failures
        return list(tasks.values())

    def _score(self, task: _Task) -> _Task:
        try:
            if task.session:
                task.rows = judge_session(
                    self._judge, task.session, self._metrics, agents=self._judge.settings.per_agent
                )
        except Exception:  # one session must not stop those behind it
            log.exception("Session %r could not be judged", task.mark.session_id[:200])
            task.session = None
        unfinished = any(row.details.get("transient") for row in task.rows)
        task.mark.failures = task.mark.failures + 1 if unfinished else 0
        return task

    def _conclude(self, tasks: list[_Task], replaced: Collection[str], *, mark: bool, again: bool) -> Iterator[Batch]:
        # 1. The events and rows of sessions that are still there.
        gone, _ = self._gone(tasks)
        judged = [task for task in tasks if task.mark.session_id not in gone]
        sessions = {task.session.id: task.session for task in judged if task.session}
        old = self._archive.judged_rows(sessions)
        at_least = max([time.time_ns() // 1000, *(task.mark.revision + 1 for task in tasks)])
        rows = [self._marked(row) for row in revise([r for task in judged for r in task.rows], old, replaced, at_least)]
        to_send = (rows if again else news(rows, old)) if self._settings.judge.events_url else []
        yield Batch(rows, list(evaluation_events(sessions, to_send)))
        # 2. The marks. After a crash before this, the sessions are judged again, from the cache.
        if mark:
            mark_judged(self._database, [task.mark for task in tasks])
        # 3. Whoever removed a session meanwhile may have looked for its rows before they were written.
        gone, erased = self._gone(tasks)
        if gone:
            left = self._archive.judged_rows(gone) + [row for row in rows if row.session_id in gone]
            yield Batch(revise([], left, {row.metric for row in left}, at_least))
        ask_to_erase(self._database, erased, ())
        self._warn(judged)

    def _marked(self, row: Row) -> Row:
        sampled = in_sample(row.session_id, self._settings.judge)
        return row if sampled else structs.replace(row, details=row.details | {OUTSIDE_SAMPLE: True})

    def _gone(self, tasks: list[_Task]) -> tuple[set[str], set[str]]:
        """The sessions that are no more, and those to erase. Traces tell of a deletion, since an id may be reused."""
        ids = [task.mark.session_id for task in tasks]
        live = {state.session_id for state in self._archive.states(ids) if state.live}
        owners = {step.span.trace_id: task.session.id for task in tasks if task.session for step in task.session.steps}
        deleted = {owners[trace_id] for trace_id in self._archive.deleted(owners)}
        return (set(ids) - live) | deleted, deleted - live

    def _warn(self, tasks: list[_Task]) -> None:
        if failures := {row.reason for task in tasks for row in task.rows if row.status == "error"}:
            for reason in sorted(failures - self._failures):
                log.warning("Some judged metrics have no value: %s", reason)
            self._failures = failures
