"""Judging what is in the store."""

import re
from pathlib import Path

import pytest
import xxhash
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from starlette.responses import Response

from otelmetrics.dialects.values import plain
from otelmetrics.judges import run_judge
from otelmetrics.metrics import Scorer
from otelmetrics.model.errors import UserError
from otelmetrics.pipeline import batch
from otelmetrics.pipeline.docket import Docket
from otelmetrics.pipeline.judging import judge_stored
from otelmetrics.sinks.delivery import SetAside
from otelmetrics.store.archive import StoreArchive
from otelmetrics.store.judged import Backlog
from otelmetrics.store.scheduled import select_scheduled, write_scheduled
from tests.llm import Llm
from tests.ports import free_address
from tests.spans import chat, parts_of, span, tool


class Desk:
    """The server's judging, one step at a time."""

    def __init__(self, database, llm, **judge):
        self.database, self.settings = database, llm.settings(**{"metrics": ["relevance"]} | judge)
        self.backlog = Backlog(database, self.settings.judge)
        scorer, set_aside = Scorer(self.settings.metrics), SetAside(llm.data_dir / "set-aside")
        self.docket = Docket(database, self.settings, run_judge(self.settings), scorer, set_aside)

    def receive(self, *items):
        self.write(batch.load(self.database, self.settings, parts_of(*items)))

    def delete(self, session_id):
        self.write(batch.delete(self.database, self.settings, session_id))

    def write(self, revisions):
        for revision in revisions:
            StoreArchive(self.database).write(revision)

    def judge(self, before_writing=lambda: None):
        written = []
        for rows in filter(None, self.docket.work(self.backlog.next(100), again=False)):
            if not written:
                before_writing()
            write_scheduled(self.database, rows)
            written += rows
        return written

    def rows(self):
        return select_scheduled(self.database, "true")


def turn(trace, session="s", text="Hi"):
    return chat(trace, (trace, 1), user=f"{text} {trace}", answer="Hello", session=session, trace=trace)


def test_sessions_are_sampled_by_the_hash_of_their_id_and_failures_are_always_judged(database, llm):
    desk = Desk(database, llm, sample=0.25)
    ids = [f"s{number}" for number in range(1, 41)]
    sampled = {each for each in ids if xxhash.xxh3_64_intdigest(each.encode()) % 1_000_000 < 250_000}
    failing = next(each for each in ids if each not in sampled)
    desk.receive(
        *(turn(number, each) for number, each in enumerate(ids, 1)), tool(99, session=failing, error="no", trace=99)
    )
    assert {row.session_id for row in desk.judge()} == sampled | {failing}
    assert 4 < len(sampled) < 16
    assert not desk.backlog.next(100)


def test_a_resumed_session_is_judged_whole_and_keeps_its_score_until_then(database, llm):
    desk = Desk(database, llm)
    desk.receive(turn(1))
    (first,) = desk.judge()
    desk.receive(turn(2))
    assert desk.rows() == [first]
    llm.score = 0.25
    desk.judge()
    (second,) = desk.rows()
    assert second.value == 0.25 and second.revision > first.revision
    assert [entry["text"] for entry in llm.requests[-1].data] == ["Hi 1", "Hello", "Hi 2", "Hello"]


def test_a_spent_budget_gives_a_reason_once_and_wipes_out_no_score(database, llm):
    desk = Desk(database, llm, per_run={"calls": 1})
    desk.receive(turn(1, "old"))
    desk.judge()
    desk.receive(turn(2, "old"), turn(3, "new"))
    desk.judge()
    new, old = sorted(desk.rows(), key=lambda row: row.session_id)
    assert (new.status, new.value, new.reason) == ("error", None, "the judge's budget is spent (judge.per_run.calls)")
    assert (old.value, old.details["stale"]) == (0.75, new.reason)
    assert not desk.backlog.next(100)


@pytest.mark.parametrize("moment", ["during the call", "before the write"])
def test_a_session_deleted_while_it_is_judged_leaves_nothing(database, llm, moment):
    desk = Desk(database, llm)
    desk.receive(turn(1))
    if moment == "during the call":
        llm.answer = lambda sent: desk.delete("s")
        assert desk.judge() == []
    else:
        assert [row.status for row in desk.judge(lambda: desk.delete("s"))] == ["ok", "retracted"]
    assert len(llm.requests) == 1
    assert (
        database.column("SELECT session_id FROM scheduled_rows UNION ALL SELECT session_id FROM judged_sessions") == []
    )


