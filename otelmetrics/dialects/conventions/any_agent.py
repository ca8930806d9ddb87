"""Mozilla's any-agent."""

from otelmetrics.dialects.attributes import Attributes
from otelmetrics.dialects.dialect import Dialect
from otelmetrics.model.span import Span


def _refine(span: Span, attributes: Attributes) -> None:
    costs = [cost for field in ("input_cost", "output_cost") if (cost := attributes.number(field)) and cost > 0]
    if costs and span.reported_cost is None:
        span.reported_cost = sum(costs)


DIALECT = Dialect(
    markers=("gen_ai.tool.args", "gen_ai.usage.input_cost"),
    scopes=("any_agent",),
    kinds={"gen_ai.operation.name": {"call_llm": "llm"}},
    fields={
        "input_cost": ("gen_ai.usage.input_cost",),
        "output_cost": ("gen_ai.usage.output_cost",),
        "output": ("gen_ai.output",),
        "arguments": ("gen_ai.tool.args",),
        "result": ("gen_ai.output",),
    },
    refine=_refine,
)
