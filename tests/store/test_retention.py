"""Once a session's spans have expired, its figures stay and its text is nowhere."""

import asyncio
import errno
import os
import time
from datetime import UTC, datetime

import pytest
from msgspec import json

from otelmetrics.config.settings import Settings
from otelmetrics.config.store import ClickHouseSettings, RetentionSettings
from otelmetrics.evals.run import Case, Failure, Problem, Run
from otelmetrics.evals.storage import load_run, save_run
from otelmetrics.expiry import keep_expiring, textless_metrics
from otelmetrics.model.row import Row
from otelmetrics.sinks.delivery import SetAside
from otelmetrics.stages import Stages
from otelmetrics.store.opening import open_store
from otelmetrics.store.retention import apply_retention, clear_expired_text
from otelmetrics.store.scheduled import write_scheduled
from otelmetrics.store.schema import tables_with
from otelmetrics.store.words import index_words
from tests.buffer.replica import Replica
from tests.server import Server, eventually, json_lines
from tests.spans import EPOCH, agent, chat, request, tool

DAY = 86400
PLUGIN = """
from otelmetrics import Value, metric

@metric("echo", description="Quotes the answer.", per_agent=True)
def echo(session):
    return Value(2.5, {"said": session.output}, "kind")

@metric("crash", level="span", description="Quotes the error.")
def crash(step):
    raise ValueError(step.span.error)
"""


def said(name):
    return f'{name}said "this" \\'


def conversation(name, trace, days_ago):
    fields = {"trace": trace, "start": time.time() - EPOCH / 1e9 - days_ago * DAY}
    return request(
        agent(1, session=name, **fields),
        chat(2, parent=1, user=said(name), answer=said(name), **fields),
        tool(3, parent=1, arguments=said(name), error=said(name), **fields),
    )


def fill(replica, name, trace, days_ago):
    """A session with its text in every place that can hold some."""
    replica.send(conversation(name, trace, days_ago))
    replica.flush()
    index_words(replica.database)
    text, about = said(name), {"level": "session", "metric": "relevance", "value": 0.5, "session_id": name}
    write_scheduled(replica.database, [Row(reason=text, time=datetime.now(UTC), **about)])
    replica.database.insert("alert_rows", [about | {"id": name, "message": text, "details": {"said": text}}])
    texts = dict.fromkeys(("input", "output", "expected", "context", "reason"), text)
    case = Case(session_id=name, values={"score": 80}, failures=[Failure("tool", "search", text)], **texts)
    case.problems = [Problem("1", "tool_error", "search", text, serious=True)]
    save_run(replica.database, Run(id=name, source="store", cases=[case]))


def age(database, *tables, where="1"):
    for table in tables or tables_with(database, "stored"):
        database.execute(f"CREATE TABLE aged AS {table}")
        database.execute(
            f"INSERT INTO aged SELECT * REPLACE stored - INTERVAL 31 DAY AS stored FROM {table} WHERE {where}"
        )
        database.execute(f"INSERT INTO aged SELECT * FROM {table} WHERE NOT ({where})")
        database.execute(f"DROP TABLE {table} SYNC")
        database.execute(f"RENAME TABLE aged TO {table}")
        database.execute(f"ALTER TABLE {table} MODIFY COMMENT 'otelmetrics'")


def expire(database):
    apply_retention(database, ClickHouseSettings(), RetentionSettings())
    clear_expired_text(database, time.time() - 30 * DAY, textless_metrics())


def holding(database, name):
    """Every column of every table is searched, so a new one that holds text fails the tests."""
    return {
        f"{table}.{column}"
        for table in tables_with(database, "stored")
        for row in database.select(dict, f"SELECT * FROM {table}")
        for column, value in row.items()
        if f"{name}said".encode() in json.encode(value)
    }


def figures(replica, name):
    rows = replica.rows(session_id=name).items()
    return {identity: (row.value, row.status, row.label) for identity, row in rows if row.level != "span"}


