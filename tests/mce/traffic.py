"""The sessions in the store."""

import time
from datetime import UTC, datetime

from tests.spans import EPOCH, agent, chat, request, span, tool

SERVER_KEY = "sk-server-0123456789"
UUID = "0b5e1c9a-7d42-4f6e-9a31-5c8d2e7f4a10"
TEAM, SOLO, GRAPH, FRESH = f"help_desk_{UUID}", "solo/ü 1", "graph", "fresh"


def at(second):
    return datetime.fromtimestamp(EPOCH / 1e9 + second, UTC).isoformat()


def ioa_agent(number, name, trace):
    attributes = {"ioa_observe.span.kind": "agent", "agent_id": name}
    return span(number, attributes, name=f"{name}.agent", trace=trace, session=GRAPH, start=200 + number)


def workflow(name):
    return {"ioa_observe.workflow.name": name}


TRAFFIC = (
    request(
        agent(1, "desk", end=3, session=TEAM),
        chat(2, (100, 10), user="Refund order 7", answer="Passing you on", parent=1),
        agent(4, "billing", end=11),
        tool(5, "find", arguments='{"id": 7}', result="paid", parent=4),
        tool(6, "refund", arguments='{"id": 7}', error="declined", parent=4),
        tool(7, "find", arguments='{"id": 7}', result="paid", parent=4),
        tool(8, "refund", arguments='{"id": 7}', result="done", parent=4, end=9.5),
        chat(9, (30, 5), parent=8, end=9.25),
        chat(10, (200, 20), user="Refund order 7", answer="Refunded", parent=4),
        service="help_desk",
    ),
    request(
        chat(1, user="Hi", answer="Hello", trace=2, session=SOLO, start=100),
        tool(2, "find", trace=2, start=101),
        service="kiosk",
    ),
    # As ioa-observe records LangGraph: the calls are in another trace than their agents' spans.
    request(
        span(
            1, {"ioa_observe.span.kind": "graph", "gen_ai.ioa.graph_dynamism": 0.75}, trace=3, session=GRAPH, start=201
        ),
        ioa_agent(2, "scout", trace=4),
        tool(3, "search", workflow("scout"), trace=3, parent=1, start=203),
        tool(4, "save", workflow("main_graph"), trace=3, parent=1, start=204),
        service="crew",
    ),
    request(chat(1, trace=5, session=FRESH, start=time.time() - EPOCH / 1e9 - 60), service="kiosk"),
)
