import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pytest

from otelmetrics.config.settings import Settings
from otelmetrics.config.store import ClickHouseSettings
from otelmetrics.model.errors import StoreError, StoreUnusable, UserError
from otelmetrics.model.records import to_datetime
from otelmetrics.model.row import Row
from otelmetrics.query import rows as row_reading
from otelmetrics.query.rows import RowQuery, page_rows, read_rows
from otelmetrics.query.scope import COLUMNS
from otelmetrics.query.sessions import page_sessions
from otelmetrics.query.terms import Query
from otelmetrics.store import schema
from otelmetrics.store.database import Database
from otelmetrics.store.opening import open_store, scratch_store
from otelmetrics.store.scheduled import write_scheduled
from tests.buffer.replica import Replica, dataset_of
from tests.spans import EPOCH, agent, chat, request, tool

ODD_IDS = ["o'dd\\", "%(ids)s %s {x:String}", "nul\0byte", "line\nbreak", '雪\t"', "a FORMAT CSV", "$a$ -- /*", "x;"]


@pytest.fixture(params=["embedded", "remote"])
def either(request):
    if request.param == "embedded":
        yield request.getfixturevalue("database")
    else:
        settings = Settings(clickhouse={"url": request.getfixturevalue("clickhouse_url")})
        with open_store(settings, create=True) as database:
            yield database


def fill(database, session_ids=("a", "b", "c")):
    replica = Replica(database)
    for n, id in enumerate(session_ids, start=1):
        spans = agent(1, trace=n, session=id, end=10 * n), chat(2, trace=n, parent=1), tool(3, trace=n, parent=1)
        replica.store(request(*spans))
    replica.tick()
    replica.flush()
    time = datetime(2026, 1, 1, tzinfo=UTC)
    scheduled = Row(level="population", metric="session_count", value=3, details={"a": [1]}, service="shop", time=time)
    write_scheduled(database, [scheduled])
    return replica


def test_the_metrics_view_has_exactly_the_current_rows(either):
    either.execute("SYSTEM STOP MERGES session_records")
    replica = fill(either)
    found = either.select(dict[str, Any], "SELECT * FROM metrics")
    viewed = [msgspec.convert(each | {"details": msgspec.json.decode(each["details"])}, Row) for each in found]
    assert len(viewed) == len(replica.rows())
    assert {row.identity: row for row in viewed} == replica.rows()
    assert list(found[0]) == list(Row.__struct_fields__)
    assert either.column("SELECT sum(value) FROM metrics WHERE level = 'span' AND metric = 'input_tokens'") == [300]
    assert either.column("SELECT (count(), sum(total_tokens)) FROM sessions") == [[3, 330]]
    assert either.column("SELECT (count(), sum(input_tokens)) FROM spans") == [[9, 300]]


def test_the_narrow_columns_hold_the_values_that_queries_expect_there(database):
    fill(database)
    sql = f"SELECT results.metric AS names, results.value AS values, {', '.join(COLUMNS)} FROM session_records LIMIT 1"
    (found,) = database.select(dict[str, Any], sql)
    values = dict(zip(found.pop("names"), found.pop("values"), strict=True))
    assert found == {name: 1 if name.endswith("_coverage") else values[name] for name in COLUMNS}


def test_a_data_folder_that_the_engine_would_misread_is_refused(tmp_path):
    with (
        pytest.raises(UserError, match="has '\\?' in it"),
        open_store(Settings(data_dir=tmp_path / "a?b"), create=True),
    ):
        pass
    assert not (tmp_path / "a").exists()


def test_any_text_is_a_session_id(either):
    replica = fill(either, ODD_IDS)
    replica.send(*(tool(9, trace=100 + n, session=id) for n, id in enumerate(ODD_IDS)))
    assert replica.values() == dict.fromkeys(ODD_IDS, 4)
    for id in ODD_IDS:
        assert {row.session_id for row in replica.rows(session_id=id).values()} == {id}


def test_threads_can_share_a_database(either):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: either.column(f"SELECT {n} + sleep(0.02)")[0], range(8))) == list(range(8))


def test_a_late_span_that_moves_a_session_to_another_month_leaves_one_row(database):
    replica = Replica(database)
    replica.send(chat(2, session="s", start=-40 * 86400))
    replica.send(chat(1, session="s"), chat(2, session="s", start=-86400))
    assert database.column("SELECT span_count FROM sessions") == database.column("SELECT count() FROM spans") == [2]
    assert replica.published() == replica.rows()


