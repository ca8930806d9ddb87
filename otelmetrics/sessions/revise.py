"""Works out which stored records an assembly changes."""

from collections import Counter
from collections.abc import Container, Mapping

from msgspec.structs import replace

from otelmetrics.model.archive import Archive, Revision, next_revision
from otelmetrics.model.records import DAY, HOUR, SessionRecord, SessionState, SpanRecord
from otelmetrics.model.row import Row
from otelmetrics.sessions.assemble import Assembly
from otelmetrics.sessions.expiry import carry_over, left_of, with_expired
from otelmetrics.sessions.recorder import Recorded, Recorder


class Reviser:
    """One refresh's revision. It reads the store only while it is being constructed."""

    def __init__(
        self,
        archive: Archive,
        found: Assembly,
        closing: Mapping[str, str],
        written: Mapping[str, Recorded],
        *,
        doubted: Container[str],
        force: bool,
    ) -> None:
        """`closing` has the sessions that get final rows, with the reason; `written`, what this process last wrote.

        A closed session with a `doubted` trace is computed again, whatever its record says.
        """
        self._found = found
        self._closing = closing
        self._marks = {
            session_id: sorted((held.mark for held in traces), key=lambda mark: mark.trace_id)
            for session_id, traces in found.sessions.items()
        }
        # A replica that replaced these may never have seen them, and so cannot have retracted their rows.
        self._overtaken = {
            session_id: own
            for session_id, state in found.states.items()
            if (own := written.get(session_id)) and own.session.revision != state.revision
        }
        self._lost = found.expired_traces(found.states.values()) - found.erased_traces
        for session_id in self._marks.keys() & found.states.keys() if self._lost else ():
            self._marks[session_id] = with_expired(self._marks[session_id], found.states[session_id].traces, self._lost)
        self.current = set() if force else self._up_to_date(doubted)
        self._stale = [each for each in found.sessions if self._needs_writing(each, force)]
        self._emptied = [state for state in found.states.values() if self._is_emptied(state, force)]

        superseded = [found.states[each] for each in self._stale if each in found.states] + self._emptied
        own_ids = {state.session_id for state in superseded if state.session_id in written} - self._overtaken.keys()
        self._own = {
            session_id: written[session_id]
            for session_id in own_ids
            if session_id not in closing or written[session_id].is_whole
        }
        foreign = [state for state in superseded if state.live and state.session_id not in self._own]
        self._old_sessions = {session_id: own.session for session_id, own in self._own.items()}
        for record in archive.session_records([state.session_id for state in foreign]):
            self._old_sessions[record.session_id] = record
        since = min((state.start for state in foreign), default=0)
        stored = archive.span_records({mark.trace_id for state in foreign for mark in state.traces}, since)
        cached = (span for own in self._own.values() for span in own.spans)
        self._old_spans = {(span.trace_id, span.span_id, span.start // HOUR): span for span in (*cached, *stored)}
        self._orphans = archive.judged_rows([state.session_id for state in self._emptied if state.live])
        replaced: list[SessionState | SpanRecord | Row] = [*found.states.values(), *stored, *self._orphans]
        self._highest = max((each.revision for each in replaced), default=0)

    def revise(self, record_session: Recorder, now: int) -> tuple[Revision, dict[str, Recorded]]:
        """`now` is in nanoseconds. The revision exceeds all that it replaces, whatever that clock says."""
        found = self._found
        revision = Revision(next_revision(now, self._highest), orphans=self._orphans)
        revision.erased_traces, revision.erased_sessions = found.erased_traces, found.erased_sessions
        revision.deletions, revision.full_ids = found.deletions, found.newly_full
        written = {}
        for session_id in self._stale:
            new = self._record(session_id, record_session, now)
            new.session.closed_by = self._closing.get(session_id, "")
            new.session.final = session_id in self._closing
            self._put_spans(revision, new.spans, new.session.final)
            self._put_session(revision, new.session)
            written[session_id] = new

        for session_id in {state.session_id for state in self._emptied} | self._newly_adopted():
            joined, end = found.adopted.get(session_id, ""), found.ends.get(session_id, [now])[-1]
            self._put_session(revision, SessionRecord(session_id, joined=joined, final=True, end=end))
        rewritten = {*self._stale, *(state.session_id for state in self._emptied)}
        left = [span for span in self._old_spans.values() if span.live and span.session_id in rewritten]
        moved = {(span.trace_id, span.span_id): span for new in written.values() for span in new.spans} if left else {}
        for span in left:  # it was deleted, or has another hour now
            if span.trace_id not in self._lost:
                gone = replace(span, name="", error="", dimensions={}, results=[], live=False, final=True)
                gone.revision = revision.number
                revision.spans.append(gone)
                revision.replaced.append((span, moved.get((span.trace_id, span.span_id), gone)))
        if self._overtaken:
            self._replace_overtaken(revision, written)
        return revision, written

    def _record(self, session_id: str, record_session: Recorder, now: int) -> Recorded:
        traces, marks = [held.trace for held in self._found.sessions[session_id]], self._marks[session_id]
        old = self._old_sessions.get(session_id)
        expired = self._expired(session_id) and (bool(old and old.live) or any(trace.agentic for trace in traces))
        new = record_session(session_id, traces, marks, expired=expired, now=now, closed=session_id in self._closing)
        if new.session.partial == "expired" and old and old.live:
            left = left_of(old, traces, marks)
            remaining = None if left is None else record_session(session_id, left, [], expired=True, now=now).session
            carry_over(old, remaining, new.session)
        return new

    def _replace_overtaken(self, revision: Revision, written: dict[str, Recorded]) -> None:
        sessions = {record.session_id: record for record in revision.sessions}
        spans = {(span.trace_id, span.span_id): span for new in written.values() for span in new.spans}
        for session_id, own in self._overtaken.items():
            if session_id in sessions:
                revision.replaced.append((own.session, sessions[session_id]))
                for old in own.spans:
                    revision.replaced.append((old, spans.get((old.trace_id, old.span_id)) or replace(old, live=False)))

    def _put_spans(self, revision: Revision, spans: list[SpanRecord], final: bool) -> None:
        for span in spans:
            is_whole, span.final = span.final, span.final or final
            if old := self._old_spans.pop((span.trace_id, span.span_id, span.start // HOUR), None):
                span.final |= old.final and old.live
                span.revision = old.revision
                if span == old:
                    continue
                if span.results != old.results:
                    revision.replaced.append((old, span))
            span.revision = revision.number
            revision.spans.append(span)
            if span.final and not is_whole:
                revision.loose.append(span)

    def _put_session(self, revision: Revision, record: SessionRecord) -> None:
        record.revision = revision.number
        revision.sessions.append(record)
        for end in self._found.ends.get(record.session_id, ()):
            if end // DAY != record.end // DAY:
                revision.tombstones.append(
                    SessionRecord(record.session_id, end=end, revision=revision.number, moved=True)
                )
        old = self._old_sessions.get(record.session_id)
        if earlier := old or self._found.states.get(record.session_id):
            record.follow(earlier)
        # What was counted of a deleted session did happen.
        revision.predecessors[record.session_id] = None if record.session_id in revision.erased_sessions else old
        if old and (old.results != record.results or old.agents != record.agents):
            revision.replaced.append((old, record))

    def _up_to_date(self, doubted: Container[str]) -> set[str]:
        """Sessions whose stored rows were computed from exactly these parts, and whose traces no other one lists."""
        states = self._found.states
        listings = Counter(mark.trace_id for state in states.values() for mark in state.traces)
        listings.update(mark.trace_id for own in self._overtaken.values() for mark in own.session.traces)
        return {
            session_id
            for session_id, marks in self._marks.items()
            if session_id in states
            and states[session_id].traces == marks
            and len(self._found.ends[session_id]) == 1
            and all(listings[mark.trace_id] == 1 for mark in marks)
            and not (states[session_id].final and any(mark.trace_id in doubted for mark in marks))
        }

    def _needs_writing(self, session_id: str, force: bool) -> bool:
        if session_id in self.current:
            return session_id in self._closing and not self._found.states[session_id].final
        return not (force and self._expired(session_id))

    def _is_emptied(self, state: SessionState, force: bool) -> bool:
        if state.session_id in self._found.sessions:
            return False
        if state.session_id in self._found.erased_sessions or state.session_id in self._overtaken:
            return True
        if force and self._expired(state.session_id):
            return False
        if state.traces:  # where they have all expired, its rows stay as they are
            return any(mark.trace_id in self._found.traces for mark in state.traces)
        return state.joined != self._found.adopted.get(state.session_id, "")

    def _newly_adopted(self) -> set[str]:
        states = self._found.states
        return {lone for lone, host in self._found.adopted.items() if lone not in states or states[lone].joined != host}

    def _expired(self, session_id: str) -> bool:
        state = self._found.states.get(session_id)
        marks = [*self._marks.get(session_id, ()), *(state.traces if state else ())]
        if session_id in self._found.erased_sessions:
            return False
        return (state is not None and state.partial == "expired") or any(mark.trace_id in self._lost for mark in marks)
