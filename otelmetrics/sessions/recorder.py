"""Turns a session's traces into the records that are stored."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from otelmetrics.model.records import AgentRecord, SessionRecord, SpanRecord, TraceMark
from otelmetrics.model.row import Result, Scores
from otelmetrics.model.session import Session, Step
from otelmetrics.sessions.build import build_session
from otelmetrics.sessions.overflow import sent_id
from otelmetrics.sessions.trace import Trace

log = logging.getLogger(__name__)

Score = Callable[[Session], Scores]
CLOCK_SKEW = 3600 * 10**9  # a time further ahead than this is taken to be wrong
ERROR_CHARACTERS = 500
MAX_MODELS = 20


@dataclass(slots=True)
class Recorded:
    session: SessionRecord
    spans: list[SpanRecord]

    @property
    def is_whole(self) -> bool:
        """Another replica may have filed a trace that is not whole under another session."""
        return all(span.final for span in self.spans)


@dataclass
class Recorder:
    score: Score

    def __call__(
        self,
        session_id: str,
        traces: list[Trace],
        marks: list[TraceMark],
        *,
        expired: bool,
        now: int,
        closed: bool = True,
    ) -> Recorded:
        if not expired and not any(trace.agentic for trace in traces):  # kept on file, until it is a session
            return Recorded(SessionRecord(session_id, marks, dimensions=sent_id(session_id, traces), end=now), [])
        try:
            session = build_session(session_id, traces)
            session.closed = closed
            if expired:
                session.partial = "expired"
            recorded = _record(session, self.score(session), marks, now)
            # These seldom change, and writing each twice would double the work.
            whole = {trace.id for trace in traces if not trace.missing_parent and not trace.lone_call}
            for span in recorded.spans:
                span.final = span.trace_id in whole
            if session.coding and not closed:  # only silence ends its last turn, so it is computed again when it closes
                recorded.spans[-1].final = False
            return recorded
        except Exception as error:  # no one session may stop the stream
            log.exception("Session %r could not be resolved", session_id[:200])
            failure = Result("span_count", "count", None, "error", f"could not be resolved: {type(error).__name__}")
            record = SessionRecord(session_id, marks, live=True, start=now, end=now, results=[failure])
            return Recorded(record, [])


def _record(session: Session, scores: Scores, marks: list[TraceMark], now: int) -> Recorded:
    latest = now + CLOCK_SKEW
    end = session.end if 0 < session.end <= latest else now
    record = SessionRecord(
        session.id,
        marks,
        partial=session.partial,
        live=True,
        service=session.service,
        dimensions=session.dimensions,
        test_case=session.case,
        start=min(session.start or end, end),
        end=end,
        input=session.input,
        output=session.output,
        input_hash=session.input_hash,
        evaluations=[(each.name, each.score, each.label) for each in session.evaluations],
        results=scores.session,
        path=session.path,
        moves=session.moves,
        latencies=_latencies(session),
        agents=[_agent_record(share, scores.agents[share.agent], scores.shared) for share in session.agents],
        signals=scores.signals,
        examined=scores.examined,
        models=sorted({step.dimensions.get("model", "") for step in session.llm_calls} - {""})[:MAX_MODELS],
    )
    spans = [
        _span_record(session.id, step, results, step.span.start if 0 < step.span.start <= latest else record.start)
        for step, results in zip(session.steps, scores.spans, strict=True)
    ]
    return Recorded(record, spans)


def _agent_record(share: Session, results: list[Result], shared: int) -> AgentRecord:
    return AgentRecord(share.agent, results[shared:], share.path, share.moves, _latencies(share), shared)


def _span_record(session_id: str, step: Step, results: list[Result], start: int) -> SpanRecord:
    span, usage = step.span, step.usage
    record = SpanRecord(
        span.trace_id,
        span.span_id,
        span.parent_id,
        session_id,
        span.service,
        step.agent,
        step.kind,
        step.name,
        start,
        step.failed,
        span.error[:ERROR_CHARACTERS],
        step.dimensions,
        results,
        bool(usage) or step.kind in ("llm", "tool", "retrieval"),
    )
    if usage:
        record.cached_input_tokens, record.cache_write_tokens = usage.cache_read, usage.cache_write
        record.reasoning_tokens = usage.reasoning
        record.cache_savings_usd = step.cost.saved if step.cost else None
    return record


def _latencies(session: Session) -> list[float]:
    return [turn.latency_ms for turn in session.turns if turn.latency_ms is not None]
