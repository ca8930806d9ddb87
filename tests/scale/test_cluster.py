"""Whole processes against Apache Kafka, with failures."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.kafka import latest_rows
from tests.scale.traffic import analyzed, assert_kafka_matches_the_store, assert_stored, shuffled_requests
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


def send_steadily(server, requests):
    for request in requests:
        server.send(request)
        time.sleep(0.1)


def scheduled_runs(address, since):
    """How often population rows were computed, for each interval since a time."""
    rows = latest_rows(address, "otelmetrics.rows").values()
    times = {row.time.timestamp() for row in rows if row.level == "population"}
    return Counter(each // INTERVAL for each in times if each > since)


def test_a_killed_worker_a_new_one_and_a_broker_restart_change_no_row(start, broker, clickhouse_url, tmp_path):
    requests = shuffled_requests(sessions=120, count=400)
    broker.start()
    worker = ("--role", "worker", "--clickhouse", clickhouse_url)
    gateway, first, second = start("gateway", "--role", "gateway"), start("first", *worker), start("second", *worker)

    with ThreadPoolExecutor(1) as thread:
        load = thread.submit(send_steadily, gateway, requests[:250])
        eventually(lambda: all(each.series("otelmetrics_closed_sessions_total") for each in (first, second)))
        eventually(lambda: first.series("otelmetrics_open_sessions"))
        first.kill()
        third = start("third", *worker)
        eventually(lambda: third.series("otelmetrics_closed_sessions_total"))
        load.result()

        load = thread.submit(send_steadily, gateway, requests[250:])
        eventually(lambda: third.series("otelmetrics_open_sessions"))
        broker.kill()
        broker.start()
        load.result()

    assert_stored(second, analyzed(requests, tmp_path))
    assert_kafka_matches_the_store(second, broker.address)
    assert [server.terminate() for server in (gateway, second, third)] == [0, 0, 0]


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
