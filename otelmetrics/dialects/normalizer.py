from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from urllib.parse import quote

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1 import trace_pb2 as otlp
from xxhash import xxh3_128_hexdigest

from otelmetrics import health
from otelmetrics.config.telemetry import TelemetrySettings
from otelmetrics.dialects import conventions, events, logged, replies
from otelmetrics.dialects.attributes import AttributeReader, Attributes
from otelmetrics.dialects.derived import Deriver
from otelmetrics.dialects.dialect import Dialect
from otelmetrics.dialects.dimensions import DimensionReader
from otelmetrics.dialects.privacy import Privacy
from otelmetrics.dialects.spans import SpanReader, bare_span
from otelmetrics.dialects.unread import telling
from otelmetrics.dialects.values import MAX_NAME, digest, plain
from otelmetrics.model.span import LOGGED, Event, Part, Span

_MAX_SESSION_ID = 8192
_Convert = Callable[[otlp.Span, Attributes, str], Span]  # the last is its scope


class Normalizer:
    """Safe across threads. No attribute's content makes it raise, and its output is safe to store."""

    def __init__(self, settings: TelemetrySettings) -> None:
        self._privacy = Privacy(settings)
        self._dimensions = DimensionReader(settings.dimensions, conventions.ALL, self._privacy.dimension)
        dialects = conventions.own(settings), *conventions.ALL
        self._reader = AttributeReader(conventions.common(settings), dialects, self._dimensions)
        self._deriver = Deriver(settings.answer_schema)
        self._spans = SpanReader(settings, self._reader, self._deriver)
        self.runs_patterns = bool(settings.redact or settings.tool_failure_patterns or settings.answer_schema)
        self._scoped = bool(settings.session_scope)

    def parts(
        self,
        request: ExportTraceServiceRequest | ExportLogsServiceRequest,
        rejected: Counter[str] | None = None,
        count_unrecognised: Callable[[int], None] = health.UNRECOGNISED.inc,
    ) -> list[Part]:
        """One part for each trace in the request. Log records that have no place are counted in `rejected`."""
        protect = self._privacy.protect
        if isinstance(request, ExportTraceServiceRequest):
            by_trace, unrecognised = self._read_spans(request)
            count_unrecognised(unrecognised)
            return protect([_part(trace_id, spans) for trace_id, spans in by_trace.items()])
        parts: dict[str, Part] = {}
        for trace_id, item in self._read_logs(request, Counter() if rejected is None else rejected):
            part = parts.get(trace_id) or parts.setdefault(trace_id, Part(trace_id))
            if isinstance(item, Span):
                part.spans.append(item)
            else:
                part.events.append(item)
        return protect(list(parts.values()))

    def _read_spans(self, request: ExportTraceServiceRequest) -> tuple[dict[str, list[Span]], int]:
        by_trace: defaultdict[str, list[Span]] = defaultdict(list)
        read = self._reader.read
        unrecognised = 0
        # Slices, because protobuf ends each loop over its own lists with a costly IndexError.
        for group in request.resource_spans[:]:
            convert = self._converter(read(group.resource.attributes, ""))
            for scoped in group.scope_spans[:]:
                scope = scoped.scope.name[:MAX_NAME]
                emitter = logged.tracing_itself(scope)
                for source in scoped.spans[:]:
                    attributes = read(source.attributes, scope)
                    unrecognised += not attributes.layout.recognised
                    span = convert(source, attributes, scope)
                    if emitter and any(item.key == emitter.internal for item in source.attributes[:]):
                        if telling_spans := self._telling(emitter, source, span, convert):
                            by_trace[span.trace_id] += telling_spans
                    else:
                        by_trace[span.trace_id].append(span)
        return by_trace, unrecognised

    def _converter(self, resource: Attributes) -> _Convert:
        """For the spans of one resource."""
        service, case, shared_id = resource.name("service"), resource.name("case"), resource.text("session")
        shared = self._of_resource(resource)
        version, environment = shared.pop("version", ""), shared.pop("environment", "")
        others = tuple(sorted(shared.items())) if shared else ()
        fill = self._spans.read

        def convert(source: otlp.Span, attributes: Attributes, scope: str) -> Span:
            span = bare_span(source, service, version, scope, environment, others)
            if places := attributes.layout.dimensions:
                _set_dimensions(span, self._dimensions.read(places, attributes.at, versioned=bool(version)))
            if case:
                span.case = case
            if shared_id or "session" in attributes.fields:
                span.session_id = self._session_id(attributes, resource)
            fill(source, attributes, span)
            if (unread := attributes.layout.unread) and not span.tells:
                span.unread = telling(unread, span.kind, says_its_kind=bool(attributes.layout.kinds))
            if not span.parent_id and (unread := resource.layout.unread):
                span.unread += telling(unread, "resource", says_its_kind=True)
            return span

        return convert

    def _telling(self, emitter: Dialect, source: otlp.Span, span: Span, convert: _Convert) -> list[Span]:
        """An internal span and its events, where they tell of something. Their parents are not kept, or waited for."""
        found = [span] if span.tells else []
        for event in source.events[:]:
            attributes = self._reader.read(event.attributes, emitter.scopes[0])
            name = attributes.name("event_name") or event.name
            if name.removeprefix(emitter.log_prefix) in emitter.log_events:
                told = convert(logged.timed(name, attributes, event.time_unix_nano, span.end), attributes, span.scope)
                found += [logged.identified(told, attributes, span.trace_id)] if told.tells else []
        span.remote_parent = True
        return found

    def _read_logs(
        self, request: ExportLogsServiceRequest, rejected: Counter[str]
    ) -> Iterator[tuple[str, Span | Event]]:
        for group in request.resource_logs:
            resource = self._reader.read(group.resource.attributes, "")
            service, environment = resource.name("service"), self._of_resource(resource).get("environment", "")
            convert = self._converter(resource)
            for scope, record in (
                (each.scope.name, record) for each in group.scope_logs for record in each.log_records
            ):
                attributes = self._reader.read(record.attributes, "")
                if sent := logged.emitter_of(record, attributes, f"{scope} {service}"):
                    if span := self._logged(*sent, record, convert):
                        yield span.trace_id, span
                    continue
                event = _read_record(record, attributes)
                if not (event.input or event.output or event.evaluation or event.finish_reason):
                    rejected.update(() if any(record.trace_id) else ["no_place"])
                    continue
                event.session_id = self._session_id(attributes, resource)
                event.service, event.environment = service, environment
                self._deriver.derive(event)
                if any(record.trace_id) and (event.span_id or event.evaluation):
                    yield record.trace_id.hex(), event
                elif event.evaluation and event.session_id:
                    yield xxh3_128_hexdigest(event.session_id.encode()), event
                else:
                    rejected["no_place"] += 1

    def _logged(self, emitter: Dialect, name: str, record: LogRecord, convert: _Convert) -> Span | None:
        """Most of a coding agent's events are of no use here, which is no fault of theirs."""
        if name not in emitter.log_events:
            return None
        attributes = self._reader.read(record.attributes, emitter.scopes[0])
        source = logged.timed(
            emitter.log_prefix + name, attributes, record.time_unix_nano, record.observed_time_unix_nano
        )
        span = convert(source, attributes, LOGGED)
        return (
            logged.identified(span, attributes, record.trace_id.hex() if any(record.trace_id) else "")
            if span.tells
            else None
        )

    def _of_resource(self, resource: Attributes) -> dict[str, str]:
        places = resource.layout.dimensions
        return self._dimensions.read(places, resource.at, versioned=False) if places else {}

    def _session_id(self, attributes: Attributes, resource: Attributes) -> str:
        session_id = attributes.id("session") or resource.id("session")
        if len(session_id) > _MAX_SESSION_ID:  # still distinct from every other
            session_id = session_id[:_MAX_SESSION_ID] + digest(session_id)
        scope = self._scoped and (attributes.name("session_scope") or resource.name("session_scope"))
        return f"{quote(scope, safe='')}/{session_id}" if scope and session_id else session_id


