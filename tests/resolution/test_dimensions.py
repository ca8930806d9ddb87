"""How dimensions pass between spans, traces and their session."""

import random

from otelmetrics.model.records import SessionRecord
from otelmetrics.model.span import decode_part
from otelmetrics.sessions.build import build_session
from otelmetrics.sessions.expiry import carry_over
from otelmetrics.sessions.trace import Trace
from tests.spans import agent, chat, parts_of, request, session_of, span, tool, traces_of

ENVIRONMENT = "deployment.environment.name"


def each(session, name):
    return {int(step.span.span_id, 16): step.dimensions.get(name) for step in session.steps}


def test_a_span_takes_its_own_then_the_nearest_above_then_its_resources_traces_and_sessions():
    items = (
        request(span(1), agent(2, attributes={"tenant.id": "above"}, parent=1), span(6, parent=1)),
        request(chat(3, attributes={"tenant.id": "own"}, parent=2), span(4, parent=2), resource={"tenant.id": "far"}),
        request(span(5, parent=1), resource={"tenant.id": "resource"}),
        chat(7, trace=2),
    )
    session = session_of(*items)
    expected = {1: "above", 2: "above", 3: "own", 4: "above", 5: "resource", 6: "above", 7: "above"}
    assert (each(session, "tenant"), session.dimensions) == (expected, {"tenant": "above"})
    assert all(share.dimensions == session.dimensions for share in session.agents)

    parts = [part for item in items for part in parts_of(item)]
    for seed in range(20):
        traces = {}
        for part in random.Random(seed).sample(parts, len(parts)):
            traces.setdefault(part.trace_id, Trace(part.trace_id)).add(part)
            again = build_session("session", traces.values())
        assert again == session


def test_turns_that_disagree_make_a_mixed_session_but_keep_their_own():
    first = span(1), chat(2, attributes={"user.id": "a", "tenant.id": "t"}, parent=1)
    session = session_of(*first, chat(3, attributes={"user.id": "b"}, trace=2))
    assert session.dimensions == {"user": "(mixed)", "tenant": "t"}
    assert each(session, "user") == {1: "a", 2: "a", 3: "b"}


def test_a_trace_that_is_no_turn_only_fills_gaps():
    review = request(span(2, {"user.id": "reviewer", "tenant.id": "t"}, trace=2), resource={"service.version": "2"})
    session = session_of(request(chat(1, attributes={"user.id": "a"}), resource={"service.version": "1"}), review)
    assert session.dimensions == {"user": "a", "tenant": "t", "version": "1"}


def test_a_version_belongs_to_its_service():
    gateway = request(span(1, {"service.version": "7", "user.id": "a"}), service="gateway")
    session = session_of(gateway, request(chat(2, parent=1), resource={"service.version": "1"}))
    assert (session.service_version, session.dimensions) == ("1", {"version": "1", "user": "a"})
    assert each(session, "version") == {1: "7", 2: "1"}
    assert session_of(gateway, chat(2, parent=1)).service_version == ""


def test_a_sessions_environment_is_the_one_that_set_it_apart():
    by_span = request(span(1, {ENVIRONMENT: "staging"}), chat(2, parent=1), resource={ENVIRONMENT: "prod"})
    by_two = request(chat(1, attributes={ENVIRONMENT: "staging"}), chat(2, (1, 1), {ENVIRONMENT: "prod"}))
    for item in (by_span, by_two):
        assert session_of(item).dimensions["environment"] == traces_of(item)[0].sender.environment == "staging"


def test_a_prompts_version_alone_does_not_lose_its_name():
    root = span(1, {"gen_ai.prompt.name": "greet", "gen_ai.prompt.version": "v7"})
    session = session_of(root, chat(2, attributes={"llm.prompt_template.version": "v7"}, parent=1))
    assert each(session, "prompt") == {1: "greet@v7", 2: "greet@v7"}


def test_calls_have_dimensions_of_their_own():
    embedding = {"gen_ai.operation.name": "embeddings", "gen_ai.provider.name": "OpenAI"}
    session = session_of(
        agent(1, attributes={"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 1}),
        chat(2, attributes={"gen_ai.system": "openai.chat", "gen_ai.response.finish_reasons": ["stop"]}, parent=1),
        chat(3, attributes=embedding, model="small", parent=1),
        tool(4, attributes={"error.type": "TimeoutError"}, parent=1),
        chat(5, attributes={"gen_ai.system": "strands-agents"}, model="unknown", parent=1),
    )
    assert [step.dimensions for step in session.steps] == [
        {},
        {"model": "gpt-4o-mini", "provider": "openai", "finish_reason": "stop"},
        {"model": "small", "provider": "openai"},
        {"tool": "search", "error_type": "TimeoutError"},
        {},
    ]


def test_spans_that_were_stored_without_dimensions_get_what_they_have():
    trace = Trace("t")
    fields = b'"service_version":"1.4","kind":"llm","model":"m","provider":"p"'
    trace.add(decode_part(b'{"trace_id":"t","spans":[{"trace_id":"t","span_id":"1",%b}]}' % fields))
    session = build_session("s", [trace])
    assert session.steps[0].dimensions == {"version": "1.4", "model": "m", "provider": "p"}


def test_a_session_stays_its_users_after_the_turn_that_named_them_has_expired():
    later = SessionRecord("s", dimensions={"version": "2"})
    carry_over(SessionRecord("s", dimensions={"user": "a", "version": "1"}), SessionRecord("s"), later)
    assert later.dimensions == {"user": "a", "version": "2"}
