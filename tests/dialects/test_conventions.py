import json

import pytest

from otelmetrics import health
from otelmetrics.model.span import Evaluation, Message, ToolRequest, Usage
from tests.spans import agent, chat, log, logs_request, message, parts_of, request, span, stored, tool

ASKS = (Message("assistant", "", (ToolRequest("stock", "c1", '{"sku":7}'),)),)


def said(messages):
    return [(each.role, each.text) for each in messages]


def test_genai_model_call():
    attributes = {
        "gen_ai.provider.name": "openai",
        "gen_ai.response.model": "gpt-4o-mini-2024-07-18",
        "gen_ai.response.id": "r1",
        "gen_ai.conversation.id": "s1",
        "gen_ai.usage.cache_read.input_tokens": 60,
        "gen_ai.system_instructions": '[{"type":"text","content":"Be brief."}]',
        "gen_ai.output.messages": [
            {
                "role": "assistant",
                "parts": [{"type": "tool_call", "id": "c1", "name": "stock", "arguments": {"sku": 7}}],
            }
        ],
    }
    call = stored(chat(1, (100, 10), attributes, user="Any left?"))
    assert (call.kind, call.provider, call.model) == ("llm", "openai", "gpt-4o-mini-2024-07-18")
    assert (call.session_id, call.response_id, call.service) == ("s1", "r1", "shop")
    assert call.usage == Usage(100, 10, cache_read=60)
    assert said(call.input) == [("system", "Be brief."), ("user", "Any left?")]
    assert call.output == ASKS


def test_a_model_input_keeps_the_system_prompt_and_what_is_new():
    history = [
        message("system", "Be brief."),
        message("user", "One"),
        message("assistant", "1"),
        message("user", "Two"),
    ]
    call = stored(chat(1, attributes={"gen_ai.input.messages": json.dumps(history)}))
    assert said(call.input) == [("system", "Be brief."), ("user", "Two")]
    assert call.has_history
    assert call.input_hash == stored(chat(1, user="  tWO\n")).input_hash


def test_openinference_model_call():
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.model_name": "gpt-4o",
        "llm.token_count.prompt": 50,
        "llm.token_count.completion": 9,
        "llm.token_count.completion_details.reasoning": 4,
        "metadata": '{"step": 1, "lc_agent_name": "clerk"}',
        "output.value": '{"id":"r9","choices":[]}',
        "llm.input_messages.10.message.contents.0.message_content.text": "Any left?",
        "llm.input_messages.10.message.role": "user",
        "llm.input_messages.2.message.role": "assistant",
        "llm.output_messages.0.message.tool_calls.0.tool_call.id": "c1",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "stock",
        "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"sku":7}',
    }
    call = stored(span(1, attributes))
    assert (call.kind, call.model, call.agent, call.response_id) == ("llm", "gpt-4o", "clerk", "r9")
    assert (call.usage, said(call.input), call.output) == (Usage(50, 9, reasoning=4), [("user", "Any left?")], ASKS)


@pytest.mark.parametrize(
    ("name", "attributes", "kind", "called"),
    [
        ("clerk.run", {"openinference.span.kind": "AGENT"}, "agent", "clerk"),
        ("x._execute_core", {"openinference.span.kind": "AGENT", "graph.node.id": "clerk"}, "agent", "clerk"),
        ("to_agent", {"openinference.span.kind": "AGENT", "tool.name": "to_agent"}, "tool", "to_agent"),
        ("SimpleTool", {"openinference.span.kind": "TOOL", "tool.name": "stock"}, "tool", "stock"),
        ("Model._prepare", {"openinference.span.kind": "LLM", "llm.model_name": "m"}, "other", ""),
        ("Retriever", {"openinference.span.kind": "RETRIEVER"}, "retrieval", ""),
        ("clerk.agent", {"traceloop.span.kind": "agent", "traceloop.entity.name": "clerk"}, "agent", "clerk"),
        ("stock.tool", {"traceloop.span.kind": "tool", "traceloop.entity.name": "stock"}, "tool", "stock"),
        ("clerk.agent", {"ioa_observe.span.kind": "agent", "agent_id": "clerk"}, "agent", "clerk"),
        ("stock.tool", {"ioa_observe.span.kind": "tool", "ioa_observe.entity.name": "stock"}, "tool", "stock"),
        ("ai.streamText", {"ai.operationId": "ai.streamText", "ai.telemetry.functionId": "clerk"}, "agent", "clerk"),
        ("ai.streamText", {"ai.operationId": "ai.streamText"}, "other", ""),
        ("ai.toolCall", {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "stock"}, "tool", "stock"),
        ("stock", {"langfuse.observation.type": "tool"}, "tool", "stock"),
        ("clerk", {"mlflow.spanType": '"AGENT"'}, "agent", "clerk"),
        ("autogen process clerk.(1)-A", {"recipient_agent_type": "clerk"}, "agent", "clerk"),
        ("invoke_agent m", {"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": "m"}, "agent", ""),
        ("create_agent clerk", {"gen_ai.operation.name": "create_agent", "gen_ai.request.model": "m"}, "other", ""),
        ("chat", {"gen_ai.operation.name": "chat", "gen_ai.tool.name": "stock"}, "llm", ""),
        ("older chat", {"gen_ai.system": "openai", "gen_ai.request.model": "m"}, "llm", ""),
        ("GET /", {"http.request.method": "GET"}, "other", ""),
    ],
)
def test_kinds_and_names(name, attributes, kind, called):
    found = stored(span(1, attributes, name=name))
    assert (found.kind, found.tool or found.agent) == (kind, called)


