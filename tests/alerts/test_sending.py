import json
import logging
from functools import partial

import pytest

from otelmetrics.alerts import job as alerting
from otelmetrics.alerts import outbox
from otelmetrics.alerts.storage import left_outboxes, owed_alerts
from otelmetrics.health import REGISTRY
from otelmetrics.sinks.kafka import KafkaSink
from otelmetrics.sinks.webhook import slack_line
from tests import server
from tests.alerts.hook import SECRET, Hook
from tests.alerts.rig import RETRIES, RETRIES_ENV, failures
from tests.kafka import eventually, read_messages
from tests.spans import request


@pytest.fixture
def rig(rig):
    return partial(rig, rules=RETRIES)


async def test_a_dead_webhook_holds_up_nothing_and_is_retried_after_a_restart(rig, hook, caplog):
    caplog.set_level(logging.DEBUG)
    with Hook() as dead:  # one that came to life could still take a post that was under way at the stop
        dead.status = 503
        async with rig(webhook_url=dead.url).running() as one:
            await one.send(*failures(1, 2, 3, 4, session="a"))
            await eventually(lambda: dead.attempts > 1)
            await one.send(*failures(1, 2, 3, 4, session="b", trace=2), close=True)
            await eventually(lambda: caplog.text.count("Alert retry_explosion (critical)") == 2)
    for _ in range(2):
        async with rig(webhook_url=hook.url).running() as again:
            await again.alerting.drain()
            await eventually(lambda: len(hook.taken) >= 2)
    assert [alert["session_id"] for alert in hook.taken] == ["a", "b"]
    assert hook.keys == [alert["id"] for alert in hook.taken]
    assert SECRET not in caplog.text


@pytest.mark.parametrize("status", [404, 307])
async def test_a_refusal_is_set_aside_and_a_redirect_is_not_followed(rig, hook, tmp_path, status):
    hook.status = status
    async with rig(webhook_url=hook.url).running() as one:
        await one.send(*failures(1, 2, 3, 4, session="a"))
        await eventually(lambda: list(tmp_path.glob("data/set-aside/*")))
        hook.status = 200
        await one.send(*failures(1, 2, 3, 4, session="b", trace=2))
        await eventually(lambda: hook.taken)
    (kept,) = tmp_path.glob("data/set-aside/*")
    assert (json.loads(kept.read_bytes())["session_id"], hook.taken[0]["session_id"], hook.attempts) == ("a", "b", 2)


def storm(sessions, service="shop", first=1):
    numbers = range(first, first + sessions)
    calls = (call for n in numbers for call in failures(1, 2, 3, 4, session=f"s{n}", trace=n))
    return request(*calls, service=service)


@pytest.mark.parametrize("role", ["all", "worker"])
async def test_an_alert_that_is_raised_during_a_backlog_is_among_the_next_posts(rig, hook, monkeypatch, role):
    monkeypatch.setattr(outbox, "STINT_SECONDS", 0)
    monkeypatch.setattr(outbox, "ALERTS_A_QUERY", 20)
    hook.delay = 0.1
    async with rig(webhook_url=hook.url, role=role).running() as one:
        await one.send(storm(100))
        await eventually(lambda: hook.taken)
        await (rig("other", webhook_url=hook.url, role=role) if role == "worker" else one).send(storm(1, "pay", 500))
        before = len(hook.taken)
        await eventually(lambda: len(hook.taken) >= before + 3)
    assert before < 50
    assert "pay" in [alert["service"] for alert in hook.taken[: before + 3]]
    assert len(set(hook.keys)) == len(hook.keys)


async def test_services_take_turns_and_the_critical_go_first(rig, hook):
    rules = RETRIES | {"any_error": {"metric": "tool_errors", "above": 0, "severity": "warning"}}
    one = rig(webhook_url=hook.url, rules=rules)
    await one.send(request(*failures(1, session="mild", trace=9), service="mild"))
    await one.send(storm(2))
    await one.send(storm(1, "pay", 5))
    async with one.running():
        await eventually(lambda: len(hook.taken) == 7)
    assert [f"{alert['service']} {alert['severity']}" for alert in hook.taken] == [
        *("shop critical", "pay critical", "mild warning"),
        *("shop critical", "pay warning"),
        *("shop warning", "shop warning"),
    ]


