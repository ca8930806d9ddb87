"""When sessions are computed and when they close. All times are the receiver's, and are passed in."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from otelmetrics.config.limits import LimitSettings

PARENT_WAIT = 20  # times the idle window
# A long session is computed again once it has grown by a share of its size, or has waited in proportion to it, so the
# total work stays linear however its spans trickle in.
GROWTH_SHARE = 1 / 4
SECONDS_A_SPAN = 0.002
LONG_SESSION = 2_000  # spans. Closed for lack of room, it would be computed whole again with each new one.
# Bounds on one refresh, and so on its memory.
SPANS_A_REFRESH = 20_000
NEW_TRACES_A_REFRESH = 3_000


@dataclass(slots=True)
class Window:
    opened: float
    last_arrival: float
    computed: float = 0
    trace_ids: list[str] = field(default_factory=list)
    spans: int = 0
    missing_parent: bool = False
    is_full: bool = False  # a trace that names it is most likely a session of its own
    pending_traces: set[str] = field(default_factory=set)
    pending_spans: int = 0


@dataclass
class Work:
    """What one refresh takes on."""

    new_traces: set[str] = field(default_factory=set)  # not yet placed in an open session
    doubted: set[str] = field(default_factory=set)  # their rows may not match their spans
    trace_ids: set[str] = field(default_factory=set)
    pending: set[str] = field(default_factory=set)  # they came for an open session, and may belong to another
    sessions: dict[str, str] = field(default_factory=dict)  # each with its reason to close, or "" to stay open
    resting: dict[str, str] = field(default_factory=dict)  # those that close with nothing new, and the reason
    shed: list[str] = field(default_factory=list)  # those that stay open, but leave their spans to the store
    spans: int = 0

    def take(self, session_id: str, window: Window, reason: str) -> bool:
        """Returns whether there is room for more."""
        if window.pending_traces:
            self.compute(session_id, window, reason)
        else:
            self.resting[session_id] = reason
        self.spans += window.spans + window.pending_spans
        return self.spans < SPANS_A_REFRESH

    def compute(self, session_id: str, window: Window, reason: str) -> None:
        self.sessions[session_id] = reason
        self.trace_ids.update(window.trace_ids, window.pending_traces)
        self.pending |= window.pending_traces


class Windows:
    def __init__(self, idle: float, limits: LimitSettings) -> None:
        self._idle = idle
        self._limits = limits
        self.open: OrderedDict[str, Window] = OrderedDict()  # quietest first
        self._changed: dict[str, Window] = {}
        self._new_traces: dict[str, str] = {}  # each with a session that it names, if any
        self._revisits: dict[str, bool] = {}
        self._closing: set[str] = set()

    def revisit(self, trace_ids: Iterable[str], doubted: bool) -> None:
        """This is no arrival, or a session that waits longer than the sweep's interval would never close."""
        self._revisits.update(dict.fromkeys(trace_ids, doubted))

    def close_soon(self, session_ids: Iterable[str]) -> None:
        self._closing.update(session_ids)

    def arrived(self, trace_id: str, spans: int, claims: Sequence[str], home: str, now: float) -> None:
        """`home` is the session that the trace is in so far, if that is known."""
        session_id = next((each for each in claims if each in self.open and not self.open[each].is_full), home)
        if session_id not in self.open:
            self._new_traces[trace_id] = (*claims, home)[0] or self._new_traces.get(trace_id, "")
            return
        window = self._changed[session_id] = self._touch(session_id, now)
        window.pending_traces.add(trace_id)
        window.pending_spans += spans

    def due(self, now: float, excess_bytes: int, size_of: Callable[[list[str]], int], close_all: bool) -> Work:
        new_traces = self._next_traces()
        revisits = set(islice(self._revisits, NEW_TRACES_A_REFRESH))
        work = Work(new_traces, set(filter(self._revisits.get, revisits)), new_traces | revisits)
        self._closing = {each for each in self._closing if each in self.open}
        if self._closing:
            for session_id in self._closing:
                if not work.take(session_id, self.open[session_id], "flush"):
                    break
            return work
        excess_sessions = len(self.open) - self._limits.open_sessions
        for session_id, window in self.open.items():
            quiet = now - window.last_arrival
            if close_all:
                reason = "flush"
            elif quiet >= self._idle * (PARENT_WAIT if window.missing_parent and not window.pending_traces else 1):
                reason = "idle"
            elif excess_bytes > 0 or excess_sessions > 0:
                reason = "evicted"
            elif quiet < self._idle:
                break
            else:
                continue
            excess_bytes -= size_of(window.trace_ids)
            if reason == "evicted" and excess_sessions <= 0 and window.spans >= LONG_SESSION:
                work.shed.append(session_id)
                continue
            excess_sessions -= 1
            if not work.take(session_id, window, reason):
                return work
        self._take_changed(work, self._changed, now)
        return work

    def due_among(self, trace_ids: set[str], now: float) -> Work:
        new_traces = trace_ids & self._new_traces.keys()
        work = Work(new_traces, trace_ids=set(new_traces))
        changed = {name: each for name, each in self._changed.items() if not each.pending_traces.isdisjoint(trace_ids)}
        self._take_changed(work, changed, now)
        return work

    def done(self, work: Work, visited: Iterable[str]) -> None:
        for trace_id in work.trace_ids.union(visited):
            self._new_traces.pop(trace_id, None)
            self._revisits.pop(trace_id, None)
        for session_id in work.sessions:
            self._settle(session_id)

    def keep_open(self, session_id: str, now: float, *, active: bool) -> Window:
        window = self._touch(session_id, now) if active or session_id not in self.open else self.open[session_id]
        window.computed = now
        return window

    def close(self, session_id: str) -> Window | None:
        window = self.open.pop(session_id, None)
        self._changed.pop(session_id, None)
        if window:  # they may belong to another session
            self._new_traces.update(dict.fromkeys(window.pending_traces, ""))
        return window

    def _take_changed(self, work: Work, changed: dict[str, Window], now: float) -> None:
        for session_id, window in changed.items():
            grown = window.pending_spans >= window.spans * GROWTH_SHARE
            if session_id not in work.sessions and (grown or now - window.computed >= window.spans * SECONDS_A_SPAN):
                too_old = now - window.opened >= self._limits.session_age
                if not work.take(session_id, window, "age" if too_old else ""):
                    break

    def _next_traces(self) -> set[str]:
        """In the order of their sessions, since one is computed once for each share that has a trace of it."""
        claims = self._new_traces
        return set(sorted(claims, key=claims.__getitem__)[:NEW_TRACES_A_REFRESH])

    def _touch(self, session_id: str, now: float) -> Window:
        window = self.open.get(session_id) or self.open.setdefault(session_id, Window(now, now))
        window.last_arrival = now
        self.open.move_to_end(session_id)
        return window

    def _settle(self, session_id: str) -> None:
        if window := self._changed.pop(session_id, None):
            window.pending_traces = set()
            window.pending_spans = 0
