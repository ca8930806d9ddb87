"""Two metrics of your own. Name this file under `metrics.plugins`, or install this folder with pip."""

from otelmetrics import Unknown, Value, metric


@metric("apologised", unit="flag", better="lower", description="1 if the last answer says sorry.")
def apologised(session):
    if not session.output:
        return Unknown("no answer was recorded")
    return "sorry" in session.output.lower()


@metric("slow_tool", level="span", unit="flag", better="lower", description="1 if a tool call took over two seconds.")
def slow_tool(step):
    if step.kind != "tool":
        return None
    if step.span.duration_ms is None:
        return Unknown("the span has no duration")
    return Value(step.span.duration_ms > 2_000, label=step.name)
