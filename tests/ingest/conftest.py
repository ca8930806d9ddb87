import asyncio
import shutil
import socket
import subprocess
from contextlib import AsyncExitStack

import pytest
import uvicorn

from otelmetrics.config.security import SecuritySettings
from otelmetrics.ingest.grpc import start_grpc
from otelmetrics.ingest.guard import Guard
from otelmetrics.ingest.http import create_app
from otelmetrics.ingest.intake import Intake
from otelmetrics.ingest.otlp import Receipt, decode
from tests.ports import free_address


class Receiver:
    """Both OTLP ports over one intake. `failures` are raised by the next calls to `accept`."""

    def __init__(self):
        self.requests = []
        self.failures = []
        self.entered = asyncio.Event()
        self.durable = asyncio.Event()
        self.durable.set()

    async def accept(self, body):
        decoded = decode(body.data, body.signal, json=body.json)
        self.entered.set()
        await self.durable.wait()
        if self.failures:
            raise self.failures.pop()
        self.requests += [decoded.request] if decoded.accepted else []
        return Receipt(decoded.accepted, decoded.rejected)

    async def start(self, stack, limit, security):
        token = security.token_for("ingest", "127.0.0.1:0")
        self.intake = Intake(self.accept, token=token, max_request_bytes=limit)
        self.grpc = free_address()
        grpc_server = await start_grpc(self.intake, self.grpc, security)
        stack.push_async_callback(grpc_server.stop, None)

        listener = socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self.url = f"{'https' if security.tls_key else 'http'}://127.0.0.1:{self.port}"
        app = Guard(create_app(self.intake), token=token, loopback=True)
        tls = {"ssl_certfile": security.tls_certificate, "ssl_keyfile": security.tls_key}
        http_server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1, **tls))
        serving = asyncio.create_task(http_server.serve([listener]))

        async def stop():
            http_server.should_exit = True
            await serving

        stack.push_async_callback(stop)


@pytest.fixture
async def start(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    async with AsyncExitStack() as stack:

        async def started(limit=64 << 20, **security):
            receiver = Receiver()
            await receiver.start(stack, limit, SecuritySettings(**security))
            return receiver

        yield started


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    subprocess.run(
        [*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True, capture_output=True
    )
    return {"tls_certificate": folder / "cert.pem", "tls_key": folder / "key.pem"}
