"""AGNTCY ioa-observe."""

from otelmetrics.dialects.attributes import Attributes
from otelmetrics.dialects.dialect import Dialect
from otelmetrics.model.span import Span


def _classify(span: Span, attributes: Attributes) -> None:
    if span.kind in ("llm", "tool") and not span.agent:
        span.workflow = attributes.name("ioa_workflow")
    if span.kind == "tool":
        span.tool = attributes.name("ioa_entity") or span.tool
    elif span.kind == "agent":
        span.agent = span.agent or attributes.name("ioa_entity")
        span.handed_over = attributes.name("previous_agent") not in ("", span.agent)
    elif "graph_determinism" in attributes.fields or "graph_dynamism" in attributes.fields:
        span.graph_determinism = attributes.number("graph_determinism")
        span.graph_dynamism = attributes.number("graph_dynamism")


DIALECT = Dialect(
    markers=("ioa_observe.", "ioa_start_time", "gen_ai.ioa."),
    kinds={
        "ioa_observe.span.kind": {
            "agent": "agent",
            "tool": "tool",
            "workflow": "other",
            "task": "other",
            "graph": "other",
        }
    },
    fields={
        "agent": ("agent_id",),
        "ioa_entity": ("ioa_observe.entity.name",),
        "ioa_workflow": ("ioa_observe.workflow.name",),
        "previous_agent": ("ioa_observe.agent.previous",),
        "graph_determinism": ("gen_ai.ioa.graph_determinism_score",),
        "graph_dynamism": ("gen_ai.ioa.graph_dynamism",),
        "input": ("ioa_observe.entity.input",),
        "output": ("ioa_observe.entity.output",),
        "tool_description": ("ioa_observe.entity.description",),
        "arguments": ("ioa_observe.entity.input",),
        "result": ("ioa_observe.entity.output",),
    },
    classify=_classify,
)
