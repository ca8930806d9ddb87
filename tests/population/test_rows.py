import random
import statistics
from collections import defaultdict
from datetime import UTC, datetime
from itertools import combinations, pairwise, product

import pytest
from msgspec import structs

from otelmetrics import path_entropy, tool_variance
from otelmetrics.metrics import catalog
from otelmetrics.model.span import Evaluation
from otelmetrics.outcomes.storage import Outcome, write_outcomes
from otelmetrics.population import job
from otelmetrics.population.job import TrailingRows, population_rows
from otelmetrics.store.scheduled import write_scheduled
from tests.population.stored import at, dataset, measured, run
from tests.spans import chat, session_of

SHOP = "shop", ""


def random_run(rng, number):
    paths = {agent: rng.choices("abc" + "zz" * (number > 76), k=rng.randrange(3)) for agent in ("x", "y'%s")}
    paths = dict(rng.sample(sorted(paths.items()), rng.randrange(3)))
    values = {
        "cost_usd": rng.choice([None, rng.random()]),
        "retry_explosion": rng.choice([None, 0, 0, 1]),
        "token_budget_pressure": rng.random(),
        "tool_errors": 0.0,
    }
    return run(
        number,
        [tool for path in paths.values() for tool in path],
        hours=number // 7,
        agents=paths,
        values=values,
        latencies=[rng.random() * 900 for _ in range(rng.randrange(1, 4))],
        input_hash=str(rng.randrange(25)),
        test_case=rng.choice(["", "", "3"]),
        service=rng.choice(["shop", "bank"]),
    )


def by_definition(pairs):
    """Over (session, the share of it that counts)."""
    pairs = sorted(pairs, key=lambda pair: (pair[0].end, pair[0].session_id))
    shares, n = [share for _, share in pairs], len(pairs)
    taken = defaultdict(list)
    for session, share in pairs:
        taken[session.test_case or f"text {session.input_hash}"].append(tuple(share.path))
    cuts = statistics.quantiles([wait for share in shares for wait in share.latencies], n=100, method="inclusive")

    def mean(metric):
        return statistics.mean(each.value for share in shares for each in share.results if each.metric == metric)

    wanted = {
        "session_count": n,
        "cost_usd_mean": mean("cost_usd"),
        "latency_p50_ms": cuts[49],
        "latency_p95_ms": cuts[94],
        "latency_p99_ms": cuts[98],
        "graph_determinism_score": statistics.mean(
            len(set(pairwise(a.moves)) ^ set(pairwise(b.moves))) for a, b in combinations(shares, 2)
        ),
        "path_entropy": path_entropy(share.path for share in shares),
        "tool_variance": tool_variance(share.path for share in shares),
        "retry_explosion_rate": mean("retry_explosion"),
        "branch_instability": statistics.mean(
            statistics.mean(len(set(draw)) > 1 for draw in combinations(paths, min(3, len(paths))))
            for paths in taken.values()
            if len(paths) > 1
        ),
        "token_budget_pressure": mean("token_budget_pressure"),
    }
    weighted = zip(list(wanted.values())[-5:], (25, 20, 25, 20, 10), strict=True)
    return wanted | {"reliability_score": 100 - sum(term * weight for term, weight in weighted)}


