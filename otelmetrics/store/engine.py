"""Connections to ClickHouse. The same SQL and driver serve the embedded engine and a server."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import unquote, urlsplit

from msgspec import json

from otelmetrics.config.store import ClickHouseSettings
from otelmetrics.model.errors import StoreUnusable
from otelmetrics.store.consistency import QUORUM_SETTINGS, REPLICA_SETTINGS, ConsistentEngine
from otelmetrics.store.failures import store_error

if TYPE_CHECKING:
    from clickhouse_connect.driver import Client

Parameters = Mapping[str, Any] | None

OLDEST_VERSION = "25.8"
SESSION_SETTINGS = {
    "async_insert": 0,  # a row must be readable once its insert returns
    "date_time_input_format": "best_effort",
    "date_time_output_format": "iso",
    "input_format_json_named_tuples_as_objects": 0,
    "input_format_json_read_objects_as_strings": 1,
    "input_format_parallel_parsing": 0,  # our batches are too small to repay the threads
    "max_query_size": 1 << 28,  # look-ups list their ids
    "max_ast_elements": 5_000_000,
    "max_expanded_ast_elements": 5_000_000,
    "mutations_sync": 1,
    "output_format_json_quote_64bit_integers": 0,
}

# ClickHouse's allocator is tuned for a large server. One arena that keeps freed pages for a while lets each batch
# reuse the last one's memory, instead of faulting in new pages.
ALLOCATOR_OPTIONS = "narenas:1,percpu_arena:disabled,dirty_decay_ms:20000,oversize_threshold:0"
# At its usual pace, the engine's check of its own memory is a quarter of an idle server's CPU.
EMBEDDED_OPTIONS = {"memory_worker_period_ms": 1000}
_LARGE_INSERT = 1 << 20


class Engine(Protocol):
    def select(self, sql: str, parameters: Parameters, output: str, read_only: bool) -> bytes: ...

    def execute(self, sql: str, parameters: Parameters) -> None: ...

    def insert(self, table: str, json_lines: bytes, columns: Sequence[str] = ()) -> None:
        """Each line is an object or, where `columns` are given, an array of their values.

        Once it returns, every read sees the rows.
        """

    def close(self) -> None: ...


class DriverEngine:
    """Safe to share between threads: each call borrows a client of its own. It connects on first use."""

    def __init__(self, connect: Callable[[], "Client"], database: str, *, create: bool, on_cluster: str = "") -> None:
        self._connect = connect
        self._database = database
        self._create = create
        self._on_cluster = on_cluster
        self._idle: list[Client] = []

    def select(self, sql: str, parameters: Parameters, output: str, read_only: bool) -> bytes:
        with self._client(keep=not read_only) as client:
            if read_only:  # a client cannot leave this mode
                client.set_client_setting("readonly", 1)
            return client.raw_query(sql, dict(parameters or {}), fmt=output)

    def execute(self, sql: str, parameters: Parameters) -> None:
        with self._client() as client:
            client.command(sql, dict(parameters or {}))

    def insert(self, table: str, json_lines: bytes, columns: Sequence[str] = ()) -> None:
        with self._client() as client:
            client.raw_insert(table, columns or None, json_lines, fmt=_layout(columns))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def _client(self, *, keep: bool = True) -> Iterator["Client"]:
        from clickhouse_connect.driver.exceptions import Error

        client = None
        try:
            try:
                client = self._idle.pop()
            except IndexError:
                client = self._open()
            yield client
        except (Error, OSError) as error:  # the embedded engine's inserts go through a file
            raise store_error(error) from None
        finally:
            if client and keep:
                self._idle.append(client)
            elif client:
                client.close()

    def _open(self) -> "Client":
        client = self._connect()
        # Asking first spares a user who may only use the database the right to create one.
        if not client.command(f"EXISTS DATABASE `{self._database}`"):
            if not self._create:
                raise StoreUnusable(f"ClickHouse has no database {self._database}: run serve or import first")
            client.command(f"CREATE DATABASE IF NOT EXISTS `{self._database}` {self._on_cluster}")
        client.database = self._database
        return client


class _EmbeddedEngine(DriverEngine):
    def insert(self, table: str, json_lines: bytes, columns: Sequence[str] = ()) -> None:
        """Through a file with no name. The driver's own has one, and a killed process would leave it behind."""
        listed = f"(`{'`, `'.join(columns)}`)" if columns else ""
        with self._client() as client, tempfile.TemporaryFile() as file:
            file.write(json_lines)
            file.seek(0)
            path = f"/dev/fd/{file.fileno()}"
            if columns and len(json_lines) > _LARGE_INSERT:
                source = f"SELECT * FROM file('{path}', {_layout(columns)}, %(types)s)"
                client.raw_query(f"INSERT INTO {table} {listed} {source}", {"types": self._plain_types(table, columns)})
            else:
                client.raw_query(f"INSERT INTO {table} {listed} FROM INFILE '{path}' FORMAT {_layout(columns)}")

    def _plain_types(self, table: str, columns: Sequence[str]) -> str:
        """Text is read twice as fast as LowCardinality, and is then converted a column at a time."""
        described = self.select(
            f"DESCRIBE {table} SETTINGS describe_compact_output = 1", None, "JSONCompactEachRow", False
        )
        types = dict(json.Decoder(tuple[str, str]).decode_lines(described))
        return ", ".join(f"`{name}` {types[name]}" for name in columns).replace("LowCardinality(String)", "String")


def _layout(columns: Sequence[str]) -> str:
    return "JSONCompactEachRow" if columns else "JSONEachRow"


def embedded_engine(path: Path, database: str) -> DriverEngine:
    os.environ.setdefault("JE_MALLOC_CONF", ALLOCATOR_OPTIONS)  # read once, when the engine's library loads

    def connect() -> "Client":
        import clickhouse_connect

        return clickhouse_connect.get_client(
            interface="chdb", path=str(path), chdb_options=EMBEDDED_OPTIONS, settings=SESSION_SETTINGS
        )

    return _EmbeddedEngine(connect, database, create=True)


def remote_engine(settings: ClickHouseSettings, url: str, *, create: bool) -> Engine:
    parts = urlsplit(url)
    password = settings.password.get_secret_value() if settings.password else ""

    def connect() -> "Client":
        import clickhouse_connect

        client = clickhouse_connect.get_client(
            interface=parts.scheme,
            host=parts.hostname,
            port=parts.port,
            username=unquote(parts.username or "") or settings.username,
            password=unquote(parts.password or "") or password,
            ca_cert=str(settings.ca_certificate) if settings.ca_certificate else None,
            autogenerate_session_id=False,  # a session allows one query at a time
            connect_timeout=5,
            send_receive_timeout=120,
        )
        if not client.min_version(OLDEST_VERSION):
            raise StoreUnusable(f"ClickHouse {client.server_version} is too old: {OLDEST_VERSION} or later is needed")
        in_cloud = client.server_settings["cloud_mode"].value == "1"
        for name, value in (SESSION_SETTINGS | REPLICA_SETTINGS | ({} if in_cloud else QUORUM_SETTINGS)).items():
            client.set_client_setting(name, value)
        return client

    database = parts.path.strip("/") or settings.database
    return ConsistentEngine(DriverEngine(connect, database, create=create, on_cluster=on_cluster(settings)))


def on_cluster(settings: ClickHouseSettings) -> str:
    return f"ON CLUSTER '{settings.cluster}'" if settings.cluster else ""
