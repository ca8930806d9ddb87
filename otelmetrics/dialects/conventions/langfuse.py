"""The Langfuse SDK's observations."""

from otelmetrics.dialects.attributes import Attributes
from otelmetrics.dialects.dialect import Dialect
from otelmetrics.model.span import Span


def _refine(span: Span, attributes: Attributes) -> None:
    # The level is how an app reports a failure that raised nothing.
    if not span.failure and not span.paused and attributes.name("level") == "ERROR":
        span.failure, span.error = "status", attributes.text("status_message")


DIALECT = Dialect(
    markers=("langfuse.observation.",),
    kinds={
        "langfuse.observation.type": {
            "generation": "llm",
            "tool": "tool",
            "agent": "agent",
            "retriever": "retrieval",
            "embedding": "retrieval",
            "span": "other",
            "chain": "other",
        }
    },
    fields={
        "model": ("langfuse.observation.model.name",),
        "usage_json": ("langfuse.observation.usage_details",),
        "input": ("langfuse.observation.input",),
        "output": ("langfuse.observation.output",),
        "arguments": ("langfuse.observation.input",),
        "result": ("langfuse.observation.output",),
        "level": ("langfuse.observation.level",),
        "status_message": ("langfuse.observation.status_message",),
    },
    refine=_refine,
)
