"""Rebuilds stored sessions whole, for the API, the page and the judges."""

from collections.abc import Collection, Iterator
from datetime import datetime

from msgspec import Struct

from otelmetrics.model.records import SessionRecord, to_datetime
from otelmetrics.model.row import Row
from otelmetrics.model.session import Session, Step
from otelmetrics.model.span import Kind, Message
from otelmetrics.query.dataset import Dataset
from otelmetrics.query.rows import RowQuery, read_rows
from otelmetrics.query.terms import EVERYTHING
from otelmetrics.sessions.build import build_session
from otelmetrics.sessions.cache import TraceCache
from otelmetrics.store.archive import StoreArchive
from otelmetrics.store.database import Database


def read_sessions(database: Database, session_ids: Collection[str]) -> Iterator[tuple[SessionRecord, Session]]:
    """Unknown ids are passed over. A session whose spans have expired has no steps, and no step has a cost yet."""
    archive = StoreArchive(database)
    records = [record for record in archive.session_records(session_ids) if record.live]
    wanted = {mark.trace_id for record in records for mark in record.traces}
    traces = {held.trace.id: held.trace for held in TraceCache(archive).complete(wanted)}
    for record in records:
        own = [traces[mark.trace_id] for mark in record.traces if mark.trace_id in traces]
        if own:
            yield record, build_session(record.session_id, own)
        else:
            yield record, Session(record.session_id, record.service, partial="expired")


class SessionSpan(Struct):
    trace_id: str
    span_id: str
    parent_id: str
    name: str
    kind: Kind  # what it counts as
    agent: str
    start: datetime | None
    duration_ms: float | None
    failed: bool
    error: str
    model: str
    tool: str
    arguments: str
    result: str
    dimensions: dict[str, str] = {}


class SessionDetail(Struct):
    session_id: str
    service: str
    service_version: str
    input: str  # the first user text
    output: str  # the last answer
    partial: str
    final: bool
    revision: int
    conversation: list[Message]
    spans: list[SessionSpan]
    rows: list[Row]
    dimensions: dict[str, str] = {}


def session_detail(dataset: Dataset, session_id: str) -> SessionDetail | None:
    for record, session in read_sessions(dataset.database, [session_id]):
        return SessionDetail(
            session_id,
            record.service,
            record.service_version,
            record.input,
            record.output,
            record.partial or session.partial,
            record.final,
            record.revision,
            session.conversation(),
            [_describe(step) for step in session.steps],
            list(read_rows(dataset, RowQuery(EVERYTHING.having(session_id=session_id)))),
            record.dimensions,
        )
    return None


def _describe(step: Step) -> SessionSpan:
    span = step.span
    return SessionSpan(
        trace_id=span.trace_id,
        span_id=span.span_id,
        parent_id=span.parent_id,
        name=span.name,
        kind=step.kind,
        agent=step.agent,
        start=to_datetime(span.start) if span.start else None,
        duration_ms=span.duration_ms,
        failed=step.failed,
        error=span.error,
        model=span.model,
        tool=span.tool,
        arguments=span.arguments,
        result=span.result,
        dimensions=step.dimensions,
    )
