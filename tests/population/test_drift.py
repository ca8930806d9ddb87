import random

import pytest
from scipy import stats

from otelmetrics.population.inference import auc, mixes_differ, ratios_differ, wilson_interval
from otelmetrics.store.outcomes import Outcome, write_outcomes
from otelmetrics.store.samples import Moments
from tests.population.simulation import USUAL_RATE, share_that_fires
from tests.population.stored import at, measured, run


@pytest.mark.slow
def test_drift_fires_on_at_most_one_in_a_hundred_unchanged_windows(database):
    assert share_that_fires(database, 100, USUAL_RATE, together=True) <= 0.01


def test_drift_finds_tool_errors_going_from_5_to_15_percent(database):
    assert share_that_fires(database, 20, 0.15, together=False) >= 0.9


def drift(database, before, after, until=48):
    runs = [
        run(f"{day} {n}", hours=24 * day + 1, **each)
        for day, its in enumerate((before, after))
        for n, each in enumerate(its)
    ]
    return measured(database, runs, at(until) if until else None)["shop", ""]["drift"]


def test_a_change_in_the_mix_of_paths_is_named(database):
    row = drift(database, [{"path": "ab"}] * 80 + [{"path": "ba"}] * 20, [{"path": "ab"}] * 40 + [{"path": "ba"}] * 60)
    (change,) = row.details["changes"]
    exact = stats.chi2_contingency([[80, 20], [40, 60]], correction=False).pvalue * len(row.details["tested"])
    assert change == {
        "metric": "path_mix",
        "before": 0.2,
        "after": 0.6,
        "p_value": pytest.approx(exact, rel=1e-5),
        "tools": ["b", "a"],
        "moved": 0.4,
    }


def test_a_new_tool_shows_where_no_two_paths_are_alike(database):
    def paths(tools):
        return [{"path": [tools[int(bit)] for bit in f"{n:08b}"]} for n in range(1, 61)]

    (change,) = drift(database, paths("ab"), paths("ac")).details["changes"]
    assert (change["metric"], change["tools"], change["after"]) == ("tool_mix", ["a", "c"], 1)


def test_over_files_the_last_window_is_compared_with_the_one_before(database):
    write_outcomes(database, [Outcome(f"{day} {n}", n < 45 - 30 * day) for day in (0, 1) for n in range(50)])
    row = drift(database, [{"latencies": [100.0]}] * 50, [{"latencies": [300.0]}] * 50, until=None)
    found = {change["metric"]: (change["before"], change["after"]) for change in row.details["changes"]}
    assert found == {"latency_ms": (100, 300), "success_rate": (0.9, 0.3)}


def test_a_sure_but_small_change_is_no_drift(database):
    assert drift(database, [{"latencies": [100.0]}] * 200, [{"latencies": [110.0]}] * 200).value == 0


def test_one_session_that_fails_a_thousand_calls_is_no_drift(database):
    storm = {"path": "a" * 1000, "values": {"tool_errors": 1000}}
    assert drift(database, [{"path": "a"}] * 500, [{"path": "a"}] * 40 + [storm]).value == 0


def test_too_few_sessions_say_so(database):
    row = drift(database, [{"path": "a"}] * 29, [{"path": "b"}] * 500)
    assert (row.status, row.reason) == ("unknown", "it needs 30 sessions in the window and 30 in the one before")


def test_the_tests_agree_with_scipy():
    rng = random.Random(2)
    a, b = ([rng.gauss(mean, 1) for _ in range(400)] for mean in (0, 0.1))
    sums = (Moments(400, sum(xs), 400, sum(x * x for x in xs), sum(xs), 400) for xs in (a, b))
    assert ratios_differ(*sums) == pytest.approx(stats.ttest_ind(a, b).pvalue, rel=0.05)
    table = [(30, 10), (20, 45), (9, 12)]
    assert mixes_differ(table) == pytest.approx(stats.chi2_contingency(table).pvalue)
    assert wilson_interval(0.3, 40) == pytest.approx(tuple(stats.binomtest(12, 40).proportion_ci(method="wilson")))
    a, b = [round(x) for x in a], [round(x) for x in b]
    runs = [(x, success, rng.getrandbits(60)) for xs, success in ((a, False), (b, True)) for x in xs]
    assert auc(runs)[0] == pytest.approx(stats.mannwhitneyu(a, b).statistic / 400**2)


def test_auc_intervals_cover_the_truth_though_runs_of_a_case_are_alike():
    rng, covered = random.Random(3), 0
    for _ in range(300):
        cases = [(rng.random(), case % 2 == 0, case) for case in range(50)]
        low, high = wilson_interval(*auc(cases * 4))
        covered += low <= 0.5 <= high
    assert 0.92 <= covered / 300 <= 0.99