async def test_the_lag_is_the_age_of_the_oldest_owed_alert(rig, hook, database):
    def lag():
        return REGISTRY.get_sample_value("otelmetrics_sink_lag_seconds", {"sink": "webhook"})

    one = rig(webhook_url=hook.url)
    await one.send(storm(30))
    database.execute("ALTER TABLE alert_rows UPDATE time = time - INTERVAL 1 HOUR WHERE true")
    hook.delay = 0.1
    async with one.running():
        await eventually(lambda: hook.taken)
        assert 3600 < lag() < 3700
        hook.delay = 0
        await eventually(lambda: lag() == 0)
        assert len(hook.taken) == 30


async def test_receipts_are_stored_in_batches_and_a_crash_repeats_only_the_last(rig, hook, monkeypatch):
    batches, mark_sent = [], outbox.mark_sent

    def counted(database, name, ids):
        batches.extend([len(ids)] if name.endswith("webhook") else [])
        mark_sent(database, name, ids)

    monkeypatch.setattr(outbox, "mark_sent", counted)
    monkeypatch.setattr(outbox, "RECEIPTS_A_BATCH", 10)
    monkeypatch.setattr(outbox, "RECEIPT_SECONDS", 600)
    hook.delay = 0.02
    async with rig(webhook_url=hook.url).running() as one:
        await one.send(storm(60))
        await eventually(lambda: len(hook.taken) >= 15)
    async with rig(webhook_url=hook.url).running():
        await eventually(lambda: sum(batches) == 60)
    assert batches == [10] * 6
    assert len(set(hook.keys)) == 60 >= len(hook.keys) - 10


async def test_a_stop_during_a_backlog_stores_the_receipts(rig, hook, database, monkeypatch):
    monkeypatch.setattr(alerting, "DRAIN_SECONDS", 1.5)
    hook.delay = 0.05
    async with rig(webhook_url=hook.url, role="worker").running() as one:
        await one.send(storm(60))
        await eventually(lambda: hook.taken)
        hook.status = 503
        await one.alerting.drain()
        await eventually(lambda: len(owed_alerts(database, "workers webhook", 100)) == 60 - len(hook.taken), 2)


async def test_the_leading_worker_sends_what_another_raised_and_neither_keeps_a_file(rig, hook, tmp_path, database):
    options = {"role": "worker", "webhook_url": hook.url}
    async with rig("a", leads=False, **options).running() as follower, rig("b", **options).running():
        await follower.send(*failures(1, 2, 3, 4))
        await eventually(lambda: not owed_alerts(database, "workers webhook", 1))
    assert len(hook.taken) == 1
    assert list(tmp_path.glob("*/*")) == []


async def test_kafka_gets_the_alert_under_its_id(rig, kafka_settings):
    sink = KafkaSink(kafka_settings, outbox=None, set_aside=print)
    async with rig(kafka=sink).running() as one:
        await one.send(*failures(1, 2, 3, 4))
        await eventually(lambda: not owed_alerts(one.database, (one.settings.data_dir / "sender").read_text(), 1))
    await sink.stop()
    ((key, value),) = read_messages(kafka_settings.brokers, one.settings.kafka.alerts_topic)
    assert key.decode() == json.loads(value)["id"] == one.alerts()[0].id


async def test_a_burst_reaches_slack_whole_in_few_posts_a_second_apart(rig, hook):
    async with rig(webhook_url=hook.url, webhook_format="slack").running() as one:
        await one.send(*(call for n in range(1, 41) for call in failures(1, 2, 3, 4, session=f"s{n}", trace=n)))
        await eventually(lambda: sum(post["text"].count("\n") + 1 for post in hook.taken) >= 40)
    lines = [line for post in hook.taken for line in post["text"].splitlines()]
    assert sorted(line.rpartition(" ")[2] for line in lines) == sorted(f"'s{n}'" for n in range(1, 41))
    assert len(hook.taken) == len(set(hook.keys)) == 2
    assert hook.times[1] - hook.times[0] >= 1
    assert all(len(post["text"]) <= 4000 for post in hook.taken)


