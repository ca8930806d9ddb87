"""What the statistical tests need of the runs."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from msgspec import Struct

from otelmetrics.model.times import to_microseconds
from otelmetrics.store.cohort import HAS_PATH, Cohort, value
from otelmetrics.store.outcomes import CASE, SUCCESS

COMMON_KINDS = 12
MIXES = {"path_mix": "own_path", "tool_mix": "arraySort(arrayDistinct(own_path))"}


def _logarithm(metric: str) -> tuple[str, str]:
    return f"log(greatest(own_core['{metric}'], 1e-12))", f"own_core['{metric}'] > 0"


# Each quantity is the ratio of two sums over the runs. A run whose second term is 0 says nothing about it.
TERMS = {
    "tool_error_rate": ("own_core['tool_errors']", "own_core['tool_calls']"),
    "retry_explosion_rate": ("own_core['retry_explosion']", f"{value('retry_explosion')} IS NOT NULL"),
    "success_rate": ("ifNull(won, 0)", "won IS NOT NULL"),
    "tool_calls": ("own_core['tool_calls']", HAS_PATH),
    "cost_usd": _logarithm("cost_usd"),
    "total_tokens": _logarithm("total_tokens"),
    "token_budget_pressure": _logarithm("token_budget_pressure"),
    "latency_ms": ("arraySum(wait -> log(greatest(wait, 1e-3)), own_latencies)", "length(own_latencies)"),
}


class Moments(Struct, frozen=True, array_like=True):
    """Sums over n runs of the terms x and y, and of their products."""

    n: float
    x: float
    y: float
    xx: float
    xy: float
    yy: float


class Kind(Struct, frozen=True):
    """A path, or a set of tools, with its runs in two periods."""

    key: int
    kind: int
    before: int
    after: int


class Labelled(Struct, gc=False):
    success: bool
    case: int
    values: dict[str, float]


class _Sample(Struct):
    key: int
    sums: list[Moments]


class _Named(Struct):
    kind: int
    tools: list[str]


def moments(cohort: Cohort, evaluation: str) -> dict[int, Mapping[str, Moments]]:
    terms = ", ".join(
        f"toFloat64({y}) AS y{i}, if(y{i} > 0, toFloat64({x}), 0) AS x{i}" for i, (x, y) in enumerate(TERMS.values())
    )
    sums = ", ".join(
        f"[toFloat64(countIf(y{i} > 0)), sum(x{i}), sum(y{i}), sum(x{i} * x{i}), sum(x{i} * y{i}), sum(y{i} * y{i})]"
        for i in range(len(TERMS))
    )
    sql = f"SELECT key, [{sums}] AS sums FROM {cohort.table(f'{SUCCESS} AS won, {terms}', outcomes=True)} GROUP BY key"
    samples = cohort.select(_Sample, sql, evaluation=evaluation)
    return {sample.key: dict(zip(TERMS, sample.sums, strict=True)) for sample in samples}


def common_kinds(earlier: Cohort, later: Cohort, mix: str) -> defaultdict[int, list[Kind]]:
    """The commonest in both periods together, so that the choice favours neither."""
    both = replace(later, since=earlier.since)
    table = both.table(f"cityHash64({MIXES[mix]}) AS kind, intDiv(end, 1000) >= %(boundary)s AS late", HAS_PATH)
    sql = f"""
        SELECT key, kind, countIf(NOT late) AS before, countIf(late) AS after FROM {table}
        GROUP BY key, kind HAVING count() > 1 ORDER BY before + after DESC, kind LIMIT {COMMON_KINDS} BY key"""
    found = defaultdict(list)
    for kind in both.select(Kind, sql, boundary=to_microseconds(later.since) if later.since else 0):
        found[kind.key].append(kind)
    return found


def tools_of(cohort: Cohort, mix: str, kinds: Collection[int]) -> dict[int, list[str]]:
    table = cohort.table(f"{MIXES[mix]} AS names, cityHash64(names) AS kind", "kind IN %(kinds)s")
    sql = f"SELECT kind, any(names) AS tools FROM {table} GROUP BY kind"
    return {named.kind: named.tools for named in cohort.select(_Named, sql, kinds=tuple(kinds))}


def labelled(cohort: Cohort, evaluation: str, limit: int) -> list[Labelled]:
    """Runs that have an outcome. Past the limit, a sample that their ids decide."""
    columns = f"toBool({SUCCESS}) AS success, {CASE} AS `case`, own_values, cityHash64(session_id) AS lot"
    table = cohort.table(columns, "success IS NOT NULL", outcomes=True)
    sql = f"SELECT success, `case`, own_values AS `values` FROM {table} ORDER BY lot LIMIT {limit}"
    return cohort.select(Labelled, sql, evaluation=evaluation)
