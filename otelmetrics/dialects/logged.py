"""Events that describe a prompt or a call become spans, with ids from their content: a repeat is no new one."""

from datetime import UTC, datetime
from functools import lru_cache

from msgspec import json
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1 import trace_pb2 as otlp
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from otelmetrics.dialects import conventions
from otelmetrics.dialects.attributes import Attributes
from otelmetrics.dialects.dialect import Dialect, applying
from otelmetrics.dialects.events import EVALUATION
from otelmetrics.model.span import Span

_HOUR = 3600 * 10**9
_EMITTERS = [dialect for dialect in conventions.ALL if dialect.log_prefix]


def emitter_of(record: LogRecord, attributes: Attributes, sender: str) -> tuple[Dialect, str] | None:
    """Whose event it is, by its name or else by its scope and service, and that name with no prefix."""
    names = attributes.name("event_name"), record.event_name, record.body.string_value
    if EVALUATION in names:
        return None
    for dialect in _EMITTERS:
        for name in names:
            if name.startswith(dialect.log_prefix):
                return dialect, name.removeprefix(dialect.log_prefix)
    return next(((dialect, names[0] or names[1]) for dialect in _EMITTERS if dialect.scopes[0] in sender), None)


@lru_cache(256)
def tracing_itself(scope: str) -> Dialect | None:
    return next((dialect for dialect in applying(_EMITTERS, scope) if dialect.internal), None)


def timed(name: str, attributes: Attributes, time: int, observed: int) -> otlp.Span:
    """An event comes when its call ends. Only a call of unknown length has none."""
    end = time or _stated_time(attributes) or observed
    duration = attributes.number("duration_ms")
    length = max(1, round(duration * 1e6)) if duration is not None and 0 <= duration * 1e6 < end - 1 else 0
    return otlp.Span(name=name, start_time_unix_nano=end - length, end_time_unix_nano=end)


def _stated_time(attributes: Attributes) -> int:
    try:
        moment = datetime.fromisoformat(attributes.name("event_time"))
    except ValueError:
        return 0
    time = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6) * 1000
    return time if 0 < time < 2**63 else 0


def identified(span: Span, attributes: Attributes, trace_id: str) -> Span:
    """Without a trace of its own, it joins those of its turn, or else of its hour, which keeps a trace small."""
    sender = span.service, span.environment, span.session_id or span.dimensions.get("user"), span.turn_id
    call = span.name, span.scope, span.start, span.end, span.response_id, span.tool_call_id, span.tool, span.model
    counts = (span.usage.input, span.usage.output) if span.usage else None
    # Calls of one millisecond may differ only in text. More of its hash would confirm a guess at text that is hidden.
    texts = attributes.text("arguments") + attributes.text("error")
    marks = attributes.name("sequence"), attributes.name("success"), len(texts), xxh3_64_hexdigest(texts.encode())[:2]
    span.span_id = xxh3_64_hexdigest(json.encode((sender, call, counts, marks)))
    span.trace_id = trace_id or xxh3_128_hexdigest(json.encode((sender, span.turn_id or span.end // _HOUR)))
    return span
