"""Stores evaluation runs as documents, and chooses the sessions of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct

from otelmetrics.store.database import Database
from otelmetrics.store.outcomes import JOIN_OUTCOMES, SUCCESS
from otelmetrics.store.paging import time_range
from otelmetrics.store.runs import Runs

CHOSEN = "chosen"


class RunPart(Struct, gc=False):
    run_id: str
    position: int
    session_id: str
    data: str
    revision: int


@dataclass(frozen=True, kw_only=True)
class Selection:
    service: str | None = None
    version: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    session_ids: Sequence[str] = ()


def selected_sessions(database: Database, wanted: Selection, limit: int) -> list[str]:
    """Their ids, the oldest first."""
    conditions, parameters = time_range(wanted.since, wanted.until)
    narrowing, more = _narrowing(wanted)
    if wanted.service is not None:
        conditions.append("service = %(service)s")
    sql = f"SELECT session_id FROM sessions WHERE {' AND '.join([*conditions, narrowing])} ORDER BY time, session_id"
    return database.column(f"{sql} LIMIT %(limit)s", parameters | more | {"service": wanted.service, "limit": limit})


def as_population(database: Database, wanted: Selection) -> Runs:
    """The selected sessions of each service are its part `CHOSEN`."""
    narrowing, parameters = _narrowing(wanted)
    part = f"if({narrowing}, '{CHOSEN}', '')"
    return Runs(database, wanted.since, wanted.until, wanted.service, part=part, parameters=parameters)


def _narrowing(wanted: Selection) -> tuple[str, dict[str, object]]:
    conditions = ["true"]
    if wanted.version is not None:
        conditions.append("service_version = %(version)s")
    if wanted.session_ids:
        conditions.append("session_id IN %(chosen)s")
    return " AND ".join(conditions), {"version": wanted.version, "chosen": tuple(wanted.session_ids)}


def successes(database: Database, session_ids: Sequence[str], evaluation: str) -> dict[str, float]:
    """1 or 0, for the sessions that have an outcome."""
    sql = f"""
        SELECT session_id, toFloat64({SUCCESS}) AS won FROM session_rows FINAL {JOIN_OUTCOMES}
        WHERE session_id IN %(ids)s AND won IS NOT NULL"""
    found = database.select(_Success, sql, {"ids": tuple(session_ids), "evaluation": evaluation}) if session_ids else []
    return {each.session_id: each.won for each in found}


def write_run(database: Database, parts: list[RunPart]) -> None:
    """The run's own part goes last, so that a run is never seen without its cases."""
    database.insert("run_parts", parts[1:])
    database.insert("run_parts", parts[:1])


def read_run(database: Database, run_id: str) -> list[str]:
    """The run's document and then its cases', or nothing."""
    sql = "SELECT position, data FROM run_parts FINAL WHERE run_id = %(id)s ORDER BY position"
    found = database.select(_Document, sql, {"id": run_id})
    return [each.data for each in found] if found and found[0].position == 0 else []


def latest_runs(database: Database, before: str | None, limit: int) -> list[str]:
    """Ids begin with their time, so they sort by it."""
    sql = f"""
        SELECT data FROM run_parts FINAL WHERE NOT position > 0 {"AND run_id < %(before)s" if before else ""}
        ORDER BY run_id DESC LIMIT %(limit)s"""
    return database.column(sql, {"before": before, "limit": limit})


class _Document(Struct, gc=False):
    position: int
    data: str


class _Success(Struct, gc=False):
    session_id: str
    won: float
