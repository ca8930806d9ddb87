"""The session buffer. The store is its state, so all that it holds can be dropped and rebuilt."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import compress
from operator import call

from msgspec import Raw
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from otelmetrics import health
from otelmetrics.config.limits import LimitSettings
from otelmetrics.model.archive import Archive, PlainPart, Revision, StoredPart, next_revision
from otelmetrics.model.span import Part, decode_part
from otelmetrics.sessions.assemble import Assembly, assemble
from otelmetrics.sessions.cache import TraceCache
from otelmetrics.sessions.links import links_of
from otelmetrics.sessions.recorder import Recorded, Recorder, Score
from otelmetrics.sessions.revise import Reviser
from otelmetrics.sessions.unread import UnreadNames
from otelmetrics.sessions.window import Windows, Work

# A batch arrives before anything is evicted for it, so room is kept free. In memory it is about five times as large.
BATCH_SHARE = 1 / 16
FREE_SHARE = 6 * BATCH_SHARE
LARGEST_BATCH = 16 << 20

_Revised = tuple[Revision, dict[str, Recorded], set[str]]


class SessionBuffer:
    """For one thread at a time. A call that fails on the store can be repeated.

    Each revision that it returns must be written before the next call.
    """

    def __init__(
        self,
        archive: Archive,
        score: Score,
        *,
        idle: float,
        limits: LimitSettings,
        wall_clock: Callable[[], int] = time.time_ns,
        watched: Callable[[Callable[[], _Revised]], _Revised] = call,
    ) -> None:
        """`watched` runs the work that calls `score`, perhaps more than once."""
        self._watched = watched
        self._archive = archive
        self._limits = limits
        self._record = Recorder(score)
        self._kept_bytes = round(limits.buffer_bytes * (1 - FREE_SHARE))
        self.batch_bytes = min(LARGEST_BATCH, math.ceil(limits.buffer_bytes * BATCH_SHARE))
        self._wall_clock = wall_clock
        self._cache = TraceCache(archive)
        self._unread = UnreadNames(archive)
        self._windows = Windows(idle, limits)
        self._written: dict[str, Recorded] = {}

    @property
    def open_sessions(self) -> int:
        return len(self._windows.open)

    @property
    def size(self) -> int:
        """Its memory in bytes, as an estimate."""
        return self._cache.size

    def add(self, encoded_parts: list[bytes], now: float, decode: Callable[[bytes], Part] = decode_part) -> None:
        """Returns once the parts are in the store. Those of a trace that is in no session go no further."""
        parts = list(map(decode, encoded_parts))
        in_session = [_is_in_session(part) for part in parts]
        wanted = {part.trace_id for part in compress(parts, in_session)}
        stored: list[StoredPart] = []
        plain: list[PlainPart] = []
        kept, ids = [], list(map(xxh3_64_intdigest, encoded_parts))
        for part, part_id, data, is_in in zip(parts, ids, encoded_parts, in_session, strict=True):
            if part.events or part.trace_id in wanted or part.trace_id in self._cache:
                stored.append(StoredPart(part.trace_id, part_id, is_in, Raw(data)))
                kept.append(part)
            else:
                plain.append(PlainPart(part.trace_id, part_id, Raw(data)))
        known = self._archive.add(stored, plain, [link for part in kept for link in links_of(part)])
        self._unread.note(parts, now)
        known.update(part.trace_id for part in kept)
        for part, part_id, data in zip(parts, ids, encoded_parts, strict=True):
            if part.trace_id in known:
                held = self._cache.add(part_id, part, len(data))
                self._windows.arrived(part.trace_id, len(part.spans), [*_claims(part)], held.session_id, now)

    def hurry(self, encoded_parts: list[bytes], now: float) -> Revision | None:
        """Adds the parts and computes their sessions, ahead of all other work."""
        self.add(encoded_parts, now, (parts := {each: decode_part(each) for each in encoded_parts}).__getitem__)
        work = self._windows.due_among({part.trace_id for part in parts.values()}, now)
        return self._revise(work, now, close_all="") if work.trace_ids else None

    def revisit(self, trace_ids: Iterable[str], *, doubted: bool = False) -> None:
        """Has the next refreshes check these stored traces against their sessions, or against their span rows too."""
        self._windows.revisit(trace_ids, doubted)

    def close_soon(self, session_ids: Iterable[str]) -> None:
        """Has the next refreshes close those of them that are open."""
        self._windows.close_soon(session_ids)

    def refresh(self, now: float, *, close_all: bool = False) -> Revision | None:
        """A bounded step of the work that is due. None when there is no more."""
        work = self._windows.due(now, self.size - self._kept_bytes, self._cache.size_of, close_all)
        for session_id in set(work.shed) - work.sessions.keys():
            self._written.pop(session_id, None)
            self._cache.empty(self._windows.open[session_id].trace_ids)
        if not work.trace_ids and not work.resting:
            return None
        unchanged = self._unchanged(work)
        revision = self._revise(work, now, close_all="flush" if close_all else "")
        for session_id, own in unchanged.items():
            if self._written.get(session_id) is own:  # no new trace led to it
                self._close(revision, own, work.resting[session_id])
        return revision

    def recompute(self, session_ids: Collection[str], now: float) -> Revision:
        """Computes stored sessions again, though their spans have not changed. One that is marked deleted goes."""
        return self._revise(Work(), now, close_all="recompute", forced=session_ids)

    def _unchanged(self, work: Work) -> dict[str, Recorded]:
        """The resting sessions that no other process has revised. The rest are added to the work."""
        stored = defaultdict(list)
        for state in self._archive.states(work.resting):
            stored[state.session_id].append(state.revision)
        unchanged = {}
        for session_id, reason in work.resting.items():
            own = self._written.get(session_id)
            if own and own.is_whole and stored[session_id] == [own.session.revision]:
                unchanged[session_id] = own
            else:
                work.compute(session_id, self._windows.open[session_id], reason)
        return unchanged

    def _close(self, revision: Revision, own: Recorded, reason: str) -> None:
        """Most sessions end this way, with the rows that they already have."""
        session = replace(own.session, closed_by=reason, final=True)
        session.revision = next_revision(self._wall_clock(), session.revision)
        session.follow(own.session)
        revision.sessions.append(session)
        del self._written[session.session_id]
        if window := self._windows.close(session.session_id):
            self._cache.drop(window.trace_ids)
        health.CLOSED_SESSIONS.labels(reason).inc()

    def _revise(self, work: Work, now: float, *, close_all: str, forced: Collection[str] = ()) -> Revision:
        found = assemble(self._archive, self._cache, work.trace_ids, forced, self._written, self._limits)
        active = {
            session_id
            for session_id, traces in found.sessions.items()
            if any(held.trace.id in work.new_traces for held in traces)
            or (session_id not in work.sessions and any(held.trace.id in work.pending for held in traces))
        }
        closing = {
            session_id: reason
            for session_id in found.sessions
            if (reason := close_all or work.sessions.get(session_id))
            and not (reason == "idle" and session_id in active)
        }

        def revise() -> _Revised:
            reviser = Reviser(self._archive, found, closing, self._written, doubted=work.doubted, force=bool(forced))
            return *reviser.revise(self._record, self._wall_clock()), reviser.current

        revision, written, current = self._watched(revise)
        # The store has answered, so nothing below fails half-way.
        self._written.update(written)
        if not forced:
            replayed = (found.traces[each].trace for each in found.erased_traces if each in found.traces)
            health.REJECTED.labels("traces", "deleted").inc(sum(len(trace.spans) for trace in replayed))
        settled = {each for each in current if found.states[each].final}
        self._update_windows(work, found, found.sessions.keys() - closing.keys() - settled, active, now)
        for session_id in closing.keys() & written.keys():
            health.CLOSED_SESSIONS.labels(closing[session_id]).inc()
        return revision

    def _update_windows(self, work: Work, found: Assembly, still_open: set[str], active: set[str], now: float) -> None:
        self._windows.done(work, found.traces)
        unneeded = set(found.traces)
        for session_id in still_open:
            traces = found.sessions[session_id]
            window = self._windows.keep_open(session_id, now, active=session_id in active)
            window.trace_ids = [held.trace.id for held in traces]
            window.spans = sum(len(held.trace.spans) for held in traces)
            window.is_full = session_id in found.full
            window.missing_parent = any(held.trace.missing_parent for held in traces)
            unneeded.difference_update(window.trace_ids)
            for held in traces:
                held.session_id = session_id
        for session_id in {*found.sessions, *found.states, *work.sessions} - still_open:
            self._written.pop(session_id, None)
            if closed := self._windows.close(session_id):
                unneeded.update(each for each in closed.trace_ids if each not in found.traces)
        self._cache.drop(unneeded)


def _claims(part: Part) -> set[str]:
    return ({span.session_id for span in part.spans} | {event.session_id for event in part.events}) - {""}


def _is_in_session(part: Part) -> bool:
    return any(span.kind != "other" or span.session_id for span in part.spans) or any(
        event.session_id for event in part.events
    )
