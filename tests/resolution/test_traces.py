import random

from otelmetrics.model.session import Cost
from otelmetrics.model.span import Part, Span
from otelmetrics.sessions.build import build_session
from otelmetrics.sessions.trace import Trace
from tests.spans import agent, chat, log, logs_request, parts_of, request, session_of, span, tool, traces_of


def trace_of(*items):
    (trace,) = traces_of(*items)
    return trace


def test_the_session_id_may_be_on_any_span():
    assert trace_of(chat(2, parent=1), span(1, session="s")).session_id == "s"
    assert trace_of(span(1), chat(2, parent=1, session="s")).session_id == "s"


def test_the_outermost_id_wins_and_the_conflict_is_noted():
    spans = [agent(1, session="z", start=5), agent(2, parent=1, session="a"), chat(3, parent=99, session="b")]
    assert trace_of(*spans).session_id == trace_of(*reversed(spans)).session_id == "z"
    assert trace_of(*spans).claims == {"a", "b", "z"}
    assert session_of(*spans).notes == {"session_id_conflicts": 1}


def test_a_trace_needs_no_root_and_no_id():
    trace = trace_of(chat(2, parent=1))
    assert (trace.session_id, trace.agentic, trace.missing_parent) == ("", True, True)
    trace.add(*parts_of(span(1, session="s")))
    assert (trace.session_id, trace.missing_parent, len(trace.resolved.steps)) == ("s", False, 2)


def test_plain_spans_make_no_session():
    assert not trace_of(span(1, session="s")).agentic


def test_a_lone_call():
    assert trace_of(chat(1), span(2, parent=1)).lone_call.span_id.endswith("1")
    assert trace_of(chat(1, session="s")).lone_call is None
    assert trace_of(span(1), chat(2, parent=1)).lone_call is None
    assert trace_of(chat(1), tool(2, parent=1)).lone_call is None


def test_dropped_attributes_are_noted():
    crowded = chat(2, parent=1)
    crowded.dropped_attributes_count = 7
    assert session_of(span(1), crowded).notes == {"dropped_attributes": 7}


def test_any_order_and_repetition_gives_the_same_session():
    parts = parts_of(
        agent(1, end=9),
        chat(2, parent=1),
        chat(2, (300, 30), parent=1),
        tool(3, parent=1, start=2),
        request(chat(4, (300, 30), start=2, trace=2), scope="sdk"),
        span(5, parent=6),
        chat(6, parent=5),
        chat(7, parent=6),
        logs_request(log("gen_ai.system.message", {"content": "Be brief."}, span=2)),
        logs_request(log("gen_ai.user.message", {"content": "Hi"}, span=2)),
        logs_request(log("gen_ai.evaluation.result", None, {"gen_ai.evaluation.name": "correct"})),
    )
    sessions = []
    for seed in range(30):
        traces = {}
        for part in random.Random(seed).sample(parts * 2, len(parts) * 2):
            traces.setdefault(part.trace_id, Trace(part.trace_id)).add(part)
            session = build_session("s", traces.values())
        sessions.append(session)
    assert all(session == sessions[0] for session in sessions)
    assert (len(session.steps), len(session.evaluations), session.input) == (7, 1, "Hi")


def test_building_again_is_not_affected_by_the_last_build():
    traces = traces_of(chat(1), request(chat(2, start=1, trace=2), scope="sdk"))
    build_session("s", traces).llm_calls[0].cost = Cost(1, "test")
    assert [build_session("s", [trace]).llm_calls[0].cost for trace in traces] == [None, None]


def test_a_very_deep_trace():
    kinds = ("llm", "tool", "agent", "other")
    spans = [
        Span("t", str(n), str(n - 1), start=n + 1, end=10**6, kind=kinds[n % 4], agent=f"a{n % 7}")
        for n in range(50_000)
    ]
    trace = Trace("t")
    trace.add(Part("t", spans))
    session = build_session("s", [trace])
    assert (len(session.llm_calls), session.steps[-1].depth) == (12_500, 49_999)