def test_every_service_and_agent_gets_the_defined_values(database):
    rng = random.Random(5)
    runs = [random_run(rng, number) for number in range(160)]
    subjects = defaultdict(list)
    for session in runs:
        subjects[session.service, ""].append((session, session))
        for share in session.agents:
            subjects[session.service, share.agent].append((session, share))
    rng.shuffle(runs)
    found = measured(database, runs)
    assert found.keys() == subjects.keys()
    for subject, pairs in subjects.items():
        wanted = by_definition(pairs)
        assert {metric: found[subject][metric].value for metric in wanted} == pytest.approx(wanted)
        assert set(found[subject]) == {metric.name for metric in catalog() if metric.level == "population"}
        assert {row.time for row in found[subject].values()} == {at(159 // 7)}


def test_only_the_current_revision_of_a_closed_session_in_the_window_counts(database):
    assert measured(database, until=at(24)) == {}
    database.insert("session_records", [run("revised", "a", hours=1), run("retracted", hours=1)])
    runs = [
        run("revised", "aaaa", hours=2, revision=2, values={"tool_errors": 1}),
        run("retracted", hours=1, revision=2, live=False),
        run("first", "a", hours=0),
        run("early", "a", hours=-0.001),
        run("late", "a", hours=24),
        run("open", "a", hours=5, final=False),
    ]
    rows = measured(database, runs, at(24))[SHOP]
    assert (rows["session_count"].value, rows["tool_error_rate"].value, rows["drift"].time) == (2, 0.2, at(24))


def test_a_session_from_a_clock_that_runs_ahead_counts_at_once(database):
    ahead = run("ahead", end=int(datetime.now(UTC).timestamp() + 600) * 10**9)
    database.insert("session_records", [ahead])
    rows = population_rows(dataset(database), now=datetime.now(UTC))
    assert [row.value for row in rows if row.metric == "session_count"] == [1]


def test_trailing_rows_are_computed_again_exactly_when_they_may_differ(database, monkeypatch):
    computed, trailing = [], TrailingRows()
    monkeypatch.setattr(
        job, "population_rows", lambda *given, now: computed.append(now) or population_rows(*given, now=now)
    )
    database.insert("session_records", [run(n, "a", hours=n / 100) for n in range(40)])
    database.insert("session_records", [run(f"later {n}", "b", hours=24 + n / 100) for n in range(40)])
    changes = {
        27: lambda: database.insert("session_records", [run("new", "c", hours=26)]),
        29: lambda: write_outcomes(database, [Outcome("new", False)]),
    }
    for hour in (25, 26, 27, 28, 29, 30, 47, 48.2, 49, 49.5, 51, 80, 81):
        changes.get(hour, lambda: None)()
        rows, fresh = trailing.at(dataset(database), at(hour)), population_rows(dataset(database), now=at(hour))
        assert [structs.replace(row, revision=0) for row in rows] == [structs.replace(row, revision=0) for row in fresh]
    assert computed == [at(hour) for hour in (25, 27, 29, 48.2, 49, 51, 80)]


def test_what_cannot_be_told_is_unknown(database):
    blind = {"tool_calls": None, "tool_errors": None, "retry_explosion": None}
    rows = measured(
        database, [run(n, values=blind, latencies=(), input_hash="same", examined=False) for n in range(6)]
    )[SHOP]
    assert rows.pop("session_count").value == 6
    assert all(row.value is None and row.status == "unknown" and row.reason for row in rows.values())


def test_expected_tools_are_the_agents_own_else_the_services(database):
    runs = [run(n, "ab", agents={"x": "a", "y": "b", "z": ""}) for n in range(4)]
    found = measured(database, runs, expected_tools={"shop": ["a"], "x": []})
    variance = {agent: rows["tool_variance"].value for (_, agent), rows in found.items()}
    assert variance == {"": 1, "x": 1, "y": 1, "z": 0}
    assert found[SHOP]["reliability_score"].reason == "it needs 5 sessions, and has 4"


def test_the_busiest_subjects_get_rows_and_the_cap_shows(database):
    found = measured(database, [run(n, agents={"main": "", f"one-off {n}": ""}) for n in range(30)], max_subjects=2)
    assert list(found) == [SHOP, ("shop", "main")]
    assert found[SHOP]["session_count"].details == {"subjects_capped_at": 2}


def test_outcomes_come_from_the_user_before_events_and_may_come_first(database):
    write_outcomes(database, [Outcome("told", False), Outcome("absent", True), Outcome("overruled", True)])
    write_outcomes(database, [Outcome("told", False), Outcome("told", True, "a"), Outcome("overruled", False)])
    events = {
        "overruled": [Evaluation("Solved", 1)],
        "label": [Evaluation("solved", 0.1, "PASS")],
        "latest": [Evaluation("solved", 0.2), Evaluation("solved", 0.9), Evaluation("tone", 0), Evaluation("solved")],
        "other scale": [Evaluation("solved", 4, "fail"), Evaluation("tone", 4)],
        "other name": [Evaluation("tone", 1, "pass")],
    }
    runs = [run(name, test_case="b" if name == "label" else "a", evaluations=its) for name, its in events.items()]
    rows = measured(database, [run("told", test_case="c"), *runs], outcome_evaluation="solved")[SHOP]
    assert rows["success_rate"].details == {"outcomes": 5, "successes": 3, "coverage": 5 / 6}
    assert rows["pass_hat_k"].details["by_k"] == pytest.approx([(2 / 4 + 1) / 2, 1 / 6, 0, 0])
    assert (rows["pass_hat_k"].value, rows["pass_hat_k"].label) == (pytest.approx(3 / 4), "k=1")


def test_scores_count_only_on_a_scale_that_is_clear(database):
    scores = {"thumbs": [1, -1, -1, -1, 1, -1], "shares": [0, 0.4, 0.5, 1], "stars": [5, 4, 1], "signed": [-0.5, 0, 1]}
    runs = [
        run(f"{service} {n}", service=service, hours=24 * n, evaluations=[Evaluation("success", score)])
        for service, its in scores.items()
        for n, score in enumerate(its)
    ]
    rates = {service: rows["success_rate"] for (service, _), rows in measured(database, runs).items()}
    assert [rates[service].value for service in scores] == [1 / 3, 0.5, None, None]
    assert "score from 1 to 5" in rates["stars"].reason
    assert measured(database, until=at(49))["stars", ""]["success_rate"].value is None  # though it has only a 1


def test_odd_spacing_makes_no_other_case(database):
    names = ["late refund", "late\u00a0refund", " late  refund\t", "late\u202frefund\u200b", "\ufefflate refund"]
    write_outcomes(database, [Outcome(str(n), True, name) for n, name in enumerate(names)])
    assert measured(database, map(run, range(5)))[SHOP]["pass_hat_k"].label == "k=5"
    assert {session_of(chat(1, attributes={"test.case.name": name})).case for name in names} == {"late refund"}


def test_a_steady_agent_with_rare_tools_keeps_its_score_as_sessions_accumulate(database):
    rng, runs = random.Random(6), []
    for size, agents in ((20, 30), (200, 5), (2000, 1)):
        for each, n in product(range(agents), range(size)):
            path = ["search", *([f"rare {rng.randrange(20)}"] if rng.random() < 0.2 else [])]
            runs.append(run(len(runs), path, hours=n / 100, service=f"{size} {each}", input_hash=str(n % 5)))
    scores = defaultdict(list)
    for rows in measured(database, runs).values():
        assert rows["tool_variance"].value == 0
        scores[rows["session_count"].value].append(rows["reliability_score"].value)
    means = list(map(statistics.mean, scores.values()))
    assert max(means) - min(means) < 3


def test_a_tool_is_new_only_if_the_window_before_did_not_have_it(database):
    runs = [run(n, "ab" if n % 48 >= 36 else "a", hours=n / 2) for n in range(96)]
    assert measured(database, runs, at(24))[SHOP]["tool_variance"].value == 0.25
    assert measured(database, until=at(48))[SHOP]["tool_variance"].value == 0


def test_the_views_keep_history_and_list_agents(database):
    first = measured(database, [run("s", "ab", agents={"x": "a"})], at(1))[SHOP]["session_count"]
    write_scheduled(database, [first, structs.replace(first, time=at(2), value=7)])
    write_outcomes(database, [Outcome("s", True, "refund")])
    assert database.column("SELECT value FROM population WHERE metric = 'session_count' ORDER BY time") == [1, 7]
    sql = "SELECT agent, path, tool_calls, cost_usd, success FROM agents JOIN outcomes USING session_id"
    assert database.select(dict, sql) == [
        {"agent": "x", "path": ["a"], "tool_calls": 1, "cost_usd": None, "success": True}
    ]
