"""Rows that are computed from the store and not from the stream: population metrics and judges' scores."""

from collections.abc import Sequence
from typing import Any

from msgspec import convert, json, structs

from otelmetrics.model.row import Row
from otelmetrics.store.database import Database, columns
from otelmetrics.store.engine import Parameters


def subject(row: Row) -> str:
    """The row's key in its level. The metric is near the end, so that rows about one thing lie together."""
    _, metric, *about = row.identity
    return json.encode([*about, metric]).decode()


def write_scheduled(database: Database, rows: Sequence[Row]) -> None:
    database.insert("scheduled_rows", [structs.asdict(row) | {"subject": subject(row)} for row in rows])


def select_scheduled(database: Database, condition: str, parameters: Parameters = None, tail: str = "") -> list[Row]:
    sql = f"SELECT {columns(Row)} FROM scheduled_rows FINAL WHERE status != 'retracted' AND ({condition}) {tail}"
    found = database.select(dict[str, Any], sql, parameters)
    return [convert(fields | {"details": json.decode(fields["details"])}, Row) for fields in found]
