"""A tool's arguments and result, without the envelopes whose ids and step numbers make equal calls look different."""

import re
from typing import Any

from otelmetrics.dialects.values import as_name, as_text, digest, parse
from otelmetrics.model.span import Span

FINAL_ANSWER_TOOLS = ("final_answer", "final_result", "final_output", "set_model_response")
_BUILT_IN_TOOLS = {*FINAL_ANSWER_TOOLS, "transfer_to_agent", "handoff_to_agent", "(merged tools)", "(merged)"}
_CALL_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}
_MESSAGE_REPR = re.compile(r"""content=(['"])(.*)\1 (?:name|id|tool_call_id)='""", re.DOTALL)
_ERROR_REPRS = ("isError=True", "'isError': True")


def is_built_in(tool: str) -> bool:
    return tool in _BUILT_IN_TOOLS or tool.startswith("handoff to ")


def set_arguments(span: Span, text: str) -> None:
    value = _decoded(text)
    if isinstance(value, dict):
        if "input_str" in value and "tags" in value:  # a LangChain callback
            value = value.get("inputs") or value["input_str"]
        elif "kwargs" in value and value.keys() <= _CALL_KEYS and not value.get("args"):
            value = value["kwargs"]
        elif "arguments" in value and span.tool in (value.get("tool_name"), value.get("name")):  # an MCP request
            value = value["arguments"]
    span.arguments = as_text(value, sort_keys=True) or as_text(text)
    span.arguments_hash = digest(span.arguments)


def set_result(span: Span, text: str) -> None:
    value = _decoded(text)
    failed = _says_error(value)
    if isinstance(value, dict):
        if message := _tool_message(value):
            span.tool_call_id = span.tool_call_id or as_name(message.get("tool_call_id"))
            failed = message.get("status") == "error"
            value = message["content"]
        elif "raw_output" in value and "tool_name" in value:  # LlamaIndex
            value = value["raw_output"]
    elif isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and value[0].keys() == {"text"}:
        value = value[0]["text"]
    elif isinstance(value, str) and (found := _MESSAGE_REPR.match(value)):
        value = found[2].partition(f"{found[1]} name='")[0]
    span.result = as_text(value, sort_keys=True) or as_text(text)
    span.result_hash = digest(span.result)
    if not span.failure and (failed or ("isError" in span.result and _says_error(_decoded(span.result)))):
        span.failure = "isError"


def _decoded(text: str) -> Any:
    value = parse(text) if text.startswith(("{", "[", '"')) else None
    return text if value is None else value


def _says_error(value: Any) -> bool:
    if isinstance(value, dict):
        return value.get("isError") is True or value.get("is_error") is True
    return isinstance(value, str) and value.rstrip(")}").endswith(_ERROR_REPRS)


def _tool_message(value: dict[str, Any]) -> dict[str, Any] | None:
    """A serialised LangChain ToolMessage, or what a callback returned in its place."""
    if value.keys() == {"output", "kwargs"}:
        output = value["output"]
        if not isinstance(output, dict) or "lc" not in output:
            return {"content": output}
        value = output
    message = value.get("kwargs") or value.get("data") or value
    return message if isinstance(message, dict) and "tool_call_id" in message and "content" in message else None
