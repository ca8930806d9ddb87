"""What alerts have said of problems, and what the store shows of them now."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from msgspec import Struct

from otelmetrics.query.dataset import Dataset
from otelmetrics.query.scope import Scope
from otelmetrics.query.signals import DIMENSIONS
from otelmetrics.query.terms import Query
from otelmetrics.store.database import Database, columns

MAX_ACTIVE = 5000  # problems that one look weighs, the commonest first
SUMMARY = ""  # in place of a problem's id


class Notice(Struct):
    """It holds no text, and so outlives an alert that is erased with its session."""

    problem: str
    time: datetime
    rule: str  # empty for a problem that was old when it was first looked at
    family: str  # empty unless an alert named it
    count: int  # its sessions of the last hour or, for a summary, the problems
    environments: list[str] = []  # those in which it is no longer new


class Activity(Struct):
    """Of the sessions in which a problem was serious."""

    problem: str
    service: str
    family: str  # the same for all problems of one service, kind and subject
    environments: list[str]
    earlier: int
    recent: int
    example: tuple[str, str, str]  # the latest one's session, trace and span


def read_notices(database: Database, problems: Collection[str], named_since: datetime | None = None) -> list[Notice]:
    """Those of the problems, and any others that were named since that time."""
    others = "OR family != '' AND time > %(since)s" if named_since else ""
    sql = f"SELECT {columns(Notice)} FROM problem_notices FINAL WHERE problem IN %(ids)s {others}"
    return database.select(Notice, sql, {"ids": list(problems), "since": named_since and named_since.timestamp()})


def write_notices(database: Database, notices: list[Notice]) -> None:
    database.insert("problem_notices", notices)


def resolutions(database: Database, problems: Collection[str]) -> dict[str, int]:
    """When each was resolved. Unlike its state, this is known without reading any session."""
    sql = "SELECT (problem, changed) FROM problem_states FINAL WHERE state = 'resolved' AND problem IN %(ids)s"
    return {problem: int(changed) for problem, changed in database.column(sql, {"ids": list(problems)})}


def read_activity(dataset: Dataset, query: Query, recent: datetime) -> list[Activity]:
    scope = Scope(dataset, replace(query, by=tuple(DIMENSIONS)))
    own = f"""signal_problem AS problem, r.service AS service, r.environment AS place, r.time AS ended,
        hex(cityHash64(r.service, signal_kind, signal_subject)) AS family, r.time >= {scope.time(recent)} AS is_recent,
        (r.session_id, signal_trace_id, signal_span_id) AS evidence"""
    sql = f"""
        SELECT problem, service, family, arraySort(groupUniqArray(toString(place))) AS environments,
            countIf(NOT is_recent) AS earlier, countIf(is_recent) AS recent, argMax(evidence, ended) AS example
        FROM {scope.table(own, "signal_serious")} GROUP BY problem, service, family
        ORDER BY count() DESC, problem LIMIT {MAX_ACTIVE}"""
    return scope.select(Activity, sql)


def examined_sessions(dataset: Dataset, query: Query, recent: datetime) -> dict[str, tuple[int, int]]:
    """Each service's earlier and recent ones. Those of the first release would make any problem seem to rise."""
    scope = Scope(dataset, replace(query, where=tuple(each for each in query.where if each.name not in DIMENSIONS)))
    table = scope.table(f"r.service AS service, r.time >= {scope.time(recent)} AS is_recent", "r.examined")
    sql = f"SELECT (service, countIf(NOT is_recent), countIf(is_recent)) FROM {table} GROUP BY service"
    return {service: (int(earlier), int(later)) for service, earlier, later in scope.column(sql)}


def serious_before(dataset: Dataset, query: Query, problems: Collection[str]) -> dict[str, list[str]]:
    """Those that were serious before the query's period, and in which environments."""
    scope = Scope(dataset, replace(query, since=None, until=query.since, by=tuple(DIMENSIONS)))
    wanted = f"signal_serious AND signal_problem IN {scope.bind(list(problems))}"
    table = scope.table("signal_problem, toString(r.environment) AS place", wanted)
    sql = f"SELECT (signal_problem, groupUniqArray(place)) FROM {table} GROUP BY signal_problem"
    return dict(scope.column(sql)) if problems else {}
