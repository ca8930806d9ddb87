"""Google's Agent Development Kit, before it put content in the GenAI attributes."""

from otelmetrics.dialects.attributes import Attributes
from otelmetrics.dialects.dialect import Dialect
from otelmetrics.model.span import Span


def _refine(span: Span, _: Attributes) -> None:
    # With content capture off, it writes an empty object for everything.
    if span.arguments == "{}" and span.result in ("", "{}"):
        span.arguments = span.arguments_hash = span.result = span.result_hash = ""
    if span.output and span.output[0].text == "{}" and not span.input:
        span.output = ()


DIALECT = Dialect(
    markers=("gcp.vertex.agent.",),
    fields={
        "input": ("gcp.vertex.agent.llm_request",),
        "output": ("gcp.vertex.agent.llm_response",),
        "arguments": ("gcp.vertex.agent.tool_call_args",),
        "result": ("gcp.vertex.agent.tool_response",),
    },
    refine=_refine,
)
