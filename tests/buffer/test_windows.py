import pytest

from otelmetrics.model.records import known_values
from tests.buffer.replica import IDLE, NOON, Replica
from tests.spans import agent, chat, log, logs_request, parts_of, request, span, tool


def closed_by(database):
    return dict(database.column("SELECT [session_id, closed_by] FROM sessions"))


def test_rows_are_provisional_until_the_session_has_been_idle(database):
    replica = Replica(database)
    replica.send(chat(1, session="s"))
    assert {(row.level, row.final) for row in replica.rows().values()} == {("span", True), ("session", False)}

    replica.tick(IDLE - 2)
    replica.send(tool(2, session="s"))
    replica.tick(IDLE - 2)
    assert not replica.sessions()["s"].final

    replica.tick(2)
    assert {row.final for row in replica.rows().values()} == {True}
    assert closed_by(database) == {"s": "idle"}


def test_a_session_waits_longer_for_a_missing_parent_but_not_for_ever(database):
    replica = Replica(database)
    replica.send(chat(2, parent=1, session="slow"), chat(2, parent=1, trace=2, session="rootless"))
    replica.tick(240)
    assert closed_by(database) == {"slow": "", "rootless": ""}
    replica.send(agent(1, session="slow"))
    replica.tick(100)
    assert closed_by(database) == {"slow": "idle", "rootless": "idle"}


def test_a_coding_agents_last_turn_is_over_once_its_session_is_idle(database):
    replica = Replica(database)
    replica.send(logs_request(log("claude_code.api_error", None, {"session.id": "s", "error": "No"}, trace=0)))
    serious = "SELECT toUInt8(serious) FROM signals"
    assert database.column(serious) == [0]
    replica.tick(IDLE)
    assert (closed_by(database), database.column(serious)) == ({"s": "idle"}, [1])


def test_windows_ignore_the_senders_clock(database):
    replica = Replica(database)
    replica.send(chat(1, session="future", start=9e9 - 2e9), chat(1, trace=2, session="past", start=-1.7e9))
    replica.tick(IDLE)
    assert closed_by(database) == {"future": "idle", "past": "idle"}
    assert replica.sessions()["future"].time.timestamp() * 1e9 == NOON


def test_a_session_that_never_rests_is_closed_by_age(database):
    replica = Replica(database, session_age=20)
    for number in (1, 2, 3):
        replica.store(tool(number, session="s"))
        replica.tick(10)
    assert closed_by(database) == {"s": "age"}


def test_a_resumed_session_gets_a_revision_that_covers_all_of_it_whatever_the_clock_says(database):
    first = Replica(database)
    first.send(chat(1, session="s", user="Hello"))
    first.flush()
    before = first.sessions()["s"]

    week_later = Replica(database, wall=NOON - 1800 * 10**9)
    week_later.send(chat(2, trace=2, session="s", user="Again", answer="Done"))
    assert week_later.values("input_tokens") == {"s": 200}
    assert week_later.sessions()["s"].revision > before.revision
    assert database.column("SELECT [input, output] FROM sessions") == [["Hello", "Done"]]


def test_spans_that_came_before_their_session_id_leave_no_ghost(database):
    replica = Replica(database)
    replica.send(chat(2, parent=1))
    replica.flush()
    ghost = f"{1:032x}"
    assert replica.values() == {ghost: 1}

    replica.send(agent(1, session="s"))
    assert replica.values() == {"s": 2}
    assert {row.session_id for row in replica.rows().values()} == {"s"}
    assert {row.session_id for row in replica.messages if row.status == "retracted"} == {ghost}


def test_a_repeated_request_changes_nothing_after_the_window_has_closed(database):
    replica = Replica(database)
    replica.send(chat(1, session="s"))
    replica.flush()
    before = replica.rows()
    replica.send(chat(1, session="s"))
    assert replica.rows() == before


def test_plain_traces_make_no_session_and_are_not_held(database):
    replica = Replica(database)
    replica.send(span(1))
    assert replica.buffer.size == 0
    replica.send(span(1, trace=2, session="browser"))
    assert replica.rows() == {}


@pytest.mark.parametrize("limit", [{"open_sessions": 3}, {"buffer_bytes": 50_000}])
def test_past_a_bound_sessions_are_evicted_to_the_store_and_lose_nothing(database, limit):
    replica = Replica(database, **limit)
    for turn in (1, 2):
        replica.send(*(chat(turn, trace=10 * turn + n, session=f"s{n}") for n in range(10)))
        assert 0 < replica.buffer.open_sessions < 10
        assert replica.buffer.open_sessions <= limit.get("open_sessions", 10)
        assert replica.buffer.size <= limit.get("buffer_bytes", 1e9)
    assert replica.values() == {f"s{n}": 2 for n in range(10)}
    assert "evicted" in closed_by(database).values()


def test_every_call_of_a_trace_past_the_limit_counts_and_the_user_is_told(database, caplog):
    replica = Replica(database, session_spans=2)
    replica.send(tool(3, "third", session="s"), tool(2, "second", session="s"))
    assert caplog.text == ""
    replica.send(tool(1, "first", session="s"))
    assert database.column("SELECT (path, partial) FROM sessions") == [[["first", "second", "third"], ""]]
    assert sorted(database.column("SELECT name FROM spans")) == ["first", "second", "third"]
    assert "of 'shop' has 3 spans" in caplog.text
    assert replica.published() == replica.rows()


def test_a_long_session_is_computed_a_bounded_number_of_times(database):
    replica, sizes = Replica(database), []
    for start in range(1, 3001, 100):
        replica.store(request(*(tool(n, trace=n, session="s") for n in range(start, start + 100))))
        replica.now += 0.01
        while revision := replica.buffer.refresh(replica.now):
            replica.archive.write(revision)
            sizes += [known_values(record.results)["span_count"] for record in revision.sessions]
    assert sum(sizes) < 6 * 3000
    replica.tick(IDLE)
    assert replica.values() == {"s": 3000}