def test_older_openllmetry_model_call():
    attributes = {
        "llm.request.type": "chat",
        "traceloop.association.properties.session_id": "s1",
        "gen_ai.conversation.id": "thread",
        "gen_ai.usage.prompt_tokens": "30",
        "gen_ai.usage.completion_tokens": "3",
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": "Any left?",
        "gen_ai.completion.0.tool_calls.0.id": "c1",
        "gen_ai.completion.0.tool_calls.0.name": "stock",
        "gen_ai.completion.0.tool_calls.0.arguments": '{"sku":7}',
    }
    call = stored(span(1, attributes))
    assert (call.session_id, call.usage, said(call.input), call.output) == (
        "s1",
        Usage(30, 3),
        [("user", "Any left?")],
        ASKS,
    )


def test_openllmetry_does_not_file_a_new_agent_under_the_last_session():
    attributes = {"gen_ai.operation.name": "create_agent", "traceloop.association.properties.session_id": "old"}
    assert stored(span(1, attributes, name="create_agent clerk")).session_id == ""


def test_ioa_observe_graph_figures():
    attributes = {
        "ioa_observe.span.kind": "graph",
        "gen_ai.ioa.graph_determinism_score": "0.25",
        "gen_ai.ioa.graph_dynamism": 0.75,
    }
    graph = stored(span(1, attributes))
    assert (graph.graph_determinism, graph.graph_dynamism) == (0.25, 0.75)


def test_vercel_model_call():
    attributes = {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.telemetry.metadata.sessionId": "s1",
        "ai.model.id": "gpt-4o",
        "ai.usage.inputTokens": 80,
        "ai.usage.outputTokens": "1970",
        "ai.usage.reasoningTokens": "956",
        "ai.prompt.messages": '[{"role":"user","content":[{"type":"text","text":"Any left?"}]}]',
        "ai.response.toolCalls": '[{"toolCallId":"c1","toolName":"stock","input":{"sku":7}}]',
    }
    call = stored(span(1, attributes))
    assert (call.session_id, call.model, call.usage) == ("s1", "gpt-4o", Usage(80, 1970, reasoning=956))
    assert (said(call.input), call.output) == ([("user", "Any left?")], ASKS)


def test_google_adk_model_call():
    asked = {
        "config": {"system_instruction": "Be brief."},
        "contents": [{"role": "user", "parts": [{"text": "Any left?"}]}],
    }
    parts = [{"text": "Hmm.", "thought": True}, {"function_call": {"id": "c1", "name": "stock", "args": {"sku": 7}}}]
    attributes = {
        "gen_ai.request.model": "gemini-2.5-flash",
        "gcp.vertex.agent.session_id": "s1",
        "gcp.vertex.agent.llm_request": json.dumps(asked),
        "gcp.vertex.agent.llm_response": json.dumps({"content": {"role": "model", "parts": parts}}),
    }
    call = stored(span(1, attributes, name="call_llm"))
    assert (call.kind, call.session_id, call.output) == ("llm", "s1", ASKS)
    assert said(call.input) == [("system", "Be brief."), ("user", "Any left?")]


def test_google_adk_with_capture_off_has_no_arguments():
    found = stored(
        tool(1, attributes={"gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": "{}"})
    )
    assert (found.arguments_hash, found.result_hash) == ("", "")


def test_strands_content_in_span_events():
    use = '[{"toolUse": {"toolUseId": "c1", "name": "stock", "input": {"sku": 7}}}]'
    events = [("gen_ai.user.message", {"content": '[{"text": "Any left?"}]'}), ("gen_ai.choice", {"message": use})]
    call = stored(chat(1, events=events))
    assert (said(call.input), call.output) == ([("user", "Any left?")], ASKS)

    events = [("gen_ai.tool.message", {"content": '{"sku": 7}'}), ("gen_ai.choice", {"message": '[{"text": "none"}]'})]
    run = stored(request(tool(2, attributes={"gen_ai.tool.status": "error"}, events=events), scope="strands.tracer"))
    assert (run.arguments, run.result, run.failure) == ('{"sku":7}', "none", "status")


def test_content_in_an_operation_details_event():
    details = {
        "gen_ai.input.messages": [message("user", "Hi")],
        "gen_ai.output.messages": [message("assistant", "Yes")],
    }
    call = stored(chat(1, events=[("gen_ai.client.inference.operation.details", details)]))
    assert said(call.input + call.output) == [("user", "Hi"), ("assistant", "Yes")]


