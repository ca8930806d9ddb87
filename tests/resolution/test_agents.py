from itertools import groupby

import pytest

from tests.spans import agent, chat, request, session_of, span, tool


def acting(session):
    return [name for name, _ in groupby(step.agent for step in session.steps if step.kind != "other" and step.agent)]


@pytest.mark.parametrize(
    "spans",
    [
        [span(9, start=0), agent(1, "a", parent=9), agent(2, "b", parent=9), agent(3, "a", parent=9)],
        [agent(1, "a", end=9), tool(2, parent=1), agent(3, "b", parent=2), chat(4, parent=3), chat(5, parent=1)],
        [agent(1, "a"), agent(2, "b", trace=2), agent(3, "a", trace=3)],
    ],
    ids=["siblings", "nested", "traces"],
)
def test_the_shapes_of_a_handoff(spans):
    assert acting(session_of(*spans)) == ["a", "b", "a"]


def test_a_spans_own_agent_wins_over_the_one_above():
    assert session_of(agent(1, "a"), chat(2, attributes={"gen_ai.agent.name": "b"}, parent=1)).llm_calls[0].agent == "b"


def test_default_names_and_repeats_are_not_agent_runs():
    session = session_of(agent(1, "LangGraph"), agent(2, "a", parent=1), agent(3, "a", parent=2), chat(4, parent=3))
    assert [run.name for run in session.agent_runs] == ["a"]


def test_graph_nodes_that_own_no_call_are_not_agents():
    spans = span(1), agent(2, "a", parent=1), agent(3, "model", parent=1), chat(4, parent=2)
    assert acting(session_of(request(*spans, scope="openlit.instrumentation.langgraph"))) == ["a"]


def test_a_workflow_around_agents_is_not_one():
    kind = {"openinference.span.kind": "AGENT"}
    spans = span(1, kind, name="Refunds"), span(2, kind | {"agent.name": "a"}, parent=1), chat(3, parent=2)
    assert acting(session_of(request(*spans, scope="openinference.instrumentation.openai_agents"))) == ["a"]


def test_shares_add_up_to_the_session():
    session = session_of(
        span(1), agent(2, "a", parent=1), chat(3, parent=2), tool(4, parent=2), chat(5, (7, 1), parent=1)
    )
    shares = [(share.agent, len(share.llm_calls), len(share.tool_calls)) for share in session.agents]
    assert shares == [("a", 1, 1), ("unknown", 1, 0)]


def test_a_session_without_agents_has_no_shares():
    assert session_of(chat(1), tool(2)).agents == []
