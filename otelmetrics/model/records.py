"""Metric rows as they are stored: wide, with one record for a span and one for a session and its agents."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from msgspec import Struct, json

from otelmetrics.model.row import Level, Result, Row
from otelmetrics.model.span import Evaluation

EPOCH = datetime.fromtimestamp(0, UTC)

_encode = json.Encoder().encode
decode_results = json.Decoder(list[Result]).decode


def encode_results(results: list[Result]) -> str:
    return _encode(results).decode()


def to_datetime(nanoseconds: int) -> datetime:
    return EPOCH + timedelta(microseconds=nanoseconds // 1000)


class SpanRecord(Struct, gc=False):
    trace_id: str
    span_id: str
    parent_id: str
    session_id: str
    service: str
    agent: str
    kind: str
    name: str
    start: int
    duration_ms: float | None
    failed: bool
    error: str
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    results: str
    live: bool = True
    final: bool = False
    revision: int = 0

    def rows(self, metric: str | None = None) -> Iterator[Row]:
        results = decode_results(self.results)
        return _rows(self, "span", results, metric, self.start, self.agent, self.trace_id, self.span_id)


class TraceMark(Struct, frozen=True, gc=False):
    """Which of a trace's stored parts a session's rows were computed from."""

    trace_id: str
    fingerprint: int  # the parts' ids, XORed
    parts: int


class AgentRecord(Struct, gc=False):
    agent: str
    results: str
    values: dict[str, float]  # the results that have one, for SQL to aggregate
    path: list[str]
    moves: list[str]
    latencies: list[float]
    shared: int = 0  # it also has this many of its session's first results, which are stored once


class SessionState(Struct, gc=False):
    """What a process must know of a stored session before it revises it."""

    session_id: str
    traces: list[TraceMark] = []
    joined: str = ""  # for a lone model span's trace, the session that adopted it
    partial: str = ""
    live: bool = False  # false once it is retracted, and while it has only plain spans
    final: bool = False
    revision: int = 0


class SessionRecord(SessionState, gc=False):
    service: str = ""
    service_version: str = ""
    test_case: str = ""
    start: int = 0
    end: int = 0
    input: str = ""
    output: str = ""
    input_hash: str = ""
    evaluations: list[Evaluation] = []
    results: str = "[]"
    values: dict[str, float] = {}
    path: list[str] = []
    moves: list[str] = []
    latencies: list[float] = []  # of its turns, in milliseconds
    agents: list[AgentRecord] = []
    closed_by: str = ""

    def rows(self, metric: str | None = None) -> Iterator[Row]:
        results = decode_results(self.results)
        yield from _rows(self, "session", results, metric, self.end)
        for share in self.agents:
            own = results[: share.shared] + decode_results(share.results)
            yield from _rows(self, "agent", own, metric, self.end, share.agent)


def _rows(
    record: SpanRecord | SessionRecord,
    level: Level,
    results: list[Result],
    metric: str | None,
    nanoseconds: int,
    agent: str = "",
    trace_id: str = "",
    span_id: str = "",
) -> Iterator[Row]:
    time = to_datetime(nanoseconds)
    for result in results:
        if metric and metric != result.metric:
            continue
        yield Row(
            level=level,
            metric=result.metric,
            value=result.value,
            unit=result.unit,
            status=result.status,
            reason=result.reason,
            label=result.label,
            details=result.details or {},
            service=record.service,
            session_id=record.session_id,
            trace_id=trace_id,
            span_id=span_id,
            agent=agent,
            time=time,
            final=record.final,
            revision=record.revision,
        )