def test_pydantic_ai_delegate_and_cost():
    attributes = {"gen_ai.conversation.id": "own", "pydantic_ai.root_conversation_id": "caller", "operation.cost": 0.5}
    call = stored(chat(1, attributes=attributes))
    assert (call.session_id, call.reported_cost) == ("caller", 0.5)


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 90, "completion_tokens": 8, "prompt_tokens_details": {"cached_tokens": 40}},
        {"input": 50, "output": 8, "input_cached_tokens": 40},
    ],
)
def test_langfuse_generation(usage):
    attributes = {
        "langfuse.observation.type": "generation",
        "langfuse.observation.model.name": "gpt-4o",
        "langfuse.observation.usage_details": json.dumps(usage),
        "langfuse.observation.input": '{"tools": [], "messages": [{"role": "user", "content": "Caf\\u00e9?"}]}',
        "langfuse.observation.output": '{"role": "assistant", "content": "Yes"}',
    }
    call = stored(span(1, attributes))
    assert (call.model, call.usage.input, call.usage.output, call.usage.cache_read) == ("gpt-4o", 90, 8, 40)
    assert said(call.input + call.output) == [("user", "Café?"), ("assistant", "Yes")]


def test_mlflow_values_lose_their_quotes():
    tokens = [{"token": "a", "logprob": -0.25}, {"token": "b", "logprob": -0.75}]
    choice = {"message": {"role": "assistant", "content": "Yes"}, "logprobs": {"content": tokens}}
    attributes = {
        "mlflow.spanType": '"CHAT_MODEL"',
        "session.id": '"s1"',
        "mlflow.llm.model": '"gpt-4o"',
        "mlflow.chat.tokenUsage": '{"input_tokens": 20, "output_tokens": 2}',
        "mlflow.spanOutputs": json.dumps({"choices": [choice]}),
    }
    call = stored(span(1, attributes))
    assert (call.session_id, call.model, call.usage, said(call.output)) == (
        "s1",
        "gpt-4o",
        Usage(20, 2),
        [("assistant", "Yes")],
    )
    assert (call.logprobs.mean, call.logprobs.lowest, call.logprobs.highest) == (-0.5, -0.75, -0.25)
    assert stored(request(chat(1, session='"s1"'), scope="mlflow.tracing")).session_id == "s1"
    assert stored(chat(1, session='"s1"')).session_id == '"s1"'


def test_any_agent_model_call():
    attributes = {
        "gen_ai.operation.name": "call_llm",
        "gen_ai.usage.input_cost": 0.25,
        "gen_ai.usage.output_cost": 0.5,
        "gen_ai.output": '{"total": 3}',
    }
    call = stored(span(1, attributes))
    assert (call.kind, call.reported_cost, said(call.output)) == ("llm", 0.75, [("assistant", '{"total": 3}')])


def test_own_attribute_names():
    settings = {
        "session_attributes": ["acme.chat"],
        "attributes": {"kind": "acme.step", "model": "acme.model", "input_tokens": "acme.in", "input": "acme.prompt"},
        "kinds": {"Completion": "llm"},
    }
    attributes = {"acme.chat": 42, "acme.step": "completion", "acme.model": "m", "acme.in": 5, "acme.prompt": "Hi"}
    call = stored(span(1, attributes), **settings)
    assert (call.kind, call.session_id, call.model, call.usage) == ("llm", "42", "m", Usage(5))
    assert said(call.input) == [("user", "Hi")]


def test_session_id_on_the_resource_and_within_a_scope():
    sent = request(chat(1), resource={"session.id": "a/b", "tenant": "x/y"})
    assert stored(sent).session_id == "a/b"
    assert stored(sent, session_scope="tenant").session_id == "x%2Fy/a/b"


def test_an_unrecognised_span_is_counted_and_gives_its_session_id():
    before = health.REGISTRY.get_sample_value("otelmetrics_unrecognised_spans_total")
    (part,) = parts_of(request(span(1, session="s1"), agent(2)))
    assert part.spans[0].session_id == "s1"
    assert health.REGISTRY.get_sample_value("otelmetrics_unrecognised_spans_total") == before + 1


def test_evaluations():
    result = {
        "gen_ai.evaluation.name": "correct",
        "gen_ai.evaluation.score.value": 1,
        "gen_ai.evaluation.score.label": "pass",
    }
    expected = Evaluation("correct", 1.0, "pass")
    assert stored(span(1, events=[("gen_ai.evaluation.result", result)])).evaluations == (expected,)

    record = log("gen_ai.evaluation.result", None, result | {"session.id": "s1"}, trace=0, span=0)
    (part,), (again,) = parts_of(logs_request(record)), parts_of(logs_request(record))
    assert (part.events[0].evaluation, part.events[0].session_id) == (expected, "s1")
    assert part.trace_id == again.trace_id
    assert len(part.trace_id) == 32


def test_log_records_that_add_nothing_are_dropped():
    records = [
        log("", "cache warmed", {"session.id": "s1"}),
        log("gen_ai.user.message", {"content": "<elided>"}),
        log("gen_ai.user.message", {"content": "Hi"}, trace=0, span=0),
        log("gen_ai.client.inference.operation.details", None, {"gen_ai.usage.input_tokens": 9}),
    ]
    assert parts_of(logs_request(*records)) == []