def test_a_session_that_cannot_be_resolved_gets_an_error_row_and_stops_no_other(database, monkeypatch):
    from otelmetrics.sessions import recorder

    build = recorder.build_session
    monkeypatch.setattr(recorder, "build_session", lambda id, *a, **k: 1 / 0 if id == "bad" else build(id, *a, **k))
    replica = Replica(database)
    replica.send(chat(1, session="bad"), chat(1, trace=2, session="good"))
    assert {id: row.status for id, row in replica.sessions().items()} == {"bad": "error", "good": "ok"}


def test_the_sweep_does_not_keep_a_waiting_session_open(database):
    replica = Replica(database)
    replica.send(chat(2, parent=1, session="rootless"))
    for _ in range(5):
        replica.tick(60)
        replica.sweep(close_all=False)
    assert closed_by(database) == {"rootless": "idle"}


def test_many_traces_that_come_at_once_are_computed_a_share_at_a_time_in_the_order_of_their_sessions(
    database, monkeypatch
):
    monkeypatch.setattr("otelmetrics.sessions.window.NEW_TRACES_A_REFRESH", 8)
    replica, sizes = Replica(database), []
    replica.store(*(tool(1, trace=n, session="ab"[n % 2]) for n in range(1, 21)))
    while revision := replica.buffer.refresh(0):
        replica.write(revision)
        sizes.append({record.session_id: known_values(record.results)["span_count"] for record in revision.sessions})
    assert sizes == [{"a": 8}, {"a": 10, "b": 6}, {"b": 10}]


@pytest.mark.parametrize("limits", [{"buffer_bytes": 100_000}, {"session_spans": 50}], ids=["no room", "a full id"])
def test_long_traces_that_go_on_are_not_computed_whole_with_each_span(database, monkeypatch, limits):
    monkeypatch.setattr("otelmetrics.sessions.window.LONG_SESSION", 50)
    monkeypatch.setattr("otelmetrics.sessions.window.SECONDS_A_SPAN", 1)
    replica = Replica(database, **limits)
    replica.send(*(tool(n, trace=trace, parent=999, session="s") for trace in (1, 2) for n in range(1, 101)))
    revisions = database.column("SELECT revision FROM sessions ORDER BY session_id")
    for number in range(101, 106):
        replica.send(*(tool(number, trace=trace, parent=999) for trace in (1, 2)))
        assert replica.buffer.size <= limits.get("buffer_bytes", 1e9)
    assert database.column("SELECT revision FROM sessions ORDER BY session_id") == revisions

    replica.tick(30 * IDLE)
    assert sum(replica.values("tool_calls").values()) == 210
    assert database.column("SELECT DISTINCT final FROM metrics") == [True]
    assert (replica.published(), replica.buffer.size) == (replica.rows(), 0)


def traces_read(replica):
    """From now on, the traces that it loads from the store."""
    read, parts = set(), replica.archive.parts
    replica.archive.parts = lambda trace_ids: read.update(trace_ids) or parts(trace_ids)
    return read


def test_a_plain_trace_is_read_back_only_once_it_is_in_a_session(database):
    replica = Replica(database)
    read = traces_read(replica)
    replica.send(span(1))
    replica.send(span(2))
    assert read == set()
    replica.send(chat(3, session="s"))
    assert replica.values() == {"s": 3}


def test_equal_calls_that_overlap_one_after_another_do_not_load_the_whole_store(database):
    def twice(number):
        own = chat(1, trace=number, start=number * 0.4, session=f"s{number}")
        return own, request(chat(1, trace=100 + number, start=number * 0.4), scope="sdk")

    replica = Replica(database)
    replica.store(*(each for number in range(1, 20) for each in twice(number)))
    replica.flush()
    read = traces_read(replica)
    replica.send(*twice(20))
    assert {int(trace_id, 16) for trace_id in read} == {18, 19, 119}


@pytest.mark.parametrize(("calls", "expected"), [(3, {"s": 4}), (4, {"s": 4, f"{2:032x}": 1})])
def test_a_lone_span_that_matches_too_many_calls_stays_alone(database, monkeypatch, calls, expected):
    monkeypatch.setattr("otelmetrics.sessions.assemble.MOST_MATCHES", 3)
    replica = Replica(database)
    replica.send(request(chat(1, trace=2), scope="sdk"))
    for number in range(1, calls + 1):
        replica.send(chat(number, start=1, session="s"))
    assert replica.values() == expected


def test_a_full_buffer_has_room_for_the_next_batch(database):
    bound = 1_000_000
    replica = Replica(database, buffer_bytes=bound)
    for batch in range(8):
        spans = [chat(1, trace=10 * batch + n + 1, session=f"s{batch}-{n}", user="word " * 800) for n in range(10)]
        assert sum(len(part.encoded) for part in parts_of(*spans)) <= replica.buffer.batch_bytes
        replica.store(*spans)
        assert replica.buffer.size <= bound
        replica.tick()
    assert "evicted" in closed_by(database).values()


def test_a_lone_span_without_usage_joins_the_call_that_ran_at_its_time(database):
    replica = Replica(database)
    replica.send(
        request(chat(2, None, trace=2, start=1.002, end=2.99), chat(3, None, trace=3, start=2, end=3), scope="sdk")
    )
    replica.send(chat(1, None, session="s", end=3.01))
    replica.flush()
    assert replica.values("llm_calls") == {"s": 1, f"{3:032x}": 1}
