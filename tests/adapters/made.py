import json

from otelmetrics.judges import judge_session, run_judge
from otelmetrics.judges.replies import SCHEMA_LEAD
from tests.spans import chat, message, session_of, tool

ROLE = "You are the clerk of a bookshop."
QUESTION = "Where is order 7731?"
RESULT = "left the depot on Tuesday"
ANSWER = "Good news, it is on its way!"


def order(answer=ANSWER, role=ROLE):
    """A model asks for a tool, and then answers."""
    given = [*([message("system", role)] if role else []), message("user", QUESTION)]
    asks = {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c1", "name": "track", "arguments": {"id": 7731}}],
    }
    return session_of(
        chat(1, attributes={"gen_ai.input.messages": given, "gen_ai.output.messages": [asks]}),
        tool(2, "track", arguments='{"id": 7731}', result=RESULT, call_id="c1"),
        chat(3, attributes={"gen_ai.input.messages": given}, answer=answer),
    )


def rows(llm, name, session=None, **settings):
    return judge_session(run_judge(llm.settings(**settings)), session or order(), [name])


def row(llm, name, session=None, **settings):
    (only,) = rows(llm, name, session, **settings)
    return only


def answer_with(llm, **fields):
    """Each reply has those of the fields that its request's schema names."""

    def answer(sent):
        wanted = json.loads(sent.system.rpartition(SCHEMA_LEAD)[2])["properties"]
        return {name: value for name, value in fields.items() if name in wanted}

    llm.answer = answer


def seen(llm):
    return "\n".join(sent.system for sent in llm.requests)
