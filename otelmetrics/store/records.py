"""Reads the records of sessions and spans."""

from typing import TypeVar

from msgspec import json

from otelmetrics.model.records import Record, SessionRecord, SpanRecord
from otelmetrics.store.database import Database
from otelmetrics.store.engine import Parameters

Stored = TypeVar("Stored", bound=Record)


def select_records(
    database: Database, record: type[Stored], clauses: str, parameters: Parameters, **instead: str
) -> list[Stored]:
    """`instead` has SQL for the fields that are not wanted whole."""
    table = "span_records" if record is SpanRecord else "session_records"
    selected = ", ".join(instead.get(name, f"`{name}`") for name in record.__struct_fields__)
    as_arrays = "SETTINGS output_format_json_named_tuples_as_objects = 0"
    sql = f"SELECT {selected} FROM {table} AS r FINAL {clauses} {as_arrays}"
    found = database.select(record, sql, parameters)
    for each in found:
        if isinstance(each, SpanRecord | SessionRecord):
            for holder in (each, *getattr(each, "agents", ())):
                for result in holder.results:
                    result.details = json.decode(result.details) if result.details else None
    return found
