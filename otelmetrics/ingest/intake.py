"""What both transports do with a request: bound it, hand it on, and only then acknowledge it."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsPartialSuccess, ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsPartialSuccess,
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)

from otelmetrics import health
from otelmetrics.ingest.guard import require_token
from otelmetrics.ingest.otlp import REASONS, Body, Hollow, OtlpSignal, Receipt, Undecodable
from otelmetrics.ingest.refusal import Refusal
from otelmetrics.model.errors import Overloaded

Service = OtlpSignal | Literal["metrics"]

READ_SECONDS = 30
"""How long a sender may take to deliver one request, during which it holds a share of the memory."""

_METRICS_DISCARDED = "OTLP metrics are discarded: otelmetrics reads only traces and logs"

log = logging.getLogger(__name__)


class Intake:
    """`accept` returns once a request is durable, or raises `Undecodable` or `Overloaded`.

    It is cancelled if a gRPC sender gives up.
    """

    def __init__(
        self, accept: Callable[[Body], Awaitable[Receipt]], *, token: str | None, max_request_bytes: int
    ) -> None:
        self.max_request_bytes = max_request_bytes
        self._accept = accept
        self._token = token
        self._free_bytes = 2 * max_request_bytes
        self._metrics_seen = False

    @contextmanager
    def admit(self, authorization: str) -> Iterator[Callable[[int], None]]:
        """Spans one request. Yields a function to call with each further number of bytes that it holds."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            self.check_size(held + size)
            if size > self._free_bytes:
                raise Refusal("overloaded", "too many requests are in flight")
            held += size
            self._free_bytes -= size

        try:
            require_token(authorization, self._token)
            yield hold
        except Refusal as refusal:
            health.REFUSED_REQUESTS.labels(refusal.reason).inc()
            raise
        finally:
            self._free_bytes += held

    def check_size(self, size: int) -> None:
        if size > self.max_request_bytes:
            raise Refusal("too_large", f"the request is over the limit of {self.max_request_bytes} bytes")

    async def export(self, body: bytes, service: Service, *, json: bool) -> Message:
        """The reply to an admitted request. Raises `Refusal`."""
        if service == "metrics":
            return self._discard_metrics()
        try:
            receipt = await self._accept(Body(body, service, json))
        except Undecodable as error:
            raise Refusal("too_large" if isinstance(error, Hollow) else "undecodable", str(error)) from error
        except Overloaded as error:
            raise Refusal("overloaded", "the processor is overloaded") from error
        except Exception as error:
            log.exception("A request could not be accepted, and its sender was asked to retry")
            raise Refusal("failed", "the request could not be stored") from error
        health.ACCEPTED.labels(service).inc(receipt.accepted)
        for reason, count in receipt.rejected.items():
            health.REJECTED.labels(service, reason).inc(count)
        return _reply(receipt, service)

    def _discard_metrics(self) -> Message:
        """Apps send every signal to one endpoint. OTLP's warning tells them the truth without failing each export."""
        if not self._metrics_seen:
            self._metrics_seen = True
            log.warning("%s. Set OTEL_METRICS_EXPORTER=none in the app, or send them elsewhere.", _METRICS_DISCARDED)
        return ExportMetricsServiceResponse(
            partial_success=ExportMetricsPartialSuccess(error_message=_METRICS_DISCARDED)
        )


def _reply(receipt: Receipt, signal: OtlpSignal) -> Message:
    count = receipt.rejected.total()
    why = "; ".join(f"{number} rejected: {REASONS[reason]}" for reason, number in receipt.rejected.items())
    if signal == "traces":
        spans = ExportTracePartialSuccess(rejected_spans=count, error_message=why)
        return ExportTraceServiceResponse(partial_success=spans if count else None)
    records = ExportLogsPartialSuccess(rejected_log_records=count, error_message=why)
    return ExportLogsServiceResponse(partial_success=records if count else None)
