"""The commands that run a server."""

import logging
import os
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from otelmetrics.cli.options import ClickHouse, Config, DataDir, Kafka, settings_from

if TYPE_CHECKING:
    from otelmetrics.config.settings import Settings
    from otelmetrics.service import Gateway

log = logging.getLogger(__name__)

EXIT_GRACE_SECONDS = 5


def _address(purpose: str, port: int) -> object:
    return typer.Option(metavar="HOST:PORT", help=f"{purpose}.  [default: 127.0.0.1:{port}]")


Grpc = Annotated[str | None, _address("OTLP over gRPC", 4317)]
Http = Annotated[str | None, _address("OTLP over HTTP", 4318)]
Api = Annotated[str | None, _address("The API and the page", 4319)]


def serve(
    grpc: Grpc = None,
    http: Http = None,
    api: Api = None,
    data_dir: DataDir = None,
    clickhouse: ClickHouse = None,
    kafka: Kafka = None,
    session_idle: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Quiet time that closes a session.  [default: 15]")
    ] = None,
    role: Annotated[
        Literal["all", "gateway", "worker"] | None, typer.Option(help="Its part in a cluster.  [default: all]")
    ] = None,
    schedule: Annotated[
        Literal["auto", "on", "off"] | None, typer.Option(help="Run the scheduled work.  [default: auto]")
    ] = None,
    config: Config = None,
) -> None:
    """Receive OTLP, and write metric rows."""
    settings = settings_from(
        config,
        grpc=grpc,
        http=http,
        api=api,
        data_dir=data_dir,
        clickhouse=clickhouse,
        kafka=kafka,
        session_idle=session_idle,
        role=role,
        schedule=schedule,
    )

    async def announce(_: "Gateway") -> bool:
        if settings.role != "worker":
            log.info("Receiving OTLP on %s (gRPC) and %s (HTTP)", settings.grpc, settings.http)
        log.info("Ready as %s, at %s", settings.role, _url(settings, settings.api))
        return True

    _run(settings, announce)


def demo(
    grpc: Grpc = None,
    http: Http = None,
    api: Api = None,
    data_dir: Annotated[str | None, typer.Option(metavar="FOLDER", help="Keep the data here.")] = None,
    clickhouse: ClickHouse = None,
    kafka: Kafka = None,
    config: Config = None,
) -> None:
    """Name the problems of a scripted agent. It runs a server, which stays up on a terminal."""
    import asyncio

    from otelmetrics.demo.app import DEMO_SESSIONS, send_traffic
    from otelmetrics.folders import scratch_folder
    from otelmetrics.population.summary import summarise
    from otelmetrics.population.summary_layout import summary_document
    from otelmetrics.render.terminal import show
    from otelmetrics.service import Service

    async def play(service: "Gateway") -> bool:
        assert isinstance(service, Service)
        token = settings.security.ingest_token
        headers = {"Authorization": f"Bearer {token.get_secret_value()}"} if token else None
        await asyncio.to_thread(send_traffic, _url(settings, settings.http), headers=headers, sessions=DEMO_SESSIONS)
        await service.flush()
        show(summary_document(summarise(service.dataset())))
        if sys.stdout.isatty():
            print(f"\nOpen {_url(settings, settings.api)} to look closer. Ctrl-C stops the demo.")
            print(f"Send your own agent's traces with OTEL_EXPORTER_OTLP_ENDPOINT={_url(settings, settings.http)}")
        return sys.stdout.isatty()

    with scratch_folder() as scratch:
        flags = {"grpc": grpc, "http": http, "api": api, "clickhouse": clickhouse, "kafka": kafka}
        settings = settings_from(config, data_dir=data_dir or scratch, role="all", log_level="error", **flags)
        _run(settings, play)


def _url(settings: "Settings", address: str) -> str:
    return f"{'https' if settings.security.tls_certificate else 'http'}://{address}"


def _run(settings: "Settings", on_ready: Callable[["Gateway"], Awaitable[bool]]) -> None:
    """`on_ready` says whether to stay up."""
    import asyncio
    import gc
    import signal
    import threading

    import uvloop

    from otelmetrics.server.ports import serve

    drained = threading.Event()

    def give_up() -> None:
        if drained.is_set():  # only scheduled work is left, such as training, which the next start does again
            os._exit(0)
        try:
            log.error("Stopped before all was written. The next start finishes it.")
        finally:
            os._exit(1)

    def exit_soon(seconds: float) -> None:
        """A thread that waits on a dead peer cannot be cancelled, and all that was acknowledged is durable."""
        watchdog = threading.Timer(seconds, give_up)
        watchdog.daemon = True
        watchdog.start()

    async def main() -> None:
        stopping = asyncio.Event()

        def stop() -> None:
            exit_soon(0 if stopping.is_set() else settings.drain_seconds + EXIT_GRACE_SECONDS)
            stopping.set()

        async def ready(service: "Gateway") -> None:
            # Open sessions are many long-lived objects with no cycles, which the collector would walk for nothing.
            gc.freeze()
            gc.set_threshold(100_000, 20, 20)
            if not await on_ready(service):
                stop()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop)
        if await serve(settings, stopping, ready):
            drained.set()

    uvloop.run(main())
