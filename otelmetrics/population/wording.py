"""Numbers and changes as people read them."""

from otelmetrics.population.drift import RATES, Change
from otelmetrics.store.samples import MIXES

MAX_NAME = 160
SHARES = (*RATES, *MIXES, "tool_variance", "branch_instability", "token_budget_pressure")


def amount(metric: str, value: float | None) -> str:
    if value is None:
        return "unknown"
    if metric in SHARES:
        return percent(value)
    if "usd" in metric:
        return dollars(value)
    if metric.endswith("_ms"):
        return f"{value / 1000:,.1f} s" if value >= 1000 else f"{value:.0f} ms"
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def dollars(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"${value:,.2f}" if value >= 1 or not value else f"${value:.{4 if value >= 0.001 else 6}f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened(name: str) -> str:
    return name if len(name) <= MAX_NAME else f"{name[: MAX_NAME - 1]}…"


def described(change: Change) -> str:
    what = change.metric
    if change.moved is not None:
        noun, joint = ("path", " → ") if what == "path_mix" else ("tool set", ", ")
        if change.tools is None:
            what = f"the share of sessions with an uncommon {noun}"
        else:
            tools = f"the {noun} {shortened(joint.join(change.tools))}" if change.tools else "no tool call"
            what = f"the share of sessions with {tools}"
    before, after = (amount(change.metric, value) for value in (change.before, change.after))
    surety = "p < 0.0001" if change.p_value < 0.0001 else f"p = {change.p_value:.4f}"
    return f"{what} went from {before} to {after} ({surety})"