def test_a_session_that_turns_out_to_be_part_of_another_loses_its_rows(database, llm):
    desk = Desk(database, llm)
    desk.receive(chat(2, user="Hi", answer="Hello", parent=1))
    desk.judge(lambda: desk.receive(span(1, session="real", end=5)))
    assert desk.rows() == []
    desk.judge()
    assert [row.session_id for row in desk.rows()] == ["real"]


def test_a_new_server_leaves_history_alone_but_resumes_where_the_last_one_stopped(database, llm):
    desk = Desk(database, llm)
    desk.receive(turn(1))
    database.execute("ALTER TABLE session_rows UPDATE stored = stored - 3600 WHERE true")
    assert not desk.backlog.next(100)
    database.remember("judge watermark", str(int(database.recall("judge watermark")) - 7200))
    assert list(Backlog(database, desk.settings.judge).next(100)) == ["s"]


async def test_a_second_run_makes_no_call_even_inside_an_event_loop(database, llm):
    desk = Desk(database, llm)
    desk.receive(turn(1, "a"), turn(2, "b"))
    for cached in (False, True):
        for rows in judge_stored(database, desk.settings):
            write_scheduled(database, rows)
        assert [(row.value, row.details["cached"]) for row in desk.rows()] == [(0.75, cached)] * 2
    assert len(llm.requests) == 2
    assert not desk.backlog.next(100)


def test_the_documented_query_compares_scores_with_outcomes(database, llm):
    desk = Desk(database, llm, metrics=["goal_success_rate"])
    cases = [(0.9, True), (0.6, False), (0.4, True), (0.1, False), (0.0, False)]
    for number, (llm.score, success) in enumerate(cases, 1):
        desk.receive(turn(number, f"s{number}"))
        desk.judge()
        database.insert("outcome_rows", [{"session_id": f"s{number}", "success": success, "test_case": ""}])
    page = (Path(__file__).parents[2] / "docs/judges.md").read_text()
    (sql,) = re.findall(r'otelmetrics query "([^"]*outcomes[^"]*)"', page)
    assert database.select(dict[str, float], sql) == [
        {"sessions": 5, "agreement": 0.6, "base_rate": 0.4, "false_passes": 1, "auc": pytest.approx(5 / 6)}
    ]


def test_a_rule_must_name_a_metric(database, llm):
    with pytest.raises(UserError, match="tool_erors is not a computed session metric"):
        Desk(database, llm, always_above={"tool_erors": 0})


class Collector(Llm):
    async def respond(self, request):
        self.requests.append((request.url.path, request.headers.get("x-team"), await request.body()))
        return Response(status_code=self.script.popleft() if self.script else 200)


def test_scores_go_out_as_evaluation_events_and_their_echo_sets_off_nothing(database, llm):
    with Collector() as collector:
        collector.script.append(503)
        events = {"events_url": collector.url.removesuffix("/v1"), "events_headers": {"x-team": "a"}}
        desk = Desk(database, llm, cache_entries=0, **events)
        llm.score = 0
        desk.receive(turn(1))
        desk.judge()
        _, (path, header, body) = collector.requests
        request = ExportLogsServiceRequest.FromString(body)
        desk.receive(request)
        assert desk.judge() == []
    assert (path, header, len(collector.requests), len(llm.requests)) == ("/v1/logs", "a", 2, 1)
    (record,) = request.resource_logs[0].scope_logs[0].log_records
    assert (record.event_name, record.trace_id, record.span_id) == (
        "gen_ai.evaluation.result",
        (1).to_bytes(16),
        (1).to_bytes(8),
    )
    assert {each.key: plain(each.value) for each in record.attributes} == {
        "gen_ai.evaluation.name": "relevance",
        "gen_ai.evaluation.score.value": 0,
        "gen_ai.evaluation.score.label": "mock",
        "gen_ai.evaluation.explanation": "Mock verdict: no model read this.",
        "session.id": "s",
        "otelmetrics.level": "session",
    }


def test_events_that_cannot_be_sent_are_set_aside(database, llm, caplog):
    desk = Desk(database, llm, events_url=f"http://user:secret@{free_address()}")
    desk.receive(turn(1))
    assert [row.value for row in desk.judge()] == [0.75]
    (kept,) = (llm.data_dir / "set-aside").iterdir()
    assert ExportLogsServiceRequest.FromString(kept.read_bytes()).resource_logs
    assert "ConnectError" in caplog.text and "secret" not in caplog.text
