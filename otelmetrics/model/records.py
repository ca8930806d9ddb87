"""Metric rows as they are stored: wide, with one record for a span and one for a session and its agents."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from msgspec import Struct, structs

from otelmetrics.model.row import Level, Result, Row
from otelmetrics.model.signal import SignalRecord

EPOCH = datetime.fromtimestamp(0, UTC)
# In nanoseconds. A span's hour and a session's day are part of its key in the store.
HOUR = 3600 * 10**9
DAY = 24 * HOUR
LINEAGE = 16
_MICROSECOND = timedelta(microseconds=1)


def to_datetime(nanoseconds: int) -> datetime:
    return EPOCH + _MICROSECOND * (nanoseconds // 1000)


def known_values(results: list[Result]) -> dict[str, float]:
    return {result.metric: result.value for result in results if result.value is not None}


class About(Struct, gc=False):
    """The fields of a row that are not its result."""

    level: Level
    service: str
    session_id: str
    time: datetime
    final: bool
    revision: int
    agent: str
    trace_id: str = ""
    span_id: str = ""
    dimensions: dict[str, str] = {}

    def rows(self, results: list[Result], metric: str | None = None) -> Iterator[Row]:
        about = structs.asdict(self)
        for result in results:
            if metric in (None, result.metric):
                yield Row(
                    metric=result.metric,
                    value=result.value,
                    unit=result.unit,
                    status=result.status,
                    reason=result.reason,
                    label=result.label,
                    details=result.details or {},
                    **about,
                )


RowGroup = tuple[About, list[Result]]


class Record(Struct, array_like=True, gc=False):
    def groups(self) -> Iterator[RowGroup]:
        raise NotImplementedError

    def rows(self, metric: str | None = None) -> Iterator[Row]:
        return (row for about, results in self.groups() for row in about.rows(results, metric))


class SpanRecord(Record):
    trace_id: str
    span_id: str
    parent_id: str
    session_id: str
    service: str
    agent: str
    kind: str
    name: str
    start: int
    failed: bool
    error: str
    dimensions: dict[str, str]
    results: list[Result]
    is_call: bool = False  # of a model, a tool or a retriever, or any other span whose usage counts
    # These are no rows. They let the session's sums be broken down by call.
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cache_savings_usd: float | None = None
    live: bool = True
    final: bool = False
    revision: int = 0

    def groups(self) -> Iterator[RowGroup]:
        subject = self.service, self.session_id, to_datetime(self.start), self.final, self.revision, self.agent
        yield About("span", *subject, self.trace_id, self.span_id, self.dimensions), self.results


class TraceMark(Struct, frozen=True, array_like=True, gc=False):
    """Which of a trace's stored parts a session's rows were computed from."""

    trace_id: str
    fingerprint: int  # the parts' ids, XORed, so 0 when all have expired
    parts: int  # 0 once any has expired

    @property
    def expired(self) -> bool:
        return not self.parts


class AgentRecord(Struct, array_like=True, gc=False):
    agent: str
    results: list[Result]
    path: list[str]
    moves: list[str]
    latencies: list[float]
    shared: int = 0  # it also has this many of its session's first results, which are stored once


class SessionState(Record):
    """What a process must know of a stored session before it revises it."""

    session_id: str
    traces: list[TraceMark] = []
    joined: str = ""  # for a lone model span's trace, the session that adopted it
    partial: str = ""
    live: bool = False  # false once it is retracted, and while it has only plain spans
    final: bool = False
    revision: int = 0
    lineage: list[int] = []  # the revisions that it was built on, the latest last
    service: str = ""
    dimensions: dict[str, str] = {}
    start: int = 0
    end: int = 0

    def follow(self, earlier: "SessionState") -> None:
        self.lineage = [*earlier.lineage[1 - LINEAGE :], earlier.revision]

    def descends_from(self, revision: int) -> bool:
        forgotten = len(self.lineage) == LINEAGE and revision < self.lineage[0]
        return revision == self.revision or revision in self.lineage or forgotten


class SessionRecord(SessionState):
    test_case: str = ""
    input: str = ""
    output: str = ""
    input_hash: str = ""
    evaluations: list[tuple[str, float | None, str]] = []  # name, score and label
    results: list[Result] = []
    path: list[str] = []
    moves: list[str] = []
    latencies: list[float] = []  # of its turns, in milliseconds
    agents: list[AgentRecord] = []
    closed_by: str = ""
    moved: bool = False  # a tombstone, on the day that the session used to end
    signals: list[SignalRecord] = []
    examined: bool = False  # every signal was looked for, which the first release did not do
    models: list[str] = []  # those that it called

    @property
    def service_version(self) -> str:
        return self.dimensions.get("version", "")

    def groups(self) -> Iterator[RowGroup]:
        subject = self.service, self.session_id, to_datetime(self.end), self.final, self.revision
        yield About("session", *subject, "", dimensions=self.dimensions), self.results
        for share in self.agents:
            about = About("agent", *subject, share.agent, dimensions=self.dimensions)
            yield about, self.results[: share.shared] + share.results
