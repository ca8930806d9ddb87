"""Small builders of OTLP spans, log records and requests. Ids are small numbers and times are seconds."""

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from otelmetrics.config.telemetry import TelemetrySettings
from otelmetrics.dialects import Normalizer
from otelmetrics.model.span import decode_part
from otelmetrics.sessions.build import build_session
from otelmetrics.sessions.trace import Trace

EPOCH = 1_790_000_000 * 10**9


def value(item):
    match item:
        case None:
            return AnyValue()
        case bool():
            return AnyValue(bool_value=item)
        case int():
            return AnyValue(int_value=item)
        case float():
            return AnyValue(double_value=item)
        case bytes():
            return AnyValue(bytes_value=item)
        case list():
            return AnyValue(array_value={"values": [value(each) for each in item]})
        case dict():
            return AnyValue(kvlist_value={"values": key_values(item)})
    return AnyValue(string_value=item)


def key_values(attributes):
    return [KeyValue(key=key, value=value(item)) for key, item in (attributes or {}).items()]


def span(
    number,
    attributes=None,
    *,
    name="span",
    trace=1,
    parent=0,
    start=None,
    end=None,
    session=None,
    error=None,
    events=(),
):
    """Unless told otherwise, span n runs for half a second from second n. `events` are (name, attributes) pairs."""
    start = number if start is None else start
    end = start + 0.5 if end is None else end
    return Span(
        trace_id=trace.to_bytes(16),
        span_id=number.to_bytes(8),
        parent_span_id=parent.to_bytes(8) if parent else b"",
        name=name,
        start_time_unix_nano=EPOCH + round(start * 1e9),
        end_time_unix_nano=EPOCH + round(end * 1e9),
        attributes=key_values(_given({"session.id": session}) | (attributes or {})),
        status=None if error is None else Status(code=Status.STATUS_CODE_ERROR, message=error),
        events=[Span.Event(name=event, attributes=key_values(fields)) for event, fields in events],
    )


def chat(number, tokens=(100, 10), attributes=None, *, model="gpt-4o-mini", user=None, answer=None, **fields):
    """A model span. `tokens` is (input, output), or None for no usage."""
    known = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": tokens and tokens[0],
        "gen_ai.usage.output_tokens": tokens and tokens[1],
        "gen_ai.input.messages": user and [message("user", user)],
        "gen_ai.output.messages": answer and [message("assistant", answer)],
    }
    return span(number, _given(known) | (attributes or {}), **{"name": f"chat {model}"} | fields)


def tool(number, name="search", attributes=None, *, arguments=None, result=None, call_id=None, **fields):
    known = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": result,
    }
    return span(number, _given(known) | (attributes or {}), name=f"execute_tool {name}", **fields)


def agent(number, name="helper", attributes=None, **fields):
    known = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return span(number, known | (attributes or {}), name=f"invoke_agent {name}", **fields)


def message(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def log(event, body=None, attributes=None, *, span=1, trace=1, time=0):
    return LogRecord(
        event_name=event,
        body=value(body),
        attributes=key_values(attributes),
        trace_id=trace.to_bytes(16) if trace else b"",
        span_id=span.to_bytes(8) if span else b"",
        time_unix_nano=EPOCH + round(time * 1e9),
    )


def request(*spans, service="shop", scope="test", resource=None):
    group = {"resource": _resource(service, resource), "scope_spans": [{"scope": {"name": scope}, "spans": spans}]}
    return ExportTraceServiceRequest(resource_spans=[group])


def logs_request(*records, service="shop", resource=None):
    group = {"resource": _resource(service, resource), "scope_logs": [{"log_records": records}]}
    return ExportLogsServiceRequest(resource_logs=[group])


def parts_of(*items, **settings):
    """Requests or bare spans in their stored form, having been through the encoding that stores them."""
    normalizer = Normalizer(TelemetrySettings(**settings))
    requests = [request(item) if isinstance(item, Span) else item for item in items]
    return [decode_part(part.encoded) for each in requests for part in normalizer.parts(each)]


def stored(item, **settings):
    """The stored form of one span."""
    ((only,),) = (part.spans for part in parts_of(item, **settings))
    return only


def traces_of(*items, **settings):
    traces = {}
    for part in parts_of(*items, **settings):
        traces.setdefault(part.trace_id, Trace(part.trace_id)).add(part)
    return list(traces.values())


def session_of(*items, **settings):
    """One session from all the given requests or spans."""
    return build_session("session", traces_of(*items, **settings))


def _given(attributes):
    return {key: item for key, item in attributes.items() if item is not None}


def _resource(service, attributes):
    return {"attributes": key_values({"service.name": service} | (attributes or {}))}
