"""From a session to rows, and what the judge is shown on the way."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.responses import JSONResponse

from otelmetrics.config.load import load_settings
from otelmetrics.judges import judge_session, judged_metrics, run_judge
from otelmetrics.judges.fitting import fit
from otelmetrics.model.errors import UserError
from tests.spans import agent, chat, session_of, tool

ERRAND = (
    agent(1, "clerk", end=9),
    chat(2, user="Where is order 7?", parent=1),
    tool(3, "track", {"gen_ai.tool.description": "Finds a parcel"}, arguments='{"id": 7}', result="In Oslo", parent=1),
    chat(4, answer="It is in Oslo.", parent=1),
)


def judged(llm, session, **settings):
    judge = run_judge(llm.settings(**settings))
    rows = judge_session(judge, session, [each.name for each in judged_metrics(judge.settings)], agents=True)
    assert len({row.identity for row in rows}) == len(rows)
    return rows


def test_session_rubrics_share_one_call_that_shows_the_whole_conversation(llm):
    rows = judged(llm, session_of(*ERRAND), model="gpt-4o-mini")
    whole, call, delegation = llm.requests
    assert whole.data == [
        {"role": "user", "text": "Where is order 7?"},
        {"role": "tool_call", "tool": "track", "arguments": '{"id":7}'},
        {"role": "tool", "text": "In Oslo"},
        {"role": "assistant", "agent": "clerk", "text": "It is in Oslo."},
    ]
    assert call.data[1]["purpose"] == "Finds a parcel" and call.data[2]["text"] == "In Oslo"
    assert {"role": "delegation", "to": "clerk", "agents_in_session": "clerk"} in delegation.data
    assert [sum(row.level == level for row in rows) for level in ("session", "agent", "span")] == [13, 8, 2]
    assert all(f"\n{row.metric}: " in whole.system for row in rows if row.level == "session")
    assert {(row.value, row.label, row.details["mock"], row.details["model"]) for row in rows} == {
        (0.75, "mock", True, "gpt-4o-mini")
    }


def test_the_rows_costs_add_up_to_what_was_spent(llm):
    llm.script += ["No."] * 4  # the first question fails, and the second takes two attempts
    judge = run_judge(llm.settings(model="gpt-4o-mini"))
    rows = judge_session(
        judge, session_of(*ERRAND), [each.name for each in judged_metrics(judge.settings)], agents=True
    )
    assert {row.status for row in rows} == {"ok", "error"}
    assert sum(row.details["cost_usd"] for row in rows) == pytest.approx(judge.budget.spent.usd)


def test_each_rubric_gets_its_own_score_reasoning_and_label(llm):
    grades = {
        "component_conflict_rate": {"reasoning": "No clash.", "score": 1},
        "groundedness": {"reasoning": "Made up.", "score": 0},
    }
    llm.script.append(JSONResponse({"choices": [{"message": {"content": json.dumps(grades)}}]}))
    rows = judged(llm, session_of(*ERRAND), metrics=["groundedness", "component_conflict_rate"])
    assert [(row.metric, row.value, row.reason, row.label) for row in rows if row.level == "session"] == [
        ("groundedness", 0, "Made up.", "not_grounded"),
        ("component_conflict_rate", 1, "No clash.", "not_conflicted"),
    ]
    assert "mock" not in rows[0].details


def test_each_agent_is_judged_on_its_own_share(llm):
    session = session_of(
        agent(1, "desk", end=3),
        chat(2, user="Refund me", answer="Passing you on", parent=1),
        agent(4, "billing", end=6),
        chat(5, user="Refund order 7", answer="Refunded", parent=4),
    )
    rows = judged(llm, session, metrics=["goal_success_rate"])
    assert [(row.level, row.agent) for row in rows] == [("session", ""), ("agent", "desk"), ("agent", "billing")]
    assert [entry["text"] for entry in llm.requests[-1].data] == ["Refund order 7", "Refunded"]


def test_a_metric_without_its_data_says_why_and_the_others_still_run(llm):
    rows = judged(llm, session_of(chat(1, user="Hi", answer="Hello"), tool(2)))
    assert {row.metric: row.reason for row in rows if row.status == "unknown" and row.value is None} == {
        "tool_correctness": "the tools' arguments were not recorded",
        "tool_utilization_accuracy": "no arguments or result were recorded",
    }
    assert sum(row.status == "ok" for row in rows) == 12


def test_without_content_nothing_is_asked(llm):
    rows = judged(llm, session_of(*ERRAND, store_content=False))
    assert {(row.status, row.value) for row in rows} == {("unknown", None)} and not llm.requests


def test_a_session_that_failed_before_it_answered_is_judged_on_that(llm):
    rows = judged(llm, session_of(chat(1, user="Hi", error="overloaded")), metrics=["goal_success_rate", "consistency"])
    assert [(row.status, row.metric) for row in rows] == [("ok", "goal_success_rate"), ("unknown", "consistency")]
    assert llm.requests[0].data[-1] == {"role": "failure", "of": "gpt-4o-mini", "text": "overloaded"}


def test_a_bad_reply_ends_as_an_error_row_and_spares_the_other_calls(llm):
    llm.script += [[1, 2]] * 3
    rows = judged(llm, session_of(*ERRAND), metrics=["relevance", "tool_utilization_accuracy"])
    assert [(row.status, row.value) for row in rows] == [("error", None), ("ok", 0.75)]
    assert "wrong form" in rows[0].reason


def test_a_long_answer_is_shown_whole_if_it_fits(llm):
    answer = "\n".join(f"line {number}" for number in range(500))
    (row,) = judged(llm, session_of(chat(1, user="List", answer=answer)), metrics=["relevance"])
    assert llm.requests[0].data[-1]["text"] == answer and "truncated" not in row.details


def test_a_cut_on_arrival_is_flagged(llm):
    (row,) = judged(llm, session_of(chat(1, user="List", answer="x" * 150), max_text_length=100), metrics=["relevance"])
    assert (row.details["truncated"], row.details["characters_cut"]) == (True, 50)


def test_a_long_session_is_fitted_and_flagged(llm):
    calls = [tool(number, arguments=f'{{"page": {number}}}', result="word " * 2000) for number in range(2, 200)]
    session = session_of(chat(1, user="Read it all"), *calls, chat(200, answer="Summary. " * 200))
    (row,) = judged(llm, session, metrics=["relevance"], max_input_tokens=3000)
    (sent,) = llm.requests
    assert sum(len(message["content"]) for message in sent.body["messages"]) <= 9000
    assert (sent.data[0]["text"], sent.data[-1]["text"]) == ("Read it all", "Summary. " * 200)
    assert [entry["role"] for entry in sent.data].count("gap") == 1
    assert (row.value, row.details["truncated"]) == (0.75, True)


def test_what_the_model_finds_too_long_is_cut_further_and_is_then_an_error_and_no_zero(llm):
    refusal = {"error": {"message": "This model's maximum context length is 2048 tokens."}}
    llm.answer = lambda sent: JSONResponse(refusal, 400)
    session = session_of(chat(1, user="Go", answer="word " * 3000))
    (row,) = judged(llm, session, metrics=["relevance"], max_input_tokens=4000)
    first, second = (len(sent.data[-1]["text"]) for sent in llm.requests)
    assert second < first / 2
    assert (row.status, row.value, row.reason) == ("error", None, "the text does not fit the judge's context window")


ENTRIES = st.lists(
    st.builds(
        lambda role, piece, times: {"role": role, "text": piece * times},
        st.sampled_from(["user", "assistant", "tool"]),
        st.sampled_from(["a", '"', "語"]),
        st.integers(1, 3000),
    ),
    min_size=1,
    max_size=30,
)


@given(ENTRIES, st.integers(5000, 30_000))
def test_fitted_entries_fit_and_every_cut_is_counted(entries, room):
    kept, cut = fit(entries, room)
    assert len(msgspec.json.encode(kept)) <= room
    assert (cut == 0) == (kept == entries)


def test_spans_past_the_limit_are_not_scored(llm):
    session = session_of(*(tool(number, result=f"r{number}") for number in range(1, 5)))
    rows = judged(llm, session, metrics=["tool_utilization_accuracy"], max_spans=2)
    assert [row.status for row in rows] == ["ok", "ok", "unknown", "unknown"] and len(llm.requests) == 2


def test_own_rubrics_come_from_yaml(llm, tmp_path):
    (config := tmp_path / "config.yaml").write_text(
        "judge:\n  rubrics:\n    - {name: schema, question: 'Is it polite?'}\n  metrics: [schema, relevance]\n"
    )
    own = load_settings(config).judge
    rows = judged(llm, session_of(*ERRAND), rubrics=own.rubrics, metrics=own.metrics)
    (sent,) = llm.requests
    assert "schema: Is it polite?" in sent.system
    assert [(row.metric, row.value) for row in rows] == [("schema", 0.75), ("relevance", 0.75)]
    assert rows[0].details["rubric_version"] != rows[1].details["rubric_version"]


def test_bad_names_are_refused(llm):
    with pytest.raises(UserError, match="no judged metric is named relevancy"):
        judged(llm, session_of(*ERRAND), metrics=["relevancy"])
    with pytest.raises(UserError, match="already a metric named tool_calls"):
        judged(llm, session_of(*ERRAND), rubrics=[{"name": "tool_calls", "question": "?"}])
