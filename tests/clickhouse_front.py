"""ClickHouse's own engine behind its HTTP protocol, standing in for a server.

`OTELMETRICS_TEST_CLICKHOUSE=URL` points the tests at a real server instead.
"""

import base64
import os
import re
import ssl
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx

from tests.ports import free_address
from tests.server import eventually

# Parameters of the protocol, as opposed to settings of the engine.
TRANSPORT = {"query", "database", "query_id", "wait_end_of_query", "client_protocol_version", "session_id"}
INSERT = re.compile(rb"\s*(INSERT INTO .*?) FORMAT (\w+)\n?", re.DOTALL)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.answer(200, b"Ok.\n")

    def do_POST(self):
        url, body, server = urlsplit(self.path), self.read_body(), self.server
        if url.path == "/fault":
            server.fault = body.decode()
            return self.answer(200, b"")
        if server.fault == "down":
            return self.hang_up()
        if server.login and self.headers.get("Authorization") != f"Basic {base64.b64encode(server.login).decode()}":
            return self.answer(403, b"Code: 516. DB::Exception: Authentication failed", code="516")
        parameters = dict(parse_qsl(url.query))
        sql = (parameters["query"].encode() + b"\n" if "query" in parameters else b"") + body
        try:
            reply = self.run(sql, parameters)
        except Exception as error:
            code = re.search(r"Code: (\d+)", str(error))
            return self.answer(500, str(error).encode(), code=code[1] if code else "0")
        if server.fault == "lose replies" and INSERT.match(sql):
            server.inserts += 1
            if server.inserts % 3 == 0:
                return self.hang_up()
        return self.answer(200, reply)

    def run(self, sql, parameters):
        import chdb

        connection = chdb.connect(self.server.folder)
        try:
            if database := parameters.get("database"):
                connection.query(f"USE `{database}`")
            values = {name.removeprefix("param_"): v for name, v in parameters.items() if name.startswith("param_")}
            settings = [f"{n} = '{v}'" for n, v in parameters.items() if n not in TRANSPORT and n[:6] != "param_"]
            if settings:
                connection.query(f"SET {', '.join(settings)}")
            if not (insert := INSERT.match(sql)):
                return connection.query(sql.decode(), "TabSeparated", params=values).bytes()
            with tempfile.NamedTemporaryFile() as data:
                Path(data.name).write_bytes(sql[insert.end() :])
                connection.query(f"{insert[1].decode()} FROM INFILE '{data.name}' FORMAT {insert[2].decode()}")
            return b""
        finally:
            connection.close()

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            chunks.append(chunk)
        return b"".join(chunks)

    def answer(self, status, body, code=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if code:
            self.send_header("X-ClickHouse-Exception-Code", code)
        self.end_headers()
        self.wfile.write(body)

    def hang_up(self):
        self.close_connection = True

    def log_message(self, *_):
        pass


class Front:
    """The front in a process of its own, since a process can open only one embedded engine."""

    def __init__(self, folder, *, login="", certificate="", key=""):
        self.address = free_address()
        self._base = f"{'https' if certificate else 'http'}://{self.address}"
        self._arguments = [self.address, folder, login, certificate, key]
        self._client = httpx.Client(verify=False, trust_env=False, timeout=60)

    def __enter__(self):
        command = [sys.executable, "-m", "tests.clickhouse_front", *map(str, self._arguments)]
        self.process = subprocess.Popen(command, cwd=Path(__file__).parent.parent)
        eventually(self._is_up)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._client.close()

    def new_database_url(self):
        return f"{self._base}/test_{uuid.uuid4().hex}"

    @contextmanager
    def fault(self, name):
        """`down` drops every request. `lose replies` writes every third insert and then hangs up."""
        self._client.post(f"{self._base}/fault", content=name)
        try:
            yield
        finally:
            self._client.post(f"{self._base}/fault", content="")

    def _is_up(self):
        assert self.process.poll() is None
        try:
            return self._client.get(f"{self._base}/ping").is_success
        except httpx.TransportError:
            return False


def real_database_url():
    server = os.environ.get("OTELMETRICS_TEST_CLICKHOUSE")
    return server and f"{server.rstrip('/')}/test_{uuid.uuid4().hex}"


def main(address, folder, login, certificate, key):
    import chdb

    host, port = address.split(":")
    server = ThreadingHTTPServer((host, int(port)), Handler)
    server.folder, server.login, server.fault, server.inserts = folder, login.encode(), "", 0
    server.engine = chdb.connect(folder)  # keeps the engine running between requests
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
