"""Turns the bytes of an OTLP request into a message that holds only valid spans or log records."""

from collections import Counter
from dataclasses import dataclass
from json import loads
from math import inf
from typing import Any, Literal, NamedTuple

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelmetrics.ingest.hollow import is_hollow_json, is_hollow_protobuf, most_records
from otelmetrics.ingest.invalid_text import mended
from otelmetrics.ingest.otlp_json import BROKEN, fill, items

Request = ExportTraceServiceRequest | ExportLogsServiceRequest
OtlpSignal = Literal["traces", "logs"]

REASONS = {
    "trace_id": "the trace id is not 16 bytes, or is all zeroes",
    "span_id": "the span id is not 8 bytes, or is all zeroes",
    "parent_span_id": "the parent span id is not 8 bytes",
    "no_place": "the log record names no span, and is no evaluation of a session",
    "structure": "a field has the wrong type, or is nested too deeply",
}
"""Every reason for which one span or log record is rejected."""

# The JSON names of the three lists in a request. `batches` and `instrumentationLibrary...` predate OTLP 1.0.
RESOURCE_LISTS = {"traces": ("resourceSpans", "resource_spans", "batches"), "logs": ("resourceLogs", "resource_logs")}
_SCOPE_LISTS = {
    "traces": ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans"),
    "logs": ("scopeLogs", "scope_logs"),
}
_RECORD_LISTS = {"traces": ("spans",), "logs": ("logRecords", "log_records")}
_SCOPE = ("scope", "instrumentationLibrary", "instrumentation_library")
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)


class Undecodable(Exception):
    """The request as a whole is not OTLP. The message quotes none of it."""


class Hollow(Undecodable):
    def __str__(self) -> str:
        return "the request has too many spans, attributes or values with nothing in them"


class Body(NamedTuple):
    data: bytes
    signal: OtlpSignal
    json: bool = False


class Receipt(NamedTuple):
    """What became of a request's spans or log records."""

    accepted: int
    rejected: Counter[str]


@dataclass(frozen=True, slots=True)
class Decoded:
    request: Request
    accepted: int
    rejected: Counter[str]
    """Spans or log records left out of `request`, by a key of `REASONS`."""


def decode(body: bytes, signal: OtlpSignal, *, json: bool) -> Decoded:
    if json:
        return decode_document(_parse_json(body), signal, most_records(body))
    try:
        return _validated(_parse_protobuf(body, signal), Counter())
    except DecodeError as error:
        raise Undecodable(f"not OTLP protobuf ({error})") from error


def decode_document(document: Any, signal: OtlpSignal, room: float = inf) -> Decoded:
    """Decodes OTLP/JSON that is already parsed, and has at most `room` spans or log records."""
    request: Any = _empty(signal)
    rejected: Counter[str] = Counter()
    traces = signal == "traces"
    try:
        for resource_source in _list(document, RESOURCE_LISTS[signal]):
            resource = (request.resource_spans if traces else request.resource_logs).add()
            fill(resource.resource, resource_source.get("resource") or {})
            for scope_source in _list(resource_source, _SCOPE_LISTS[signal]):
                scope = (resource.scope_spans if traces else resource.scope_logs).add()
                fill(scope.scope, _first(scope_source, _SCOPE) or {})
                records = scope.spans if traces else scope.log_records
                for record_source in _list(scope_source, _RECORD_LISTS[signal]):
                    if (room := room - 1) < 0:
                        raise Hollow
                    try:
                        fill(records.add(), record_source)
                    except BROKEN:
                        del records[-1]
                        rejected["structure"] += 1
    except BROKEN as error:
        raise Undecodable("not OTLP/JSON: a request, resource or scope has the wrong structure") from error
    return _validated(request, rejected)


def _parse_protobuf(body: bytes, signal: OtlpSignal) -> Request:
    request = _empty(signal)
    if is_hollow_protobuf(body, request.DESCRIPTOR):
        raise Hollow
    try:
        return request.FromString(body)
    except DecodeError:
        return request.FromString(mended(body, request.DESCRIPTOR))


def _parse_json(body: bytes) -> Any:
    if is_hollow_json(body):
        raise Hollow
    try:
        return loads(body.decode("utf-8-sig", "replace") or "{}")
    except RecursionError:
        raise Undecodable("the JSON is nested too deeply") from None
    except ValueError as error:
        raise Undecodable(f"not valid JSON: {error}") from error


def _empty(signal: OtlpSignal) -> Request:
    return ExportTraceServiceRequest() if signal == "traces" else ExportLogsServiceRequest()


def _first(source: Any, names: tuple[str, ...]) -> Any:
    return next(filter(None, map(source.get, names)), None)


def _list(source: Any, names: tuple[str, ...]) -> list[Any]:
    return items(_first(source, names) or [])


def _validated(request: Request, rejected: Counter[str]) -> Decoded:
    if isinstance(request, ExportTraceServiceRequest):
        # Slices, because protobuf ends each loop over its own lists with a costly IndexError.
        scopes = (scope for resource in request.resource_spans[:] for scope in resource.scope_spans[:])
        accepted = sum(_keep_valid_spans(scope.spans, rejected) for scope in scopes)
    else:
        groups = (scope for resource in request.resource_logs for scope in resource.scope_logs)
        accepted = sum(_clear_invalid_ids(group.log_records) for group in groups)
    return Decoded(request, accepted, rejected)


def _keep_valid_spans(spans: Any, rejected: Counter[str]) -> int:
    valid = []
    for span in spans[:]:
        trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_span_id
        if len(trace_id) != 16 or trace_id == _NO_TRACE:
            rejected["trace_id"] += 1
        elif len(span_id) != 8 or span_id == _NO_SPAN:
            rejected["span_id"] += 1
        elif parent_id and len(parent_id) != 8:
            rejected["parent_span_id"] += 1
        else:
            if parent_id == _NO_SPAN:
                span.parent_span_id = b""
            valid.append(span)
    if len(valid) < len(spans):  # Deleting one by one would take quadratic time.
        del spans[:]
        spans.extend(valid)
    return len(valid)


def _clear_invalid_ids(records: Any) -> int:
    """OTLP says that a log record with an invalid id is valid, and belongs to no trace or span."""
    for record in records:
        if len(record.trace_id) != 16 or record.trace_id == _NO_TRACE:
            record.trace_id = b""
        if len(record.span_id) != 8 or record.span_id == _NO_SPAN:
            record.span_id = b""
    return len(records)
