import json

import pytest

from otelmetrics.model.span import ToolRequest
from tests.spans import chat, log, logs_request, message, parts_of, request, stored, tool

SECRET = "zoë@example.com"
ASKS = [
    {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c1", "name": "mail", "arguments": json.dumps([SECRET])}],
    }
]


def everywhere():
    exception = ("exception", {"exception.type": "Error", "exception.message": SECRET})
    return (
        request(
            chat(1, attributes={"gen_ai.system_instructions": SECRET, "gen_ai.output.messages": ASKS}, user=SECRET),
            chat(2, answer=SECRET, error=SECRET),
            tool(
                3, "mail", {"gen_ai.tool.description": SECRET, "other": SECRET}, arguments={"to": SECRET}, result=SECRET
            ),
            tool(4, result=json.dumps({"body": json.dumps({"to": SECRET})}), error="", events=[exception]),
        ),
        logs_request(
            log("gen_ai.user.message", {"content": SECRET}), log("gen_ai.choice", {"message": {"content": SECRET}})
        ),
    )


@pytest.mark.parametrize(
    "settings", [{"store_content": False}, {"redact": [SECRET]}, {"redact": [SECRET], "max_text_length": 8}]
)
def test_the_text_is_nowhere_in_the_output(settings):
    assert all(b"example" in part.encoded for part in parts_of(*everywhere()))
    written = b"".join(part.encoded for part in parts_of(*everywhere(), **settings))
    assert b"example" not in written
    assert "zoë".encode() not in written


def test_without_content_the_structure_and_hashes_remain():
    kept, hidden = (parts_of(*everywhere(), store_content=store)[0].spans for store in (True, False))
    assert hidden[0].output[0].tool_requests == (ToolRequest("mail", "c1"),)
    assert [each.role for each in hidden[0].input] == ["system", "user"]
    assert hidden[0].input_hash == kept[0].input_hash != ""
    assert hidden[2].arguments_hash == kept[2].arguments_hash != ""
    assert hidden[2].result_hash == kept[2].result_hash != ""
    assert hidden[3].failure == "status"


def test_redaction_keeps_the_rest_and_tells_values_apart():
    one, two = (stored(tool(1, arguments=f"card {number} now"), redact=[r"\d{4}"]) for number in (1111, 2222))
    assert one.arguments == two.arguments == "card [redacted] now"
    assert one.arguments_hash != two.arguments_hash


def test_names_are_redacted_too():
    assert stored(tool(1, f"mail {SECRET}"), redact=[SECRET]).name == "execute_tool mail [redacted]"


def test_a_cut_is_marked():
    assert stored(tool(1, result="x" * 25), max_text_length=10).result == "xxxxxxxxxx[cut: 15 more characters]"


@pytest.mark.parametrize(
    "build",
    [
        lambda: tool(1, arguments="\0" * 2_000_000, result="x" * 20_000_000, error="\0" * 1_000_000),
        lambda: chat(1, attributes={"gen_ai.input.messages": json.dumps([message("user", "\0" * 300)] * 5000)}),
        lambda: chat(1, attributes={"gen_ai.output.messages": json.dumps([{"toolName": "\0" * 600}] * 3000)}),
        lambda: chat(1, model="\0" * 1_000_000, session="\0" * 1_000_000),
    ],
)
def test_no_stored_span_passes_512_kb(build):
    (part,) = parts_of(build(), max_text_length=10**8)
    assert len(part.encoded) < 512_000