async def test_slack_is_told_whose_session_it_is_and_the_log_is_not(rig, hook, caplog):
    async with rig(webhook_url=hook.url, webhook_format="slack").running() as one:
        await one.send(*failures(1, 2, 3, 4, session="s", attributes={"user.id": "u-7", "tenant.id": "acme"}))
        await eventually(lambda: hook.taken and "Alert " in caplog.text)
    assert hook.taken[0]["text"].endswith("; service 'shop', tenant 'acme', user 'u-7', session 's'")
    assert "; service 'shop', tenant 'acme', session 's'" in caplog.text


async def test_the_leader_sends_what_a_process_that_is_gone_still_owed(rig, hook, database, monkeypatch):
    await rig("gone", leads=False, webhook_url=hook.url).send(*failures(1, 2, 3, 4, session="a"))
    assert left_outboxes(database, outbox.LEFT_SECONDS) == []
    for module in (outbox, alerting):
        monkeypatch.setattr(module, "LEFT_SECONDS", 0.1)
    async with rig("leader", webhook_url=hook.url).running():
        await eventually(lambda: not left_outboxes(database, 0))
    assert [alert["session_id"] for alert in hook.taken] == ["a"]


@pytest.mark.slow
def test_each_alert_is_sent_once_and_a_flush_is_whole_when_writes_show_late(tmp_path, hook, lagging_url):
    env = RETRIES_ENV | {"OTELMETRICS_ALERTS__WEBHOOK_URL": hook.url}
    with server.Server(tmp_path, "--clickhouse", lagging_url, env=env) as one:
        for last in (4, 5):  # the second round revises each session, and after a restart only the store remembers
            one.send(*(request(*failures(*range(1, last + 1), session=f"s{n}", trace=n)) for n in (1, 2, 3)))
            one.flush()
            assert [row["value"] for row in one.rows(level="session", metric="tool_errors") if row["final"]] == [
                last
            ] * 3
            server.eventually(lambda: len(hook.taken) >= 3)
            assert one.terminate() == 0
            one.start()
        assert len(one.client.get("/api/v1/alerts").json()["alerts"]) == 3
    assert sorted({alert["id"]: alert["session_id"] for alert in hook.taken}.values()) == ["s1", "s2", "s3"]
    assert len(hook.taken) == 3


def test_slack_text_can_neither_mention_nor_link():
    text = slack_line("<!channel> @here https://a.example [x](y) & 0.8")
    assert not any(active in text for active in ("<", ">", "@here", "://", "a.example", "]("))
    assert text.replace("\N{ZERO WIDTH SPACE}", "") == "&lt;!channel&gt; @here https://a.example [x](y) &amp; 0.8"


@pytest.mark.slow
def test_a_server_posts_lists_and_counts_an_alert(tmp_path, hook):
    env = {"OTELMETRICS_ALERTS__WEBHOOK_URL": hook.url, "OTELMETRICS_ALERTS__WEBHOOK_FORMAT": "slack"}
    with server.Server(tmp_path, env=env | RETRIES_ENV) as running:
        running.send(request(*failures(1, 2, 3, 4, session="s\n1")))
        (posted,) = server.eventually(lambda: hook.taken)
        assert posted["text"].startswith("retry_explosion (critical): 'search' failed more than 3 times")
        running.flush()
        (alert,) = running.client.get("/api/v1/alerts", params={"session_id": "s\n1"}).json()["alerts"]
        assert alert["details"]["tool"] == "search"
        assert running.series('otelmetrics_alerts_total{rule="retry_explosion"}') == 1
        assert running.series('otelmetrics_agent_tool_errors_total{service="shop"}') == 4
        assert running.terminate() == 0
    assert "session 's\\n1'" in running.log
    assert SECRET not in running.log
