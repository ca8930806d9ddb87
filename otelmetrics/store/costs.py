"""Where the money went."""

from datetime import datetime

from msgspec import Struct

from otelmetrics.store.cohort import Cohort, exact_sum, value
from otelmetrics.store.evidence import details

LINES = 50
DAYS = 366
COSTLIEST = 10
COST = value("cost_usd")
PRICED = f"{COST} IS NOT NULL"


class CostLine(Struct):
    """The cost of a model, an agent or a day. None where nothing of it has a price."""

    name: str
    sessions: int
    cost_usd: float | None
    service: str = ""  # of an agent


class CostlySession(Struct):
    session_id: str
    service: str
    time: datetime
    cost_usd: float
    wasted_usd: float | None
    total_tokens: float | None


class Bill(Struct):
    sessions: int
    priced_sessions: int
    total_usd: float | None
    wasted_usd: float | None  # on model calls that asked for a tool call that had already been made


def bill(cohort: Cohort) -> Bill:
    table = cohort.table(f"{COST} AS cost, if({PRICED}, {value('wasted_cost_usd')}, NULL) AS waste")
    sql = f"""
        SELECT count() AS sessions, count(cost) AS priced_sessions, {_sum("cost")} AS total_usd,
            {_sum("waste")} AS wasted_usd FROM {table}"""
    return cohort.select(Bill, sql)[0]


def by_model(cohort: Cohort) -> list[CostLine]:
    """From the sessions' rows, which outlast their spans."""
    table = cohort.table(f"""
        {details("cost_usd")} AS bill, JSONExtractKeysAndValues(bill, 'by_model', 'Nullable(Float64)') AS priced,
        arrayFilter(model -> NOT has(priced.1, model), JSONExtract(bill, 'unpriced_models', 'Array(String)')) AS rest,
        arrayConcat(priced, arrayMap(model -> (model, NULL), rest)) AS lines""")
    return _lines(cohort, f"(SELECT line.1 AS name, line.2 AS cost FROM {table} ARRAY JOIN lines AS line)")


def by_agent(cohort: Cohort) -> list[CostLine]:
    """`cohort` has agents."""
    return _lines(cohort, cohort.table(f"service, part AS name, {COST} AS cost", "part != ''"), "service, name")


def by_day(cohort: Cohort) -> list[CostLine]:
    """The latest days in UTC, in order."""
    sql = f"""
        SELECT name, count() AS sessions, {_sum("cost")} AS cost_usd
        FROM {cohort.table(f"toString(toDate(time)) AS name, {COST} AS cost")}
        GROUP BY name ORDER BY name DESC LIMIT {DAYS}"""
    return cohort.select(CostLine, sql)[::-1]


def costliest(cohort: Cohort) -> list[CostlySession]:
    columns = f"""
        session_id, service, time, {COST} AS cost_usd, {value("wasted_cost_usd")} AS wasted_usd,
        {value("total_tokens")} AS total_tokens"""
    table = cohort.table(columns, "own_core['cost_usd'] > 0")
    sql = f"SELECT * EXCEPT key FROM {table} ORDER BY cost_usd DESC, session_id LIMIT {COSTLIEST}"
    return cohort.select(CostlySession, sql)


def _lines(cohort: Cohort, table: str, names: str = "name") -> list[CostLine]:
    sql = f"""
        SELECT {names}, count() AS sessions, {_sum("cost")} AS cost_usd FROM {table}
        GROUP BY {names} ORDER BY cost_usd DESC, {names} LIMIT {LINES}"""
    return cohort.select(CostLine, sql)


def _sum(amount: str) -> str:
    return f"if(count({amount}) > 0, {exact_sum(amount)}, NULL)"
