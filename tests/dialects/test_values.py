import json

import pytest
from pydantic import ValidationError

from otelmetrics.config.telemetry import TelemetrySettings
from otelmetrics.model.span import Usage
from tests.spans import chat, span, stored, tool


def usage_of(tokens, names, **settings):
    return stored(chat(1, tokens, {f"gen_ai.usage.{name}": count for name, count in names.items()}), **settings).usage


def test_cache_tokens_are_not_added_to_an_input_that_holds_them():
    usage = usage_of((130213, 1), {"cache_read_tokens": 128955, "cache_write_tokens": 1253})
    assert usage == Usage(130213, 1, 128955, 1253)


def test_cache_tokens_are_added_to_an_input_that_cannot_hold_them():
    usage = usage_of((19, 1), {"cache_read.input_tokens": 38000, "cache_creation.input_tokens": 1000})
    assert (usage.input, usage.cache_added) == (39019, True)


def test_the_total_or_a_setting_tells_that_a_small_cache_is_apart():
    assert usage_of((500, 10), {"cache_read_tokens": 100}).input == 500
    assert usage_of((500, 10), {"cache_read_tokens": 100, "total_tokens": 610}).input == 600
    assert usage_of((500, 10), {"cache_read_tokens": 100}, cache_exclusive_scopes=["test"]).input == 600


def test_breakdowns_are_not_summed():
    assert usage_of((40, 5), {"details.text_prompt_tokens": 40}) == Usage(40, 5)


@pytest.mark.parametrize("count", [None, float("nan"), float("inf"), -1, 2**62, "many", True, [1]])
def test_an_unusable_count_is_absent(count):
    assert stored(chat(1, attributes={"gen_ai.usage.input_tokens": count})).usage == Usage(None, 10)


@pytest.mark.parametrize(("start", "end"), [(0, 5), (9, 5), (5, 2**64 - 1)])
def test_impossible_times_give_no_duration(start, end):
    source = span(1)
    source.start_time_unix_nano, source.end_time_unix_nano = start, end
    assert stored(source).duration_ms is None


@pytest.mark.parametrize("parent", [b"", bytes(8), (1).to_bytes(8)])
def test_an_empty_zero_or_own_parent_is_none(parent):
    source = span(1)
    source.parent_span_id = parent
    assert stored(source).parent_id == ""


@pytest.mark.parametrize(
    "arguments",
    [
        '{ "b": 2, "a": "\\u00e9" }',
        {"b": 2, "a": "é"},
        '{"args": [], "kwargs": {"a": "é", "b": 2}}',
        '{"input_str": "", "tags": ["step:3"], "metadata": {"step": 3}, "inputs": {"a": "é", "b": 2}}',
    ],
)
def test_equal_arguments_have_one_hash(arguments):
    expected = stored(tool(1, arguments='{"a":"é","b":2}')).arguments_hash
    assert stored(tool(1, arguments=arguments)).arguments_hash == expected
    assert stored(tool(1, arguments='{"a":"é","b":3}')).arguments_hash != expected


@pytest.mark.parametrize(
    "result",
    [
        '"sold out"',
        '{"type": "tool", "data": {"content": "sold out", "id": "m1", "tool_call_id": "c1"}}',
        '{"output": {"lc": 1, "kwargs": {"content": "sold out", "tool_call_id": "c1"}}, "kwargs": {}}',
        '{"tool_name": "stock", "raw_output": "sold out", "is_error": false}',
        "content='sold out' name='stock' id='m1' tool_call_id='c1'",
    ],
)
def test_a_result_loses_its_envelope(result):
    assert stored(tool(1, result=result)).result == "sold out"


@pytest.mark.parametrize(
    ("fields", "evidence"),
    [
        ({"error": "down"}, "status"),
        ({"attributes": {"error.type": "Timeout"}}, "error.type"),
        ({"result": '{"content": [], "isError": true}'}, "isError"),
        ({"result": "meta=None content=[] isError=True"}, "isError"),
        ({"result": "missing required parameter"}, "pattern"),
        ({"result": '{"isError": false, "text": "an exceptional traceback"}'}, ""),
        ({"events": [("exception", {"exception.type": "Handled"})]}, ""),
    ],
)
def test_what_makes_a_tool_fail(fields, evidence):
    assert stored(tool(1, **fields), tool_failure_patterns={"search": "^missing"}).failure == evidence


def test_a_failure_pattern_is_for_its_own_tool():
    assert stored(tool(1, "other", result="missing"), tool_failure_patterns={"search": "^missing"}).failure == ""


@pytest.mark.parametrize(
    ("fields", "paused"),
    [
        ({"error": "", "events": [("exception", {"exception.type": "langgraph.errors.GraphInterrupt"})]}, True),
        ({"events": [("exception", {"exception.type": "langgraph.errors.GraphInterrupt"})]}, True),
        ({"error": "GraphInterrupt((Interrupt(value=1),))"}, True),
        ({"error": "", "attributes": {"pydantic_ai.tool.deferral.name": "ApprovalRequired"}}, True),
        ({"error": "", "attributes": {"error.type": "ParentCommand"}}, False),
    ],
)
def test_control_flow_is_no_failure(fields, paused):
    found = stored(tool(1, **fields))
    assert (found.failure, found.paused) == ("", paused)


def test_own_control_flow_exceptions():
    waiting = tool(1, attributes={"error.type": "acme.Wait"})
    assert stored(waiting).failure
    assert not stored(waiting, control_flow_exceptions=["Wait"]).failure


def test_half_an_emoji_costs_one_character():
    text = '[{"role": "user", "content": "whole \\ud83d\\ude00 half \\ud83e"}]'
    assert stored(chat(1, attributes={"gen_ai.input.messages": text})).input[0].text == "whole 😀 half \ufffd"


@pytest.mark.parametrize(("answer", "valid"), [('{"total": 3}', True), ("{}", False), ("three", False), (None, None)])
def test_schema_validity_is_taken_before_content_is_dropped(answer, valid, tmp_path):
    path = tmp_path / "answer.json"
    path.write_text(json.dumps({"type": "object", "required": ["total"]}), encoding="utf-8-sig")
    assert stored(chat(1, answer=answer), answer_schema=str(path), store_content=False).schema_valid is valid


def test_a_schema_reference_that_is_not_in_the_schema_gives_unknown():
    assert stored(chat(1, answer="{}"), answer_schema={"$ref": "other.json"}).schema_valid is None


@pytest.mark.parametrize(
    "settings",
    [{"redact": ["("]}, {"answer_schema": {"type": 3}}, {"answer_schema": "absent.json"}, {"attributes": {"x": "y"}}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValidationError, match=next(iter(settings))):
        TelemetrySettings(**settings)
