from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import json

from otelmetrics.model.span import Event, Part, Span
from otelmetrics.sessions.identity import Sender
from otelmetrics.sessions.resolve import Resolved, resolve
from otelmetrics.sessions.tree import Node, top_down

_encode = json.Encoder().encode
T = TypeVar("T")


class _Kept(Generic[T]):
    """As `cached_property`, whose lock in Python 3.11 costs more than most of what is kept here."""

    def __init__(self, compute: Callable[["Trace"], T]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, trace: "Trace", _: object = None) -> T:
        value = trace.__dict__[self._name] = self._compute(trace)
        return value


class Trace:
    """The set of one trace's spans and events. Nothing about it depends on the order in which they came."""

    def __init__(self, trace_id: str) -> None:
        self.id = trace_id
        self.spans: dict[str, Span] = {}
        self.events: dict[bytes, Event] = {}  # by content

    def add(self, part: Part) -> None:
        spans = self.spans
        for span in part.spans:
            known = spans.setdefault(span.span_id, span)
            if known is not span and known != span:
                spans[span.span_id] = max(known, span, key=_completeness)
        for event in part.events:
            self.events[_encode(event)] = event
        self.__dict__ = {"id": self.id, "spans": spans, "events": self.events}  # all else is worked out again

    @_Kept
    def claims(self) -> set[str]:
        """Every session id that a span or an event names."""
        claims = {span.session_id for span in self.spans.values()}
        if self.events:
            claims |= {event.session_id for event in self.events.values()}
        claims.discard("")
        return claims

    @_Kept
    def session_id(self) -> str:
        """The outermost span's claim, or an empty string."""
        if len(self.claims) > 1:
            ranked = [
                (depth, bool(span.parent_id), span.start, span.end, span.span_id, span.session_id)
                for span, _, depth in self._nodes
                if span.session_id
            ]
            if ranked:
                return min(ranked)[-1]
        return min(self.claims, default="")

    @_Kept
    def agentic(self) -> bool:
        return any(span.kind != "other" for span in self.spans.values())

    @_Kept
    def sender(self) -> Sender:
        """By its first span that is a call or a run, as a session's service is. An environment on a span wins."""
        found = [(span.kind == "other", span.start, span.service, span.environment) for span in self.spans.values()]
        found = found or [(True, event.time, event.service, event.environment) for event in self.events.values()]
        is_plain, start, service, environment = min(found)
        stated = [
            (span.start, -span.end, span.environment)
            for span in self.spans.values()
            if "environment" in span.dimensions
        ]
        environment = min(stated)[2] if stated else environment or max(each[3] for each in found)
        return Sender(is_plain, start, service, environment, frozenset([each[2] for each in found]))

    @_Kept
    def missing_parent(self) -> bool:
        spans = self.spans
        return any(span.parent_id and not span.remote_parent for span in spans.values() if span.parent_id not in spans)

    @_Kept
    def model_spans(self) -> list[Span]:
        return [span for span in self.spans.values() if span.kind == "llm"]

    @_Kept
    def lone_call(self) -> Span | None:
        """The model span, where the trace has no session id and is only that span and plain children of it."""
        if self.claims or len(self.model_spans) != 1:
            return None
        call = self.model_spans[0]
        others = (span for span in self.spans.values() if span is not call)
        plain = all(span.kind == "other" and span.parent_id in self.spans for span in others)
        return call if plain and call.parent_id not in self.spans else None

    @_Kept
    def resolved(self) -> Resolved:
        """Shared between sessions built from this trace, so never to be changed."""
        return resolve(self._nodes, [self.events[key] for key in sorted(self.events)])

    @_Kept
    def _nodes(self) -> list[Node]:
        return top_down(self.spans)


def _completeness(span: Span) -> tuple[int, int, bytes]:
    """Of two copies, the one that ended later wins, then the one that says more."""
    encoded = _encode(span)
    return span.end, len(encoded), encoded