@pytest.fixture
def replica(database, tmp_path):
    (tmp_path / "quoting.py").write_text(PLUGIN)
    return Replica(database, metrics={"plugins": [str(tmp_path / "quoting.py")]}, wall=time.time_ns())


@pytest.mark.parametrize("aged", [(), ("trace_parts", "trace_words")], ids=["all", "with rows written later"])
def test_text_goes_with_the_spans_and_figures_stay(replica, database, aged):
    fill(replica, "old", 1, days_ago=31)
    before, details = figures(replica, "old"), replica.sessions("tool_calls")["old"].details
    age(database, *aged)
    fill(replica, "imported", 2, days_ago=400)
    everywhere = holding(database, "imported")
    assert len(everywhere) == 13

    expire(database)
    assert (holding(database, "old"), holding(database, "imported")) == (set(), everywhere)
    assert (figures(replica, "old"), replica.sessions("tool_calls")["old"].details) == (before, details)
    (case,) = load_run(database, "old").cases
    assert (case.values, case.failures) == ({"score": 80}, [Failure("tool", "search", "")])
    assert database.column("SELECT message FROM alerts WHERE id = 'old'") == ["relevance is 0.5"]

    rewrites = "SELECT count() FROM system.mutations WHERE database = currentDatabase()"
    count = database.column(rewrites)
    expire(database)
    assert database.column(rewrites) == count


def test_a_long_conversation_loses_its_first_question_and_keeps_its_last_answer(replica, database):
    replica.send(conversation("long", 1, days_ago=31), conversation("long", 2, days_ago=1))
    replica.flush()
    age(database, "trace_parts", where=f"trace_id = '{1:032x}'")
    expire(database)
    assert database.select(dict, "SELECT input, output FROM sessions") == [{"input": "", "output": said("long")}]
    assert database.column("SELECT toUInt8(substring(trace_id, -1)) FROM spans WHERE error != ''") == [2]


def test_a_full_disk_only_postpones_a_new_store_s_retention(database, tmp_path, monkeypatch):
    def fail_once(*_):
        monkeypatch.undo()
        raise OSError(errno.ENOSPC, "No space left on device")

    async def run_until_applied():
        settings = Settings(data_dir=tmp_path, schedule_interval=0.01)
        task = asyncio.create_task(keep_expiring(Stages(settings, database, None, None, SetAside(None), lambda: True)))
        while not database.recall("retention trace_parts"):
            await asyncio.sleep(0.05)
            assert not task.done()

    monkeypatch.setattr(database.engine, "insert", fail_once)
    asyncio.run(asyncio.wait_for(run_until_applied(), 60))


@pytest.mark.slow
def test_a_server_does_it_on_its_schedule(tmp_path):
    with Server(tmp_path, env={"OTELMETRICS_SCHEDULE_INTERVAL": "0.05"}) as server:
        server.send(conversation("old", 1, days_ago=31))
        server.flush()
        (record := server.data_dir / "set-aside/1-kafka.record").parent.mkdir()
        record.write_text(said("old"))
        os.utime(record, (0, time.time() - 31 * DAY))
        with open_store(Settings(data_dir=server.data_dir)) as database:
            database.execute("ALTER TABLE session_records UPDATE stored = now() - INTERVAL 31 DAY WHERE 1")
        eventually(lambda: server.client.get("/api/v1/sessions").json()["sessions"][0]["input"] == "")
        eventually(lambda: not record.exists())
        assert json_lines("query", "SELECT llm_calls FROM sessions", "--data-dir", server.data_dir) == [
            {"llm_calls": 1}
        ]


@pytest.mark.slow
def test_a_new_store_gets_its_retention_without_waiting_for_the_schedule(tmp_path):
    env = {"OTELMETRICS_SCHEDULE_INTERVAL": "3600", "OTELMETRICS_RETENTION__SPAN_DAYS": "7"}
    with Server(tmp_path, env=env) as server:
        server.flush()
        with open_store(Settings(data_dir=server.data_dir)) as database:
            eventually(lambda: "toIntervalDay(7)" in database.column("SHOW CREATE TABLE trace_parts")[0])
