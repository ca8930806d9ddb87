import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from otelmetrics.config.telemetry import TelemetrySettings
from otelmetrics.dialects import Normalizer, conventions, events
from otelmetrics.dialects.dimensions import SHARED
from otelmetrics.dialects.usage_names import NAMES
from otelmetrics.model.span import decode_part
from otelmetrics.sessions.build import build_session
from otelmetrics.sessions.trace import Trace
from tests.spans import log, logs_request, parts_of, request, session_of, span

pytestmark = pytest.mark.slow

DIALECTS = (conventions.common(TelemetrySettings()), *conventions.ALL)
FLAT = ("0.message.role", "0.content", "1.message.contents.0.message_content.text", "0.tool_calls.0.name")
KEYS = sorted(
    {key for dialect in DIALECTS for keys in dialect.fields.values() for key in keys}
    | {prefix + rest for dialect in DIALECTS for prefix in dialect.flattened or () for rest in FLAT}
    | {key for table in (SHARED, *(each.dimensions for each in DIALECTS)) for keys in table.values() for key in keys}
    | {"metadata", "user", "annotations.0.annotation.name", "annotations.0.annotation.score"}
)
SYNONYMS = {f"gen_ai.usage.{name}" for names in NAMES.values() for name in names[2:]}
KEYS = [key for key in KEYS if key not in SYNONYMS]
KINDS = [{key: value} for dialect in DIALECTS for key, kinds in dialect.kinds.items() for value in kinds]
EVENTS = ("exception", events.CHOICE, events.EVALUATION, *events.DETAILS, *events.MESSAGE_ROLES)
WORDS = (
    *("role", "user", "assistant", "tool", "system", "type", "text", "content", "parts", "message", "messages"),
    *("tool_calls", "tool_call", "tool_call_id", "function", "name", "arguments", "toolUse", "toolResult", "id"),
    *("args", "kwargs", "inputs", "input_str", "tags", "output", "outputs", "choices", "config", "lc", "data"),
    *("logprobs", "logprob", "isError", "input", "input_tokens", "prompt_tokens_details", "final_answer"),
    *("finish_reason", "refusal", "incomplete_details", "raw", "tenant", "user_id", "version"),
)
HARD = (
    "[" * 50_000,
    '{"k":' * 50_000,
    "[" * 900 + "]" * 900,
    '"\\ud83e"',
    '["\\udc00"]',
    f"[{'9' * 5000}]",
    "[1e999]",
    "nan",
)

words = st.sampled_from(WORDS)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | words | st.text(max_size=5)
nested = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4), max_leaves=8
)
values = nested | nested.map(json.dumps) | st.sampled_from(HARD) | st.binary(max_size=3)
attributes = st.dictionaries(st.sampled_from(KEYS), values, max_size=6)
NORMALIZERS = [
    Normalizer(TelemetrySettings()),
    Normalizer(
        TelemetrySettings(redact=["a+|^"], max_text_length=3, answer_schema={"items": {"$ref": "#", "multipleOf": 0.1}})
    ),
]


def survives(*requests):
    for normalizer in NORMALIZERS:
        trace = Trace(f"{1:032x}")
        for part in (part for each in requests for part in normalizer.parts(each)):
            assert decode_part(part.encoded) == part
            trace.add(part)
        session = build_session("s", [trace])
        session.conversation()
        assert len(session.steps) == len(requests[0].resource_spans[0].scope_spans[0].spans)


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(attributes, st.sampled_from(EVENTS), values)
def test_no_content_breaks_any_kind_of_span_or_log_record(fields, event, body):
    spans = [span(n, fields | kind, parent=n // 2, events=[(event, fields)]) for n, kind in enumerate([{}, *KINDS], 1)]
    survives(request(*spans), logs_request(log(event, body, fields)))


@pytest.mark.parametrize("kind", ["chat", "execute_tool", "invoke_agent"])
@settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(values)
def test_no_value_breaks_any_attribute(kind, value):
    spans = [
        span(n, {"gen_ai.operation.name": kind, key: value})
        for n, key in enumerate(KEYS, 1)
        if key.startswith("gen_ai")
    ]
    survives(request(*spans))


CODING = [dialect for dialect in conventions.ALL if dialect.log_prefix]
CODING_KEYS = sorted({key for dialect in CODING for keys in (*dialect.fields.values(), dialect.people) for key in keys})
CALLS = [
    *("claude_code.api_request", "claude_code.api_error", "claude_code.tool_result", "codex.tool_result"),
    *("gemini_cli.api_response", "gemini_cli.api_error", "gemini_cli.tool_call"),
]


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(st.sampled_from(CODING_KEYS), values, max_size=12), values, st.booleans())
def test_no_value_breaks_a_coding_agents_event_or_loses_its_call(fields, value, everywhere):
    fields = dict.fromkeys(CODING_KEYS, value) | fields if everywhere else fields
    names = [dialect.log_prefix + name for dialect in CODING for name in dialect.log_events]
    records = [log(name, None, fields, trace=0, time=100 * n) for n, name in enumerate(names)]
    for record in records[::2]:
        record.time_unix_nano = 0
    spans = [
        request(span(1, fields, name="claude_code.tool"), scope="claude_code"),
        request(span(2, fields | {"gen_ai.operation.name": "tool_call"}, name="tool_call"), scope="gemini-cli"),
        request(span(3, fields | {"busy_ns": 1}, events=[(name, fields) for name in names]), scope="codex_exec"),
    ]
    session_of(logs_request(*records), *spans).conversation()
    parts = parts_of(logs_request(*records))
    assert {span.name for part in parts for span in part.spans if span.kind != "other"} >= set(CALLS)
