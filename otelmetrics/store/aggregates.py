"""The counts that population metrics are made of. Each query reads the runs once and returns a few rows a subject."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from otelmetrics.store.cohort import HAS_INPUT, HAS_PATH, INPUT_KEY, PATH_KEY, Cohort, exact_sum, value
from otelmetrics.store.outcomes import CASE, SUCCESS

IS_UNEXPECTED = "(key, tool) NOT IN %(expected)s"


class Totals(Struct):
    key: int
    tool_calls: int
    tool_errors: int
    priced: int
    cost_usd: float
    retries_known: int
    explosions: int
    pressure_known: int
    pressure: float
    turns: int
    latencies: list[float | None]  # the 50th, 95th and 99th percentiles
    graphed: int  # the runs whose steps are known
    first_tools: list[str]


class Paths(Struct):
    spectrum: dict[int, int] = {}
    unexpected: int = 0  # runs


class Inputs(Struct):
    repeated: int = 0
    branched: int = 0


class _Count(Struct, gc=False):
    key: int
    runs: int
    things: int  # how many had that many runs
    marked: int = 0


def totals(cohort: Cohort, baseline: int) -> dict[int, Totals]:
    """`first_tools` are those of the first `baseline` runs."""
    table = cohort.table(f"""
        {value("tool_calls")} AS calls, own_core['tool_errors'] AS errors, {value("cost_usd")} AS cost,
        {value("retry_explosion")} AS exploded, {value("token_budget_pressure")} AS fullness,
        own_latencies AS waits, notEmpty(own_moves) AS moved, (end, session_id, arrayDistinct(own_path)) AS used""")
    sql = f"""
        SELECT key, toUInt64(ifNull(sum(calls), 0)) AS tool_calls, toUInt64(sum(errors)) AS tool_errors,
            count(cost) AS priced, {exact_sum("cost")} AS cost_usd,
            count(exploded) AS retries_known, countIf(ifNull(exploded, 0) = 1) AS explosions,
            count(fullness) AS pressure_known, {exact_sum("fullness")} AS pressure,
            sum(length(waits)) AS turns, quantilesExactInclusiveArray(0.5, 0.95, 0.99)(waits) AS latencies,
            countIf(moved OR calls IS NOT NULL) AS graphed,
            arraySort(arrayDistinct(arrayFlatten(arrayMap(
                run -> run.3, groupArraySortedIf({baseline})(used, calls IS NOT NULL))))) AS first_tools
        FROM {table} GROUP BY key"""
    return {found.key: found for found in cohort.select(Totals, sql)}


def expected_pairs(expected: Mapping[int, Iterable[str]]) -> tuple[tuple[int, str], ...]:
    """The parameter of IS_UNEXPECTED. SQL has no empty list of pairs."""
    return ((0, ""), (1, ""), *((key, tool) for key, tools in expected.items() for tool in tools))


def paths(cohort: Cohort, expected: Mapping[int, Iterable[str]]) -> defaultdict[int, Paths]:
    table = cohort.table(f"{PATH_KEY} AS thing, arrayExists(tool -> {IS_UNEXPECTED}, own_path) AS strayed", HAS_PATH)
    sql = f"""
        SELECT key, runs, count() AS things, sum(strays) AS marked
        FROM (SELECT key, count() AS runs, sum(strayed) AS strays FROM {table} GROUP BY key, thing)
        GROUP BY key, runs"""
    found: defaultdict[int, Paths] = defaultdict(Paths)
    for count in cohort.select(_Count, sql, expected=expected_pairs(expected)):
        found[count.key].spectrum[count.runs] = count.things
        found[count.key].unexpected += count.marked
    return found


def edges(cohort: Cohort) -> defaultdict[int, dict[int, int]]:
    """The spectrum of the pairs of neighbouring steps, each counted once a run."""
    pairs = "arrayMap((a, b) -> cityHash64(a, b), arrayPopBack(own_moves), arrayPopFront(own_moves))"
    table = cohort.table(f"arrayDistinct({pairs}) AS pairs")
    sql = f"""
        SELECT key, runs, count() AS things
        FROM (SELECT key, count() AS runs FROM {table} ARRAY JOIN pairs AS thing GROUP BY key, thing)
        GROUP BY key, runs"""
    found: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for count in cohort.select(_Count, sql):
        found[count.key][count.runs] = count.things
    return found


def inputs(cohort: Cohort) -> defaultdict[int, Inputs]:
    table = cohort.table(f"{INPUT_KEY} AS thing, {PATH_KEY} AS taken", f"{HAS_PATH} AND {HAS_INPUT}")
    sql = f"""
        SELECT key, 0 AS runs, count() AS things, sum(branched) AS marked
        FROM (SELECT key, min(taken) != max(taken) AS branched FROM {table} GROUP BY key, thing HAVING count() > 1)
        GROUP BY key"""
    return defaultdict(Inputs, {count.key: Inputs(count.things, count.marked) for count in cohort.select(_Count, sql)})


def cases(cohort: Cohort, evaluation: str) -> defaultdict[int, dict[tuple[int, int], int]]:
    """For each (runs, successes), how many cases had it."""
    table = cohort.table(f"{CASE} AS thing, {SUCCESS} AS won", "won IS NOT NULL", outcomes=True)
    sql = f"""
        SELECT key, runs, marked, count() AS things
        FROM (SELECT key, count() AS runs, sum(assumeNotNull(won)) AS marked FROM {table} GROUP BY key, thing)
        GROUP BY key, runs, marked"""
    found: defaultdict[int, dict[tuple[int, int], int]] = defaultdict(dict)
    for count in cohort.select(_Count, sql, evaluation=evaluation):
        found[count.key][count.runs, count.marked] = count.things
    return found
