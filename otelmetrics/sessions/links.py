"""Finds the session of a lone model span, which describes a call that another trace also describes.

Each model span is filed under keys that its twin would derive too. A span that may be lone is filed a second time, in
a key range of its own, so that the common look-up (is there a lone span for this call?) reads almost nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from xxhash import xxh3_64_intdigest

from otelmetrics.model.archive import Archive, CallLink
from otelmetrics.model.span import Part, Span
from otelmetrics.sessions.trace import Trace

LONE = 1 << 63
MINUTE = 60 * 10**9
MOST_MINUTES = 10  # two descriptions of one call start together, so a long call needs only its first minutes


def links_of(part: Part) -> Iterator[CallLink]:
    may_be_lone = not any(span.session_id or span.kind not in ("llm", "other") for span in part.spans)
    for span in part.spans:
        if span.kind == "llm":
            for key in _keys(span):
                yield CallLink(key, span.trace_id, span.span_id, span.scope, span.start, span.end)
                if may_be_lone:
                    yield CallLink(key | LONE, span.trace_id, span.span_id, span.scope, span.start, span.end)


def find_twins(archive: Archive, traces: Iterable[Trace]) -> Iterator[tuple[Span, CallLink]]:
    """Spans of other traces that may describe the same call as one of these, where either of the two may be lone."""
    asking: dict[int, list[Span]] = defaultdict(list)
    for trace in traces:
        key_range = 0 if trace.lone_call else LONE
        for span in trace.model_spans:
            for key in _keys(span):
                asking[key | key_range].append(span)
    by_scope: dict[tuple[int, str], list[CallLink]] = defaultdict(list)
    for link in archive.links(asking):
        by_scope[link.key, link.scope].append(link)
    for (key, scope), links in by_scope.items():
        for span in asking[key]:
            if span.scope != scope:
                yield from ((span, link) for link in links if _may_be_twins(span, link))


def _may_be_twins(span: Span, link: CallLink) -> bool:
    if link.trace_id == span.trace_id:
        return False
    return (link.start <= span.end and span.start <= link.end) or link.key & ~LONE == _response_key(span)


def _keys(span: Span) -> list[int]:
    keys = [_response_key(span)] if span.response_id else []
    if span.usage and span.start:
        first = span.start // MINUTE
        for minute in range(first, min(span.end // MINUTE, first + MOST_MINUTES) + 1):
            keys.append(_hash(f"{span.service} {span.usage.input} {span.usage.output} {minute}"))
    return keys


def _response_key(span: Span) -> int:
    return _hash(f"{span.service} {span.response_id}")


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode()) >> 1
