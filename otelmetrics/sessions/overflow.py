"""An id under which an app sends everything. Its first traces keep it, and each later one is a session of its own.

That bounds every session's cost, and every call still counts. Which traces are the first depends only on their times.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import accumulate

from otelmetrics.config.limits import LimitSettings
from otelmetrics.model.archive import Archive, FullId
from otelmetrics.model.session import LONGEST_SENT_ID, SENT_ID
from otelmetrics.sessions.trace import Trace

log = logging.getLogger(__name__)

_User = tuple[str, str, str, bool]  # an id and its sender, whose traces are in one session, and so are loaded together
_Place = tuple[int, str]


class Overflow:
    def __init__(self, archive: Archive, limits: LimitSettings) -> None:
        self._archive, self._limits = archive, limits
        self._asked: set[str] = set()
        self._full_from: dict[_User, _Place] = {}
        self.trace_ids: set[str] = set()

    @property
    def full_ids(self) -> set[str]:
        return {user[0] for user in self._full_from}

    def sort_out(self, traces: Collection[Trace]) -> None:
        """By where the store says that each id is full, which spares loading the traces that fill it."""
        ids = {trace.session_id for trace in traces} - self._asked - {""}
        self._asked |= ids
        for each in self._archive.full_ids(ids):
            user, place = (each.session_id, each.service, each.environment, each.is_plain), (each.start, each.left_out)
            self._full_from[user] = min(place, self._full_from.get(user, place))
        for trace in traces:
            if self._full_from and (full_from := self._full_from.get(_user(trace))) and _place(trace) >= full_from:
                self.trace_ids.add(trace.id)
            if len(trace.spans) > self._limits.session_spans:
                log.warning(
                    "The trace %s of %r has %d spans, which is slow to compute. Is one span kept open for ever?",
                    *(trace.id, trace.sender.service[:200], len(trace.spans)),
                )

    def cut(self, claimants: Iterable[list[Trace]]) -> list[FullId]:
        """Of each id's traces, leaves out those past the limits. Returns where ids are now full, for the store."""
        found = []
        for traces in claimants:
            if len(traces) > 1 and self._room_for(traces) < len(traces):
                by_user = defaultdict(list)
                for trace in sorted(traces, key=_place):
                    by_user[_user(trace)].append(trace)
                for user, own in by_user.items():
                    if left_out := own[self._room_for(own) :]:
                        found.append(self._leave_out(user, left_out))
        return found

    def _room_for(self, traces: list[Trace]) -> int:
        totals = accumulate(len(trace.spans) for trace in traces[: self._limits.session_traces])
        return max(1, sum(total <= self._limits.session_spans for total in totals))

    def _leave_out(self, user: _User, traces: list[Trace]) -> FullId:
        if user not in self._full_from:
            log.warning(
                "The session id %r of %r looks wrong, as it has more traces or spans than any one conversation. "
                "Each later trace is a session of its own.",
                *(name[:200] for name in user[:2]),
            )
        self._full_from[user] = _place(traces[0])
        self.trace_ids.update(trace.id for trace in traces)
        return FullId(*user, *self._full_from[user])


def sent_id(session_id: str, traces: Iterable[Trace]) -> dict[str, str]:
    """As a dimension, the id that a session was sent under, if it had no room there."""
    sent = next((trace.session_id for trace in traces if trace.id == session_id != trace.session_id), "")
    return {SENT_ID: sent[:LONGEST_SENT_ID]} if sent else {}


def _user(trace: Trace) -> _User:
    return trace.session_id, trace.sender.service, trace.sender.environment, trace.sender.is_plain


def _place(trace: Trace) -> _Place:
    return trace.sender.start, trace.id
