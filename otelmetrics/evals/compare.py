"""Whether a candidate run is worse or better than a baseline."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Literal

from msgspec import Struct

from otelmetrics.evals import significance
from otelmetrics.evals.measures import Measure, Measures
from otelmetrics.evals.run import MOCK_NOTE, Case, Run
from otelmetrics.metrics.registry import Better
from otelmetrics.model.errors import UserError

Verdict = Literal["regressed", "mixed", "inconclusive", "improved", "unchanged"]

ALPHA = 0.05
MIN_CHANGE = 0.02
_FEWEST_TO_TELL = 6  # with fewer pairs, even a change in every one is not significant at 5%
_CASE_POINTS = 5  # of a score out of 100
_CASE_SHARE = 0.05


class MetricChange(Struct, kw_only=True):
    metric: str
    unit: str
    better: Better
    baseline: float  # the mean; where the test is paired, over the pairs
    candidate: float
    change: float
    relative_change: float | None
    interval: tuple[float, float] | None
    effect_size: float | None
    test: str
    paired: bool
    baseline_count: int
    candidate_count: int
    p_value: float
    adjusted_p_value: float | None = None  # None for a metric with no good direction, which decides nothing
    verdict: Literal["regressed", "improved", "inconclusive", "unchanged"] = "unchanged"


class CaseChange(Struct):
    name: str
    input: str
    session_id: str  # the candidate's, except for a removed case
    changes: dict[str, tuple[float, float]] = {}  # before and after


class Comparison(Struct, kw_only=True):
    baseline: str
    candidate: str
    verdict: Verdict
    reasons: list[str]
    metrics: list[MetricChange]
    values: dict[str, tuple[float, float]]  # of each run as a whole, so there is nothing to test
    regressed: list[CaseChange]
    improved: list[CaseChange]
    new: list[CaseChange]
    removed: list[CaseChange]
    notes: list[str] = []


def compare(
    baseline: Run,
    candidate: Run,
    measures: Measures,
    *,
    metrics: Collection[str] = (),
    alpha: float = ALPHA,
    min_change: float = MIN_CHANGE,
) -> Comparison:
    """`metrics` limits it to those. `min_change` is the least change that counts, as a share of the baseline."""
    check_levels(alpha, min_change)
    present = {name for run in (baseline, candidate) for case in run.cases for name in (*case.values, *case.samples)}
    if strange := [name for name in metrics if name not in present and not measures.get(name)]:
        raise UserError(measures.complaint(strange[0]))
    doubts = [f"{run.name or run.id} has no sessions" for run in (baseline, candidate) if not run.cases]
    changes = []
    failed = {name for case in candidate.cases for name in case.errors}
    for name in sorted(set(metrics) or present | failed) if not doubts else ():
        measure = measures.get(name) or Measure("", None)
        before, after = _by_case(baseline, name), _by_case(candidate, name)
        if before and after:
            changes.append(_change(name, measure, before, after, alpha))
        elif metrics:
            doubts.append(f"{name} has no values in the {'candidate' if before else 'baseline'}")
            continue
        if measure.better and (loss := _loss(name, baseline, candidate)):
            doubts.append(loss)
    _decide(changes, alpha, min_change)
    doubts += (
        f"{each.metric} is worse, but there are too few sessions to test it"
        for each in changes
        if each.verdict == "inconclusive"
    )
    if not doubts and not any(each.better for each in changes):
        doubts.append("the runs share no metric that has a good direction")

    found = [each for each in changes if each.verdict in ("regressed", "improved")]
    verdicts = {each.verdict for each in found}
    verdict: Verdict = "inconclusive" if doubts else "improved" if found else "unchanged"
    if "regressed" in verdicts:
        verdict = "mixed" if "improved" in verdicts else "regressed"
    old, new = _named(baseline), _named(candidate)
    regressed, improved = _changed_cases(old, new, changes)
    return Comparison(
        baseline=baseline.name or baseline.id,
        candidate=candidate.name or candidate.id,
        verdict=verdict,
        reasons=[f"{c.metric} {c.verdict} from {c.baseline:.4g} to {c.candidate:.4g}" for c in found] + doubts,
        metrics=changes,
        values={
            name: (value, candidate.values[name]) for name, value in baseline.values.items() if name in candidate.values
        },
        regressed=regressed,
        improved=improved,
        new=[_listed(cases[0]) for name, cases in new.items() if name not in old],
        removed=[_listed(cases[0]) for name, cases in old.items() if name not in new],
        notes=[MOCK_NOTE] if MOCK_NOTE in baseline.notes + candidate.notes else [],
    )


def check_levels(alpha: float, min_change: float) -> None:
    if not 0 < alpha < 1:
        raise UserError("alpha lies between 0 and 1, as 0.05 does")
    if not 0 <= min_change <= 1:
        raise UserError("the least change is a share from 0 to 1, as 0.02 is")


def _by_case(run: Run, metric: str) -> dict[str, list[float]]:
    """One value a session, since the turns and calls of a session are not independent."""
    values = defaultdict(list)
    for case in run.cases:
        if readings := case.readings(metric):
            values[case.name].append(fmean(readings))
    return values


def _change(
    metric: str, measure: Measure, old: dict[str, list[float]], new: dict[str, list[float]], alpha: float
) -> MetricChange:
    before, after = ([value for values in side.values() for value in values] for side in (old, new))
    pairs = [pair for name in old if name and name in new for pair in zip(old[name], new[name], strict=False)]
    if paired := 2 * len(pairs) >= min(len(before), len(after)):
        before, after = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    test = (significance.paired if paired else significance.unpaired)(before, after, alpha)
    start, end = fmean(before), fmean(after)
    change = 0.0 if significance.same(start, end) else end - start
    return MetricChange(
        metric=metric,
        unit=measure.unit,
        better=measure.better,
        baseline=start,
        candidate=end,
        change=change,
        relative_change=change / abs(start) if start else None,
        interval=test.interval,
        effect_size=significance.effect_size(before, after),
        test=test.name,
        paired=paired,
        baseline_count=len(before),
        candidate_count=len(after),
        p_value=test.p_value,
    )


def _loss(metric: str, baseline: Run, candidate: Run) -> str:
    """A candidate must not look good because its bad sessions have no value."""
    for side, run in (("candidate", candidate), ("baseline", baseline)):
        errors = [case.errors[metric] for case in run.cases if metric in case.errors]
        if errors and (run is candidate or 2 * len(errors) > len(run.cases)):
            return f"{metric} failed in {len(errors):,} of the {side}'s sessions: {errors[0]}"
    before, after = (fmean(case.readings(metric) is not None for case in run.cases) for run in (baseline, candidate))
    if before >= 0.9 and after < before / 2:
        return f"{metric} is known in {before:.0%} of the baseline's sessions, but {after:.0%} of the candidate's"
    return ""


def _decide(changes: Sequence[MetricChange], alpha: float, min_change: float) -> None:
    directed = [each for each in changes if each.better]
    for each in directed:
        each.adjusted_p_value = 1.0
    # A metric whose values are all alike could never be a false finding, so it costs the others nothing.
    tested = [each for each in directed if each.test != "no change"]
    for each, adjusted in zip(tested, significance.holm([each.p_value for each in tested]), strict=True):
        each.adjusted_p_value = adjusted
        if not each.change or abs(each.change) < min_change * abs(each.baseline):
            continue
        worse = _is_worse(each.change, each.better)
        if adjusted < alpha:
            each.verdict = "regressed" if worse else "improved"
        elif worse and min(each.baseline_count, each.candidate_count) < _FEWEST_TO_TELL:
            each.verdict = "inconclusive"


def _is_worse(change: float, better: Better) -> bool:
    return (change < 0) == (better == "higher")


def _named(run: Run) -> dict[str, list[Case]]:
    cases = defaultdict(list)
    for case in run.cases:
        if case.name:
            cases[case.name].append(case)
    return cases


def _listed(case: Case, changes: dict[str, tuple[float, float]] | None = None) -> CaseChange:
    return CaseChange(case.title, case.input[:200], case.session_id, changes or {})


def _changed_cases(
    old: dict[str, list[Case]], new: dict[str, list[Case]], changes: Sequence[MetricChange]
) -> tuple[list[CaseChange], list[CaseChange]]:
    """By score, by flags, and by the metrics that changed over the whole run. Any other difference may be noise."""
    telling = [
        each
        for each in changes
        if each.better and (each.metric == "score" or each.unit == "flag" or each.verdict in ("regressed", "improved"))
    ]
    regressed, improved = [], []
    for name in filter(old.__contains__, new):
        worse: dict[str, tuple[float, float]] = {}
        better: dict[str, tuple[float, float]] = {}
        for each in telling:
            sides = [[v for case in side[name] for v in case.readings(each.metric) or ()] for side in (old, new)]
            if all(sides):
                before, after = map(fmean, sides)
                if abs(after - before) > (_CASE_POINTS if each.unit == "points" else _CASE_SHARE * abs(before)):
                    (worse if _is_worse(after - before, each.better) else better)[each.metric] = (before, after)
        if worse:
            regressed.append(_listed(new[name][0], worse))
        elif better:
            improved.append(_listed(new[name][0], better))
    return regressed, improved
