import json
import random
from statistics import fmean, stdev

import pytest
from scipy import stats

from otelmetrics.cli.runs import as_json
from otelmetrics.evals.compare import compare
from otelmetrics.evals.run import Case
from tests.evals.made import MEASURES, run_of, session, trace_file


def named(metric, values, prefix="case"):
    return run_of(*(Case(session_id=f"s{n}", name=f"{prefix} {n}", values={metric: v}) for n, v in enumerate(values)))


def simulated(chance, size, *, paired, dearer=1.0):
    """Cases differ in difficulty, and the metrics are skewed, bounded, rare and binary, as real ones are."""
    cases = []
    for number in range(size):
        name = f"case {number}" if paired else f"user {chance.random()}"
        hard = random.Random(name).lognormvariate(0, 0.7)
        values = {
            "cost_usd": 0.01 * dearer * hard * chance.lognormvariate(0, 0.5),
            "duration_ms": 900 * hard * chance.lognormvariate(0, 1),
            "faithfulness": round(chance.betavariate(8, hard), 1),
            "completed": float(chance.random() > 0.1),
            "tool_errors": float(int(chance.expovariate(2))),
        }
        cases.append(Case(session_id=str(number), name=name, values=values))
    return run_of(*cases)


def false_regressions(pairs, sizes, paired, metrics=()):
    chance = random.Random(7)
    runs = ([simulated(chance, size, paired=paired) for size in sizes] for _ in range(pairs))
    return fmean(compare(*each, MEASURES, metrics=metrics).verdict in ("regressed", "mixed") for each in runs)


def test_identical_versions_seldom_regress():
    assert false_regressions(100, (30, 30), paired=True) <= 0.05


@pytest.mark.long
@pytest.mark.parametrize("metrics", [(), ("duration_ms",)])
@pytest.mark.parametrize(
    ("sizes", "paired"),
    [((8, 8), True), ((50, 50), True), ((8, 8), False), ((50, 50), False), ((10, 200), False), ((200, 10), False)],
)
def test_identical_versions_seldom_regress_at_any_size(sizes, paired, metrics):
    rate = false_regressions(500, sizes, paired, metrics)
    print(f"{sizes=} {paired=} {metrics=}: {rate:.1%}")
    assert rate <= 0.05


def test_a_real_regression_is_found():
    chance = random.Random(1)
    for _ in range(5):
        old, new = simulated(chance, 100, paired=True), simulated(chance, 100, paired=True, dearer=1.6)
        assert "cost_usd" in [
            each.metric for each in compare(old, new, MEASURES).metrics if each.verdict == "regressed"
        ]


@pytest.mark.parametrize("seed", range(5))
def test_p_values_and_intervals_agree_with_scipy(seed):
    chance = random.Random(seed)
    old, new = ([chance.gauss(mean, spread) for _ in range(25)] for mean, spread in ((10, 1), (10.5, 2)))
    for prefix, expected in (
        ("case", stats.ttest_rel(new, old)),
        ("other", stats.ttest_ind(new, old, equal_var=False)),
    ):
        (found,) = compare(named("cost_usd", old), named("cost_usd", new, prefix), MEASURES).metrics
        assert found.paired == (prefix == "case")
        assert found.p_value == pytest.approx(expected.pvalue)
        assert found.interval == pytest.approx(tuple(expected.confidence_interval()))
        assert found.effect_size == pytest.approx(
            (fmean(new) - fmean(old)) / ((stdev(old) ** 2 + stdev(new) ** 2) / 2) ** 0.5
        )


def test_flags_get_exact_tests():
    old, new = [1.0] * 18 + [0.0] * 2, [0.0] * 9 + [1.0] * 10 + [0.0]
    (paired,) = compare(named("completed", old), named("completed", new), MEASURES).metrics
    (unpaired,) = compare(named("completed", old), named("completed", new, "other"), MEASURES).metrics
    assert paired.p_value == pytest.approx(stats.binomtest(1, 10).pvalue)
    assert unpaired.p_value == pytest.approx(stats.fisher_exact([[18, 2], [10, 10]]).pvalue)


@pytest.mark.parametrize(
    ("metric", "verdict"), [("cost_usd", "regressed"), ("faithfulness", "improved"), ("tool_calls", "inconclusive")]
)
def test_the_direction_decides_the_verdict(metric, verdict):
    found = compare(named(metric, [0.4] * 10), named(metric, [0.8] * 10), MEASURES)
    assert found.verdict == verdict
    assert len(found.regressed) + len(found.improved) == (0 if metric == "tool_calls" else 10)


def test_too_little_to_tell_is_not_called_unchanged():
    good = named("score", [100.0] * 10)
    outage = run_of(*good.cases[:9], Case(session_id="x", name="case 9", errors={"score": "no judge"}))
    assert compare(good, good, MEASURES).verdict == "unchanged"
    for candidate in (run_of(), named("score", [0.0] * 3), outage, named("cost_usd", [1.0] * 10)):
        assert compare(good, candidate, MEASURES).verdict == "inconclusive"


def test_cases_are_listed_by_what_became_of_them():
    old, new = named("score", [90.0, 50.0, 80.0, 70.0]), named("score", [84.0, 60.0, 75.0, 70.0])
    new.cases[3].name = "another"
    found = compare(old, new, MEASURES)
    lists = [[case.name for case in each] for each in (found.regressed, found.improved, found.new, found.removed)]
    assert lists == [["case 0"], ["case 1"], ["another"], ["case 3"]]


def test_files_are_paired_by_their_questions_and_can_fail_ci(command, tmp_path):
    old = trace_file(tmp_path / "old.pb", *(session(n, usd=0.01 + n / 1e4) for n in range(8)))
    new = trace_file(tmp_path / "new.pb", *(session(n, usd=0.02 + n / 1e3, version="2") for n in range(8)))
    done = command("compare", old, new, "--fail-on-regression", "--json", "-", "--markdown", tmp_path / "summary.md")
    found = json.loads(done.out)
    assert (done.code, found["verdict"]) == (1, "regressed")
    assert [(each["metric"], each["test"]) for each in found["metrics"] if each["change"]] == [("cost_usd", "paired t")]
    assert "Regressed cases (8)" in (tmp_path / "summary.md").read_text()


@pytest.mark.parametrize(
    ("after", "codes"), [(1.0, [0, 0, 0]), (2.0, [0, 0, 1]), (3.0, [0, 1, 1])], ids=["better", "same", "worse"]
)
def test_exit_codes(command, tmp_path, after, codes):
    paths = tmp_path / "old.json", tmp_path / "new.json"
    for path, usd in zip(paths, (2.0, after), strict=True):
        path.write_bytes(as_json(named("cost_usd", [usd] * 8)))
    flags = [], ["--fail-on-regression"], ["--fail-unless-improved"]
    assert [command("compare", *paths, *flag).code for flag in flags] == codes
