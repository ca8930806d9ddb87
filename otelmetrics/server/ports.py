"""Opens the three ports around a service, and shuts down in order."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial

import uvicorn
from starlette.types import ASGIApp, Scope

from otelmetrics import web
from otelmetrics.api.health import PROBES
from otelmetrics.config.security import SecuritySettings, is_loopback
from otelmetrics.config.settings import Settings, split_address
from otelmetrics.ingest.grpc import start_grpc
from otelmetrics.ingest.guard import Guard
from otelmetrics.ingest.http import create_app
from otelmetrics.ingest.intake import Intake
from otelmetrics.model.errors import UserError
from otelmetrics.server.app import create_api
from otelmetrics.service import Gateway, Service, start_service
from otelmetrics.web.signing import without_token

log = logging.getLogger(__name__)

REQUEST_GRACE_SECONDS = 2


async def serve(settings: Settings, stopping: asyncio.Event, on_ready: Callable[[Gateway], Awaitable[None]]) -> bool:
    """Runs until `stopping` is set, then stops intake and drains. Returns whether that ended within the deadline."""
    security = settings.security
    api_token = security.token_for("api", settings.api)
    async with start_service(settings) as service, AsyncExitStack() as api_port:
        running = asyncio.create_task(service.run())
        try:
            if isinstance(service, Service) and not settings.clickhouse.url:
                await _unless_failed(running, service.store_tried.wait(), stopping.wait())
            async with AsyncExitStack() as otlp_ports:
                if settings.role != "worker":
                    await _open_otlp(otlp_ports, service)
                api = create_api(service, stopping)
                visitors = None
                if api_token and isinstance(service, Service):
                    visitors = partial(without_token, api, web.router, api_token)
                await api_port.enter_async_context(_listen(api, settings.api, security, api_token, PROBES, visitors))
                await on_ready(service)
                await _unless_failed(running, stopping.wait())
            try:
                async with asyncio.timeout(settings.drain_seconds):
                    await _unless_failed(running, service.drain())
            except TimeoutError:
                log.warning("Not all was written within %g s. The next start finishes it.", settings.drain_seconds)
                return False
            return True
        finally:
            running.cancel()


async def _open_otlp(ports: AsyncExitStack, service: Gateway) -> None:
    settings = service.settings
    security = settings.security
    security.token_for("ingest", settings.grpc)
    token = security.token_for("ingest", settings.http)
    intake = Intake(service.accept, token=token, max_request_bytes=settings.limits.request_bytes)
    _bind(settings.grpc).close()  # gRPC would log its own lengthy complaint
    grpc_server = await start_grpc(intake, settings.grpc, security)
    ports.push_async_callback(grpc_server.stop, REQUEST_GRACE_SECONDS)
    await ports.enter_async_context(_listen(create_app(intake), settings.http, security, token))


async def _unless_failed(running: asyncio.Task[None], *waits: Awaitable[object]) -> None:
    """Waits for the first of `waits`, or raises the error that ended the service."""
    tasks = [asyncio.ensure_future(wait) for wait in waits]
    try:
        done, _ = await asyncio.wait([running, *tasks], return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()


class _HttpServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = asyncio.Event()

    async def main_loop(self) -> None:
        """Its own wakes ten times a second to see if it should stop, which is a third of an idle server's CPU."""
        while not self.stopping.is_set():
            await self.on_tick(0)  # which renews the Date header
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopping.wait(), 1)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they belong to the command


@asynccontextmanager
async def _listen(
    app: ASGIApp,
    address: str,
    security: SecuritySettings,
    token: str | None,
    open_paths: Collection[str] = (),
    visitors: Callable[[Scope], ASGIApp | None] | None = None,
) -> AsyncIterator[None]:
    guarded = Guard(
        app,
        token=token,
        loopback=is_loopback(address),
        open_paths=open_paths,
        allowed_hosts=security.allowed_hosts,
        without_token=visitors,
    )
    config = uvicorn.Config(
        guarded,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        timeout_keep_alive=100,  # longer than clients keep an idle connection, so none is closed under a request
        timeout_graceful_shutdown=REQUEST_GRACE_SECONDS,
        ssl_certfile=security.tls_certificate,
        ssl_keyfile=security.tls_key,
    )
    server = _HttpServer(config)
    serving = asyncio.create_task(server.serve([_bind(address)]))
    try:
        yield
    finally:
        server.stopping.set()
        await serving


def _bind(address: str) -> socket.socket:
    host, port = split_address(address)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"cannot listen on {address}: {(error.strerror or '').partition(' (')[0].lower()}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
