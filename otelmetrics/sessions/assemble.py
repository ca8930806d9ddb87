"""Completes changed traces from the store, and places each in its session.

This one mechanism covers late spans, resumed conversations, restarts, eviction and sessions spread over replicas.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from otelmetrics.config.limits import LimitSettings
from otelmetrics.model.archive import QUALIFIER, Archive, Deletion, FullId
from otelmetrics.model.records import SessionState, TraceMark
from otelmetrics.sessions.cache import HeldTrace, TraceCache
from otelmetrics.sessions.calls import same_call
from otelmetrics.sessions.identity import Sender, is_contested, is_unique, session_names
from otelmetrics.sessions.links import Twins
from otelmetrics.sessions.overflow import Overflow
from otelmetrics.sessions.trace import Trace

MOST_MATCHES = 1000  # a lone span that matches more calls joins none, which bounds the work on it


@dataclass
class Assembly:
    """Whole sessions: a session is in it with all of its traces, or not at all."""

    traces: dict[str, HeldTrace] = field(default_factory=dict)
    sessions: dict[str, list[HeldTrace]] = field(default_factory=dict)
    states: dict[str, SessionState] = field(default_factory=dict)  # of the sessions that have, or had, these traces
    ends: dict[str, list[int]] = field(default_factory=dict)  # of each stored record of a session
    adopted: dict[str, str] = field(default_factory=dict)  # lone traces, and the sessions that they join
    deletions: set[Deletion] = field(default_factory=set)  # that are not stored yet
    full: set[str] = field(default_factory=set)  # ids that have no room for more traces
    newly_full: list[FullId] = field(default_factory=list)
    erased_traces: set[str] = field(default_factory=set)
    erased_sessions: set[str] = field(default_factory=set)

    def expired_traces(self, states: Iterable[SessionState]) -> set[str]:
        """Those that have lost parts that these sessions were computed from."""
        marks = (mark for state in states for mark in state.traces)
        held = self.traces
        return {
            mark.trace_id
            for mark in marks
            if mark.expired or mark.trace_id not in held or len(held[mark.trace_id].parts) < mark.parts
        }


def assemble(
    archive: Archive,
    cache: TraceCache,
    trace_ids: Iterable[str],
    session_ids: Iterable[str],
    held_open: Container[str],
    limits: LimitSettings,
) -> Assembly:
    search = _Search(archive, cache, held_open, Overflow(archive, limits))
    wanted = {*trace_ids, *search.listed_by(set(session_ids))}
    while wanted:
        wanted = search.visit(wanted) or search.visit_namesakes()
    return search.place()


def _follows(held: HeldTrace) -> bool:
    return held.trace.sender.is_plain or held.trace.lone_call is not None


def _is_contested(session_id: str, traces: list[Trace]) -> bool:
    """Nearly always one app sent it all, which is quicker to see than who sent each trace."""
    apps = {(span.service, span.environment) for trace in traces for span in trace.spans.values()}
    if len(apps) == 1 and not any(trace.events for trace in traces):
        return False
    return is_contested(session_id, [trace.sender for trace in traces])


def _was_sent_by(deletion: Deletion, sender: Sender) -> bool:
    environments = {deletion.environment, sender.environment} - {""}
    return len(environments) < 2 and (deletion.service in ("", *sender.services) or is_unique(deletion.id))


class _Search:
    def __init__(self, archive: Archive, cache: TraceCache, held_open: Container[str], overflow: Overflow) -> None:
        self._overflow = overflow
        self._held_open = held_open
        self._archive = archive
        self._cache = cache
        self._found = Assembly()
        self._visited: set[str] = set()
        self._asked: set[str] = set()
        self._unrelated: dict[str, SessionState] = {}
        self._homes: set[str] = set()
        self._deleted: dict[str, list[Deletion]] = {}
        self._contested: set[str] = set()
        self._names: dict[str, str] = {}  # the sessions of the traces whose id is contested
        self._written: dict[str, TraceMark] = {}
        self._twins = Twins(archive)

    def listed_by(self, session_ids: set[str]) -> set[str]:
        self._homes |= session_ids
        self._ask(session_ids)
        return {mark.trace_id for state in self._unrelated.values() for mark in state.traces}

    def visit(self, trace_ids: set[str]) -> set[str]:
        """Loads the traces, and returns those that they lead to."""
        self._visited |= trace_ids
        loaded = self._cache.complete(trace_ids)
        self._found.traces.update((held.trace.id, held) for held in loaded)
        traces = [held.trace for held in loaded if held.trace.agentic or held.trace.claims]
        self._overflow.sort_out(traces)
        self._homes.update(self._id_of(trace) or trace.id for trace in traces)

        # Before its outermost span came, a trace may have been filed under any id that it holds. Log records and plain
        # spans name no session, and must not stay behind when a deleted one is sent again.
        self._ask({each for trace in traces for each in (trace.id, *trace.claims)}, trace_ids)
        self._ask({state.joined for state in self._unrelated.values() if state.joined})
        following: set[str] = set()
        for state in list(self._unrelated.values()):
            listed = {mark.trace_id: mark for mark in state.traces}
            named = state.session_id in self._homes or state.session_id in self._held_open
            if named or (state.joined and state.session_id in self._visited) or not self._visited.isdisjoint(listed):
                self._found.states[state.session_id] = self._unrelated.pop(state.session_id)
                self._written |= listed
                following.update(listed)
        following |= self._twins.look_up(held.trace for held in loaded if self._may_move_lone_spans(held))
        return following - self._visited

    def visit_namesakes(self) -> set[str]:
        """Returns the traces of the other sessions that were sent under a contested id."""
        contested = []
        for session_id, traces in self._claimants().items():
            if session_id in self._contested:
                continue
            expired = session_id in self._found.states and self._expired_senders([session_id])
            if session_id in self._deleted or expired or _is_contested(session_id, traces):
                self._contested.add(session_id)
                contested.append(session_id)
        if not (names := set(self._archive.namesakes(contested))):
            return set()
        self.listed_by(names)
        return self.visit(set())

    def place(self) -> Assembly:
        found = self._found
        found.newly_full = self._overflow.cut(self._claimants().values())
        found.full = self._overflow.full_ids
        self._name_contested()
        # Feedback and a gateway's spans come from services of their own, so they go last, and follow their session.
        for held in sorted(found.traces.values(), key=_follows) if self._deleted else found.traces.values():
            trace = held.trace
            host = self._host(trace) if trace.lone_call else ""
            home = host or self._own_session(trace)
            if self._deleted and (deletion := self._deletion_of(held, home)):
                self._erase(trace, deletion.time)
            elif trace.agentic or trace.claims:
                found.sessions.setdefault(home, []).append(held)
                if host:
                    found.adopted[trace.id] = host
        listed = {mark.trace_id for state in found.states.values() for mark in state.traces}
        expired = {trace_id for trace_id in listed - found.traces.keys() if trace_id in self._deleted}
        for trace_id in found.erased_traces:
            names = {trace_id, *found.traces[trace_id].trace.claims}
            found.erased_sessions |= {name for name in names if not self._has_other_traces(name)}
        found.erased_traces |= expired
        for session_id, state in found.states.items():
            if session_id in self._deleted and all(mark.trace_id in found.erased_traces for mark in state.traces):
                found.erased_sessions.update([session_id] if state.traces or session_id not in found.sessions else [])
        return found

    def _deletion_of(self, held: HeldTrace, home: str) -> Deletion | None:
        trace = held.trace
        if own := self._deleted.get(trace.id):
            return own[0]
        for name in (home, self._id_of(trace)):
            for deletion in self._deleted.get(name, ()):
                if trace.sender.start > deletion.time:
                    continue
                if _was_sent_by(deletion, trace.sender):
                    return deletion
                kept = (each.trace.sender.start <= deletion.time for each in self._found.sessions.get(home, ()))
                if name == home and (trace.sender.is_plain or home != self._own_session(trace)) and not any(kept):
                    return deletion
        return None

    def _erase(self, trace: Trace, time: int) -> None:
        """Its app's other traces under the id that it sent are deleted too, should they come late."""
        sender = trace.sender
        has_app = self._id_of(trace) and not sender.is_plain
        deletions = [Deletion(trace.session_id, time, sender.service, sender.environment)] if has_app else []
        deletions += [] if trace.id in self._deleted else [Deletion(trace.id, time)]
        self._found.deletions.update(each for each in deletions if each not in self._deleted.get(each.id, ()))
        self._found.erased_traces.add(trace.id)

    def _claimants(self) -> dict[str, list[Trace]]:
        claimants = defaultdict(list)
        for trace_id, held in self._found.traces.items():
            if self._id_of(held.trace) and trace_id not in self._deleted:
                claimants[held.trace.session_id].append(held.trace)
        return claimants

    def _expired_senders(self, session_ids: Iterable[str]) -> list[Sender]:
        """A session keeps its name after its first traces have gone."""
        found = self._found
        states = (found.states[each] for each in session_ids if each in found.states)
        return [
            Sender(
                False, state.start, state.service, state.dimensions.get("environment", ""), frozenset([state.service])
            )
            for state in states
            if state.live and (state.partial == "expired" or found.expired_traces([state]) - self._deleted.keys())
        ]

    def _name_contested(self) -> None:
        if not self._contested:
            return
        found, claimants = self._found, self._claimants()
        filed = {mark.trace_id: name for name, state in found.states.items() for mark in state.traces}
        for session_id in self._contested:
            traces, prefix = claimants[session_id], session_id + QUALIFIER
            family = [session_id, *(name for name in found.states if name.startswith(prefix))]
            names = session_names(session_id, [trace.sender for trace in traces] + self._expired_senders(family))
            # A deleted name is not passed on to a namesake, whose traces would be erased under it.
            kept = {
                names[trace.sender]: filed[trace.id]
                for trace in traces
                if names[trace.sender] in self._deleted and filed.get(trace.id, "").startswith(prefix)
            }
            self._names |= {trace.id: kept.get(name := names[trace.sender], name) for trace in traces}
        self._deleted |= self._archive.deleted(set(self._names.values()) - self._asked)

    def _own_session(self, trace: Trace) -> str:
        return self._names.get(trace.id) or self._id_of(trace) or trace.id

    def _id_of(self, trace: Trace) -> str:
        return "" if trace.id in self._overflow.trace_ids else trace.session_id

    def _ask(self, session_ids: set[str], trace_ids: Iterable[str] = ()) -> None:
        session_ids = session_ids - self._asked
        self._asked |= session_ids
        for state in self._archive.states(session_ids):
            if rival := self._unrelated.get(state.session_id):
                state.traces = rival.traces + state.traces
            self._unrelated[state.session_id] = state
            self._found.ends.setdefault(state.session_id, []).append(state.end)
        self._deleted |= self._archive.deleted(session_ids.union(trace_ids))

    def _has_other_traces(self, session_id: str) -> bool:
        unrelated = self._unrelated.get(session_id)
        return session_id in self._found.sessions or bool(unrelated and unrelated.traces)

    def _may_move_lone_spans(self, held: HeldTrace) -> bool:
        """Following unchanged calls too would lead from each overlapping call to the next, through the whole store."""
        written = self._written.get(held.trace.id)
        return written is None or written != held.mark or held.trace.lone_call is not None

    def _host(self, lone: Trace) -> str:
        """The one session that has the same call. Of two lone spans that match only each other, the first hosts."""
        sessions, others = set(), set()
        for count, trace in enumerate(self._matches(lone)):
            if trace.lone_call:
                others.add(trace)
            else:
                sessions.add(self._own_session(trace))
            if len(sessions) > 1 or count == MOST_MATCHES:
                return ""
        if sessions:
            return sessions.pop()
        if len(others) == 1 and list(islice(self._matches(other := others.pop()), 2)) == [lone]:
            first = min(lone, other, key=lambda trace: (trace.model_spans[0].start, trace.id))
            return "" if first is lone else first.id
        return ""

    def _matches(self, lone: Trace) -> Iterator[Trace]:
        """The trace of each span that describes the same call."""
        span, seen = lone.model_spans[0], set()
        for link in self._twins.of(span):
            held = self._found.traces.get(link.trace_id)
            if held and held.trace is not lone and (link.trace_id, link.span_id) not in seen:
                seen.add((link.trace_id, link.span_id))
                if (twin := held.trace.spans.get(link.span_id)) and same_call(span, twin):
                    yield held.trace
