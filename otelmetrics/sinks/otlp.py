"""Sends judged rows on as `gen_ai.evaluation.result` events, over OTLP/HTTP."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import stamina
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, ResourceLogs, ScopeLogs
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from pydantic import SecretStr

from otelmetrics.config.security import may_use_proxy
from otelmetrics.health import SINK_FAILURES
from otelmetrics.model.row import Row
from otelmetrics.model.session import Session
from otelmetrics.sinks.delivery import SetAside
from otelmetrics.wording import well_formed

SCOPE = "otelmetrics.judge"
EVENTS_A_REQUEST = 500
TIMEOUT_SECONDS = 5
RETRYABLE = (429, 502, 503, 504)

Attributes = Mapping[str, str | int | float | None]
ServiceEvent = tuple[str, LogRecord]


def evaluation_events(session: Session, rows: Iterable[Row]) -> Iterator[ServiceEvent]:
    """A session's or an agent's score hangs from its first span."""
    first = {part.agent: part.steps[0].span for part in (session, *session.agents)}
    for row in rows:
        if row.status not in ("ok", "error"):
            continue
        about = row if row.level == "span" else first[row.agent]
        attributes = {
            "gen_ai.evaluation.name": row.metric,
            "gen_ai.evaluation.score.value": None if row.value is None else float(row.value),
            "gen_ai.evaluation.score.label": row.label or None,
            "gen_ai.evaluation.explanation": row.reason or None,
            "error.type": "_OTHER" if row.status == "error" else None,
            "gen_ai.agent.name": row.agent or None,
            "session.id": row.session_id,
            "otelmetrics.level": row.level,
        }
        record = LogRecord(
            event_name="gen_ai.evaluation.result",
            time_unix_nano=time.time_ns(),
            trace_id=bytes.fromhex(about.trace_id),
            span_id=bytes.fromhex(about.span_id),
            attributes=key_values(attributes),
        )
        yield row.service, record


class EventSink:
    """The scores are in the store already, so a batch that cannot be sent is set aside and holds up nothing."""

    def __init__(self, url: SecretStr, headers: Mapping[str, SecretStr], set_aside: SetAside) -> None:
        self._url = url.get_secret_value().removesuffix("/v1/logs") + "/v1/logs"
        self._headers = {name: value.get_secret_value() for name, value in headers.items()}
        self._set_aside = set_aside

    def write(self, events: list[ServiceEvent]) -> None:
        problem = ""
        for first in range(0, len(events), EVENTS_A_REQUEST):
            body = _request(events[first : first + EVENTS_A_REQUEST])
            if problem := problem or self._send(body):
                self._set_aside("otlp", "evaluation events", problem, body)

    def _send(self, body: bytes) -> str:
        """Returns why it failed, in words that hold nothing of the URL."""
        import httpx

        def transient(error: BaseException) -> bool:
            SINK_FAILURES.labels("otlp").inc()
            return not isinstance(error, httpx.HTTPStatusError) or error.response.status_code in RETRYABLE

        post = partial(httpx.post, timeout=TIMEOUT_SECONDS, trust_env=may_use_proxy(self._url))
        headers = self._headers | {"Content-Type": "application/x-protobuf"}
        try:
            for attempt in stamina.retry_context(on=transient, attempts=4, timeout=TIMEOUT_SECONDS):
                with attempt:
                    post(self._url, content=body, headers=headers).raise_for_status()
        except httpx.HTTPStatusError as error:
            return f"status {error.response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            return type(error).__name__
        return ""


def _request(events: list[ServiceEvent]) -> bytes:
    by_service = defaultdict(list)
    for service, record in events:
        by_service[service].append(record)
    groups = [
        ResourceLogs(
            resource=Resource(attributes=key_values({"service.name": service or None})),
            scope_logs=[ScopeLogs(scope=InstrumentationScope(name=SCOPE), log_records=records)],
        )
        for service, records in by_service.items()
    ]
    return ExportLogsServiceRequest(resource_logs=groups).SerializeToString()


def key_values(attributes: Attributes) -> list[KeyValue]:
    return [KeyValue(key=key, value=_any_value(value)) for key, value in attributes.items() if value is not None]


def _any_value(value: str | int | float) -> AnyValue:
    if isinstance(value, str):
        return AnyValue(string_value=well_formed(value))
    return AnyValue(int_value=value) if isinstance(value, int) else AnyValue(double_value=value)