def test_spans_from_hundreds_of_months_go_in_one_insert(database):
    replica = Replica(database)
    replica.send(request(*(chat(n, trace=n, session="s", start=-n * 31 * 86400) for n in range(1, 201))))
    assert replica.values() == {"s": 200}


@pytest.mark.parametrize("wanted", [RowQuery(), RowQuery(level="agent"), RowQuery(metric="duration_ms")])
def test_pages_add_up_to_all_rows(database, monkeypatch, wanted):
    fill(database)
    everything = list(read_rows(dataset_of(database), wanted))
    monkeypatch.setattr(row_reading, "RECORDS_A_QUERY", 2)
    paged, cursor = page_rows(dataset_of(database), wanted, 13, None)
    while cursor:
        page, cursor = page_rows(dataset_of(database), wanted, 13, cursor)
        paged += page
    assert paged == everything
    assert len(everything) > 13


def test_sessions_are_listed_latest_first_and_by_time(database):
    fill(database)
    first, cursor = page_sessions(dataset_of(database), Query(), limit=2)
    rest, end = page_sessions(dataset_of(database), Query(), limit=2, cursor=cursor)
    assert ([each.session_id for each in first + rest], end) == (["c", "b", "a"], None)
    since = to_datetime(EPOCH) + timedelta(seconds=20)
    window, _ = page_sessions(
        dataset_of(database), Query(since=since, until=since + timedelta(seconds=10)).having(agent="helper")
    )
    assert [each.session_id for each in window] == ["b"]


def test_a_record_that_clickhouse_refuses_is_named_and_the_rest_are_written(either):
    refused = []
    records = [{"trace_id": str(n), "part": "none" if n == 5 else n} for n in range(9)]
    Database(either.engine, lambda *record: refused.append(record)).insert("trace_parts", records)
    assert either.column("SELECT count() FROM trace_parts") == [8]
    assert [record for *_, record in refused] == [b'{"trace_id":"5","part":"none"}\n']


def test_read_only_queries_cannot_write(either):
    with pytest.raises(StoreError, match="READONLY"):
        either.engine.select("DROP TABLE span_records", None, "TSV", True)
    either.remember("still", "writable")


def test_a_new_migration_runs_once_and_an_older_program_refuses_its_store(database, monkeypatch):
    fill(database)
    with monkeypatch.context() as newer:
        scripts = schema.migrations() | {"999_next": "ALTER TABLE span_records $on_cluster ADD COLUMN extra UInt8;\n"}
        newer.setattr(schema, "migrations", lambda: scripts)
        for _ in range(2):
            schema.migrate(database, ClickHouseSettings())
    assert database.column("SELECT count(extra) FROM span_records FINAL") == [9]
    with pytest.raises(StoreError, match="newer otelmetrics"):
        schema.migrate(database, ClickHouseSettings())


def test_every_migration_can_be_repeated(database):
    replica = fill(database)
    before = replica.rows()
    database.execute("TRUNCATE TABLE state")
    schema.migrate(database, ClickHouseSettings())
    assert replica.rows() == before


def test_replicated_tables_are_valid_statements(database):
    settings = ClickHouseSettings(replicated=True, cluster="main")
    for script in [schema.STATE_TABLE, *schema.migrations().values()]:
        for statement in schema.statements(script, settings):
            (parsed,) = database.column(
                "SELECT formatQuerySingleLine(%(sql)s)", {"sql": statement.replace("%(", "(").replace(")s", ")")}
            )
            assert "ON CLUSTER main" in parsed or parsed.startswith("INSERT")
            assert "ENGINE = Replicated" in parsed or "CREATE TABLE" not in parsed


def test_a_second_embedded_folder_is_a_clear_error_and_scratch_stores_are_apart(database, tmp_path):
    fill(database)
    with scratch_store() as other:
        assert other.column("SELECT count() FROM sessions") == [0]
    with pytest.raises(UserError, match="one embedded store"), open_store(Settings(data_dir=tmp_path), create=True):
        pass


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux")
def test_an_insert_that_finds_no_room_for_its_file_says_that_the_disk_is_full(database, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StoreUnusable, match="disk is full"):
        patch.setattr(tempfile, "TemporaryFile", partial(open, "/dev/full", "wb+"))
        database.remember("key", "lost")
    database.remember("key", "kept")
    assert database.recall("key") == "kept"