def _set_dimensions(span: Span, found: dict[str, str]) -> None:
    if "environment" in found:
        if span.environment and found["environment"] == "default":  # what OpenLIT writes unless it is told another
            del found["environment"]
        else:
            span.environment = found["environment"]
    span.dimensions = found


def _part(trace_id: str, spans: list[Span]) -> Part:
    """Feedback can come days later as a span of no length, which must not make its turn last that long."""
    remarks = [span for span in spans if span.evaluations and span.kind == "other" and 0 < span.start == span.end]
    if not remarks:
        return Part(trace_id, spans)
    events = [
        Event(span.parent_id, span.start, span.session_id, span.service, span.environment, evaluation=evaluation)
        for span in remarks
        for evaluation in span.evaluations
    ]
    gone = set(map(id, remarks))
    return Part(trace_id, [span for span in spans if id(span) not in gone], events)


def _read_record(record: LogRecord, attributes: Attributes) -> Event:
    span_id = record.span_id.hex() if any(record.span_id) else ""
    event = Event(span_id[:MAX_NAME], min(record.time_unix_nano or record.observed_time_unix_nano, 2**63 - 1))
    name = record.event_name or attributes.name("event_name")
    if name in events.MESSAGE_ROLES:
        event.input = tuple(events.read_message(events.MESSAGE_ROLES[name], plain(record.body)))
    elif name == events.CHOICE:
        event.output = tuple(events.read_choice(body := plain(record.body)))
        event.finish_reason = replies.finish_reason(replies.reason_in(body), "", event.output)
    elif name in events.DETAILS:
        source = events.read_content(event, attributes)
        event.finish_reason = replies.finish_reason(attributes.words("finish_reason"), source, event.output)
    elif name == events.EVALUATION:
        event.evaluation = events.read_evaluation(attributes)
    return event
