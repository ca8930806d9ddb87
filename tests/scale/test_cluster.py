"""Whole processes against Apache Kafka, with failures."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from itertools import cycle

import httpx
import pytest

from tests.clickhouse_front import real_database_url
from tests.kafka import latest_rows
from tests.scale.traffic import (
    analyzed,
    assert_kafka_matches_the_store,
    assert_settles,
    assert_stored,
    by_identity,
    shuffled_requests,
    without_revisions,
)
from tests.server import Server, eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
INTERVAL = 3


@pytest.fixture
def start(tmp_path, broker):
    with ExitStack() as stack:

        def start(name, *flags, **env):
            flags = ("--kafka", broker.address, "--session-idle", 1, *flags)
            env = {"OTELMETRICS_SCHEDULE_INTERVAL": str(INTERVAL), **env}
            return stack.enter_context(Server(tmp_path / name, *flags, env=env))

        yield start


def send_steadily(gateways, requests):
    """As through a load balancer: to each in turn, and again to the next until one acknowledges."""
    turns = cycle(gateways)

    def is_taken(request):
        with suppress(httpx.TransportError):
            return next(turns).post(request).is_success

    for request in requests:
        eventually(partial(is_taken, request), 120)
        time.sleep(0.1)


def answers(server):
    """What users read beside the rows: each problem in full, and figures by every dimension that the demo has."""

    def get(path, **query):
        return server.client.get(f"/api/v1/{path}", params=query).raise_for_status().json()

    found = {each["id"]: each for each in get("problems", since="30d")["problems"]}
    for by in ("version", "tenant", "user", "agent", "model", "tool"):
        figures = ["count()", "sum(input_tokens)", "max(duration_ms)"]
        found |= {str(each["by"]): each for each in get("breakdown", figure=figures, by=by, since="30d")["groups"]}
    return found


def scheduled_runs(address, since):
    """How often population rows were computed, for each interval since a time."""
    rows = latest_rows(address, "otelmetrics.rows").values()
    times = {row.time.timestamp() for row in rows if row.level == "population"}
    return Counter(each // INTERVAL for each in times if each > since)


@pytest.mark.parametrize(
    "store", ["replicas", *(pytest.param(each, marks=pytest.mark.long) for each in ("cloud", "late"))]
)
def test_kills_rebalances_and_a_lagging_store_change_no_row_and_no_problem(start, broker, front, store, tmp_path):
    requests = shuffled_requests(sessions=150, count=400)
    with Server(tmp_path / "undisturbed") as alone:
        alone.send(*requests)
        alone.flush()
        rows, expected = without_revisions(by_identity(alone.rows())), answers(alone)
    assert sum("severity" in each for each in expected.values()) >= 5
    assert any(each.get("concentrated_in") for each in expected.values())

    broker.start()
    worker = ("--role", "worker", "--clickhouse", real_database_url() or front.new_database_url(store))
    gateways = [start(f"gateway-{number}", "--role", "gateway") for number in range(2)]
    first, second, third = workers = [start(f"worker-{number}", *worker) for number in range(3)]

    def has(server, series):
        eventually(lambda: server.series(f"otelmetrics_{series}"), 120)

    with ThreadPoolExecutor(1) as thread:
        load = thread.submit(send_steadily, gateways, requests[:250])
        has(first, "open_sessions")
        first.kill()
        gateways[0].kill()
        gateways[0].start()
        has(second, "open_sessions")
        assert second.terminate() == 0
        first.start()
        second.start()
        load.result()

        load = thread.submit(send_steadily, gateways, requests[250:])
        has(third, "open_sessions")
        third.kill()
        broker.kill()
        broker.start()
        third.start()
        load.result()

    assert_stored(second, rows, seconds=180)
    assert_settles(lambda: answers(first), lambda: expected)
    assert_kafka_matches_the_store(third, broker.address)
    assert [server.terminate() for server in (*gateways, *workers)] == [0] * 5


def test_one_worker_runs_the_schedule_and_another_takes_over(start, broker, clickhouse_url):
    broker.start()
    gateway = start("gateway", "--role", "gateway")
    gateway.send(*shuffled_requests(sessions=5, count=5))
    workers = [start(name, "--role", "worker", "--clickhouse", clickhouse_url) for name in "ab"]

    def assert_one_runs():
        since = time.time()
        runs = eventually(lambda: len(found := scheduled_runs(broker.address, since)) >= 3 and found)
        assert set(runs.values()) == {1}

    assert_one_runs()
    for each in workers:  # one of the two is the leader
        each.kill()
        assert_one_runs()
        each.start()


def test_one_process_loses_no_row_while_kafka_is_down(start, broker, tmp_path):
    requests = shuffled_requests(sessions=30, count=30)
    server = start("all")
    server.send(*requests[:10])
    server.flush()
    assert server.rows(level="session") and server.series('otelmetrics_sink_failures_total{sink="kafka"}')

    server.kill()
    server.start().send(*requests[10:20])
    broker.start()
    eventually(lambda: latest_rows(broker.address, "otelmetrics.rows"))
    broker.kill()
    server.send(*requests[20:])
    assert_stored(server, analyzed(requests, tmp_path))

    broker.start()
    assert_kafka_matches_the_store(server, broker.address)


def test_a_full_outbox_pushes_back_until_kafka_returns(start, broker, tmp_path):
    requests = shuffled_requests(sessions=30, count=60)
    server = start("all", OTELMETRICS_KAFKA__OUTBOX_BYTES="1000", OTELMETRICS_LIMITS__INBOX_BYTES="50000")
    server.send(requests[0])
    eventually(lambda: server.series('otelmetrics_sink_failures_total{sink="kafka"}'))

    assert 503 in [server.post(request).status_code for request in requests]

    broker.start()
    server.send(*requests)
    assert_stored(server, analyzed(requests, tmp_path))
    assert_kafka_matches_the_store(server, broker.address)
