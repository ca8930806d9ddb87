"""Writes the OTLP spans that stand for a suite's case or a posted trajectory, in the GenAI conventions."""

import json
from collections.abc import Iterable, Mapping

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

Attributes = Mapping[str, str | int | float | None]


def well_formed(text: str) -> str:
    """Python text can hold half of a character, which no encoding can."""
    return text.encode(errors="replace").decode()


def said(role: str, text: str) -> str | None:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}]) if text else None


def new_span(
    ids: tuple[str, str, str], times: tuple[int, int], name: str, attributes: Attributes, error: str = ""
) -> Span:
    """The ids are of its trace, itself and its parent, in hex."""
    trace_id, span_id, parent_id = map(bytes.fromhex, ids)
    return Span(
        trace_id=trace_id,
        span_id=span_id,
        parent_span_id=parent_id,
        name=name,
        start_time_unix_nano=times[0],
        end_time_unix_nano=times[1],
        attributes=_key_values(attributes),
        status=Status(code=Status.STATUS_CODE_ERROR, message=well_formed(error)) if error else None,
    )


def new_request(spans: Iterable[Span], service: str, version: str = "") -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    group.resource.attributes.extend(_key_values({"service.name": service, "service.version": version or None}))
    scoped = group.scope_spans.add(spans=spans)
    scoped.scope.name = "otelmetrics.evals"
    return request


def _key_values(attributes: Attributes) -> list[KeyValue]:
    return [KeyValue(key=key, value=_any_value(value)) for key, value in attributes.items() if value is not None]


def _any_value(value: str | int | float) -> AnyValue:
    if isinstance(value, str):
        return AnyValue(string_value=well_formed(value))
    return AnyValue(int_value=value) if isinstance(value, int) else AnyValue(double_value=value)
