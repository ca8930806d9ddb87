"""Gathers the spans that a target records while it answers a suite's cases."""

import asyncio
import socket
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, contextmanager
from typing import Any
from weakref import WeakSet

import uvicorn
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from otelmetrics.config.security import SecuritySettings, is_loopback
from otelmetrics.config.settings import Settings, split_address
from otelmetrics.dialects import Normalizer
from otelmetrics.dialects.hash_key import with_hash_key
from otelmetrics.ingest.guard import Guard
from otelmetrics.ingest.http import create_app
from otelmetrics.ingest.intake import Intake
from otelmetrics.ingest.otlp import Body, Receipt, Request, decode
from otelmetrics.model.errors import UserError
from otelmetrics.model.span import Part, decode_part
from otelmetrics.store.archive import StoreArchive
from otelmetrics.store.database import Database


class Capture:
    """Keeps only the traces that it was told to expect."""

    def __init__(self, settings: Settings) -> None:
        self.parts: dict[str, list[Part]] = {}  # by trace id
        self._overflowed: set[str] = set()
        self._settings = settings
        self._normalizer = Normalizer(with_hash_key(settings))
        self._room = int(settings.limits.buffer_bytes)
        self._lock = threading.Lock()

    def expect(self, trace_id: str) -> None:
        self.parts[trace_id] = []

    def gap(self, trace_ids: Iterable[str]) -> str:
        """Why the target's side of these traces is not all there, if that can be told."""
        return next(filter(None, map(self._gap, trace_ids)), "")

    def _gap(self, trace_id: str) -> str:
        if trace_id in self._overflowed:
            return "the target's spans passed limits.buffer_bytes"
        kinds = {span.kind for part in self.parts[trace_id] for span in part.spans}
        if kinds == {"other"}:
            return "none of the target's spans is a model, tool, agent or retrieval span"
        return "" if kinds else "the target's own spans did not arrive"

    def add(self, request: Request) -> None:
        for part in self._normalizer.parts(request):
            if part.trace_id in self.parts:
                self._keep(part)

    def read_store(self, database: Database) -> None:
        archive, trace_ids = StoreArchive(database), list(self.parts)
        for data in dict([*archive.plain_parts(trace_ids), *archive.parts(trace_ids)]).values():
            self._keep(decode_part(data))

    def _keep(self, part: Part) -> None:
        with self._lock:
            self._room -= len(part.encoded)
            if self._room < 0:
                self._overflowed.add(part.trace_id)
            else:
                self.parts[part.trace_id].append(part)

    @contextmanager
    def in_process(self) -> Iterator[None]:
        """Takes the spans of each provider that `tap` was given."""
        _TAP.captures += (self,)
        try:
            yield
        finally:
            _TAP.captures = tuple(each for each in _TAP.captures if each is not self)

    @contextmanager
    def listening(self, *, on_configured_ports: bool) -> Iterator[dict[str, str]]:
        """Receives OTLP on loopback, else on a free port. Yields the variables that point an exporter at it."""
        settings = self._settings
        http, grpc = (settings.http, settings.grpc) if on_configured_ports else ("", "")
        if remote := [address for address in (http, grpc) if address and not is_loopback(address)]:
            raise UserError(f"a suite receives spans only on loopback, and not on {remote[0]}")
        host, port = split_address(http) if http else ("127.0.0.1", 0)
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError:
            raise UserError(f"cannot listen on {http}: if a server has it, take its spans with --store") from None
        address = http or f"{host}:{listener.getsockname()[1]}"
        started: Future[uvicorn.Server] = Future()
        thread = threading.Thread(target=asyncio.run, args=(self._receive(listener, grpc, started),), daemon=True)
        with listener:
            thread.start()
            server = started.result()
            try:
                yield _exporter_variables(f"http://{address}")
            finally:
                server.should_exit = True
                thread.join()

    async def _receive(self, listener: socket.socket, grpc: str, started: Future[uvicorn.Server]) -> None:
        async def accept(body: Body) -> Receipt:
            decoded = decode(body.data, body.signal, json=body.json)
            self.add(decoded.request)
            return Receipt(decoded.accepted, decoded.rejected)

        intake = Intake(accept, token=None, max_request_bytes=self._settings.limits.request_bytes)
        async with AsyncExitStack() as stack:
            try:
                if grpc:
                    from otelmetrics.ingest.grpc import start_grpc

                    stack.push_async_callback((await start_grpc(intake, grpc, SecuritySettings())).stop, 1)
                app = Guard(create_app(intake), token=None, loopback=True)
                config = uvicorn.Config(app, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=1)
                started.set_result(server := uvicorn.Server(config))
            except Exception as error:
                started.set_exception(error)
            else:
                await server.serve([listener])


def _exporter_variables(url: str) -> dict[str, str]:
    """Those for one signal are set too, since an inherited one would win."""
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
    for signal in ("traces", "logs"):
        variables[f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT"] = f"{url}/v1/{signal}"
        variables[f"OTEL_EXPORTER_OTLP_{signal.upper()}_PROTOCOL"] = "http/protobuf"
    return variables


class _Tap(SpanProcessor):
    """A processor cannot be taken off a provider, so each gets this one once, and it is idle between suites."""

    def __init__(self) -> None:
        self.captures: tuple[Capture, ...] = ()
        self.providers: WeakSet[Any] = WeakSet()
        self.lock = threading.Lock()

    def on_end(self, span: ReadableSpan) -> None:
        for capture in self.captures:
            if span.context and f"{span.context.trace_id:032x}" in capture.parts:
                capture.add(encode_spans([span]))


_TAP = _Tap()


def tap(provider: Any) -> None:
    """A provider that is not the SDK's records nothing, and is left alone."""
    with _TAP.lock:
        if hasattr(provider, "add_span_processor") and provider not in _TAP.providers:
            _TAP.providers.add(provider)
            provider.add_span_processor(_TAP)
