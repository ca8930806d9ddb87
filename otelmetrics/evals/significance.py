"""Two-sided tests of a change. A t-test needs spread to go by, so flags and constants get an exact test."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum, isclose, sqrt
from statistics import fmean
from typing import Any

_LARGE = 30


@dataclass(frozen=True)
class Test:
    name: str
    p_value: float
    interval: tuple[float, float] | None = None  # of the mean change


def same(a: float, b: float) -> bool:
    return isclose(a, b, rel_tol=1e-9, abs_tol=1e-15)


def paired(baseline: Sequence[float], candidate: Sequence[float], alpha: float) -> Test:
    from scipy import stats

    changes = [after - before for before, after in zip(baseline, candidate, strict=True) if not same(before, after)]
    if not changes:
        return Test("no change", 1.0)
    result = None
    if len(changes) < len(baseline) or not _constant(changes):
        result = stats.ttest_rel(candidate, baseline)
    if result is None or _constant([abs(change) for change in changes]):
        rises = sum(change > 0 for change in changes)
        return Test("sign", float(stats.binomtest(rises, len(changes)).pvalue), _interval(result, alpha))
    return Test("paired t", float(result.pvalue), _interval(result, alpha))


def unpaired(baseline: Sequence[float], candidate: Sequence[float], alpha: float) -> Test:
    from scipy import stats

    if _constant([*baseline, *candidate]):
        return Test("no change", 1.0)
    flat = [side for side in (baseline, candidate) if _constant(side)]
    smaller, larger = sorted((len(baseline), len(candidate)))
    welch = _t_test(baseline, candidate, pooled=False) if len(flat) < 2 and smaller > 1 else None
    if welch is None or flat or len({*baseline, *candidate}) == 2:
        table = _beyond(flat[0][0] if flat else baseline[0], baseline, candidate)
        return Test("Fisher exact", float(stats.fisher_exact(table).pvalue), _interval(welch, alpha))
    # A few values from a skewed metric often miss its tail, and then seem surer than they are.
    if smaller < _LARGE and larger >= 2 * smaller:
        student = _t_test(baseline, candidate, pooled=True)
        if student.pvalue > welch.pvalue:
            return Test("Student t", float(student.pvalue), _interval(student, alpha))
    return Test("Welch t", float(welch.pvalue), _interval(welch, alpha))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them stays within the level."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[place] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[place]))
    return adjusted


def effect_size(baseline: Sequence[float], candidate: Sequence[float]) -> float | None:
    """Cohen's d."""
    if _constant(baseline) and _constant(candidate):
        return None
    return (fmean(candidate) - fmean(baseline)) / sqrt((_variance(baseline) + _variance(candidate)) / 2)


def _variance(values: Sequence[float]) -> float:
    mean = fmean(values)
    return fsum((value - mean) * (value - mean) for value in values) / max(1, len(values) - 1)


def _constant(values: Sequence[float]) -> bool:
    return same(min(values), max(values))


def _t_test(baseline: Sequence[float], candidate: Sequence[float], *, pooled: bool) -> Any:
    from scipy import stats

    # Moving a constant side to zero spares SciPy's warning of lost precision, and changes nothing else.
    origin = (candidate if _constant(candidate) else baseline)[0]
    before, after = ([0.0 if same(v, origin) else v - origin for v in side] for side in (baseline, candidate))
    return stats.ttest_ind(after, before, equal_var=pooled)


def _beyond(mark: float, baseline: Sequence[float], candidate: Sequence[float]) -> Any:
    """For each side, how many values are past the mark, in the direction in which the values lie, and how many not."""
    sign = 1 if fmean([*baseline, *candidate]) > mark else -1
    sides = (baseline, candidate)
    counts = [sum(not same(value, mark) and sign * (value - mark) > 0 for value in side) for side in sides]
    return [[count, len(side) - count] for count, side in zip(counts, sides, strict=True)]


def _interval(result: Any, alpha: float) -> tuple[float, float] | None:
    if result is None:
        return None
    low, high = result.confidence_interval(1 - alpha)
    return float(low), float(high)
