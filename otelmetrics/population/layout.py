"""The report as headings, paragraphs and tables of plain text, which the terminal and Markdown both show."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from math import floor

from otelmetrics.population.report_types import CostReport, Report, ServiceReport, Standing
from otelmetrics.population.wording import amount, counted, described, dollars, percent, shortened

SEPARATIONS_SHOWN = 12
DAYS_SHOWN = 14
K_SHOWN = 8
MEASURES = {
    "path_entropy": "Path entropy",
    "tool_variance": "Tool variance",
    "retry_explosion_rate": "Retry explosions",
    "branch_instability": "Branch instability",
    "token_budget_pressure": "Token pressure",
    "graph_determinism_score": "Graph determinism (0 is best)",
    "tool_error_rate": "Tool errors",
    "cost_usd_mean": "Mean cost",
    "latency_p50_ms": "Turn latency, p50",
    "latency_p95_ms": "Turn latency, p95",
    "latency_p99_ms": "Turn latency, p99",
}
COMPARED = {
    "success_rate": "Success",
    "retry_explosion_rate": "Retry storms",
    "tool_error_rate": "Tool errors",
    "cost_usd_mean": "Mean cost",
    "latency_p95_ms": "p95",
}


@dataclass
class Heading:
    level: int
    text: str


@dataclass
class Bullets:
    items: list[str]


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]


Block = Heading | Bullets | Table | str


def blocks(report: Report) -> Iterator[Block]:
    yield Heading(1, "Agent report")
    ends = (("from", report.since), ("before", report.until))
    if report.sessions:
        yield " ".join([counted(report.sessions, "session"), *(f"{w} {_time(t)} UTC" for w, t in ends if t)]) + "."
    yield from report.notes
    for service in report.services:
        yield from _service(service)
    if report.sessions:
        yield from _cost(report.cost)


def markdown(report: Report) -> str:
    return "\n\n".join(map(_markdown, blocks(report))) + "\n"


def _service(service: ServiceReport) -> Iterator[Block]:
    yield Heading(2, f"{_name(service.name)}: {service.badge}")
    yield Bullets(list(_summary(service)))
    if service.recommendations:
        yield Heading(3, "Recommendations")
        yield Bullets([each.text + _see(each.examples) for each in service.recommendations])
    yield Heading(3, "Metrics")
    rows = []
    for metric, title in MEASURES.items():
        lost = f"takes {service.penalties[metric]:.1f} points" if service.penalties.get(metric) else ""
        rows.append([title, amount(metric, service.metrics.get(metric)), service.unknown.get(metric, lost)])
    yield Table(["Metric", "Value", "Note"], rows)
    if service.agents:
        yield Heading(3, "Agents, the most consistent first")
        yield _comparison("Agent", service.agents)
    if service.releases:
        yield Heading(3, "Releases, the oldest first")
        yield _comparison("Version", service.releases)
    yield Heading(3, "What goes with failure")
    yield from _separations(service)


def _summary(service: ServiceReport) -> Iterator[str]:
    unknown = service.unknown
    yield f"{counted(service.sessions, 'session')}, from {_time(service.first)} to {_time(service.last)} UTC."
    if service.score is None:
        yield f"No score: {unknown['reliability_score']}."
    else:
        term = service.dominant_penalty
        penalty = f" The largest penalty is {MEASURES[term].lower()}." if term else ""
        yield f"The score measures consistency, not success.{penalty}"
    if (success := service.metrics.get("success_rate")) is None:
        yield f"Success rate: unknown, as {unknown['success_rate']}."
    else:
        passes = ", ".join(f"pass^{k} {chance:.3f}" for k, chance in enumerate(service.pass_hat_k[:K_SHOWN], 1))
        yield f"Success rate: {percent(success)} of the sessions with an outcome ({passes})."
    if trend := service.trend:
        halves = f"{floor(trend.earlier)} in the earlier half of the sessions, {floor(trend.later)} in the later"
        yield f"Trend: {trend.direction} ({halves})."
    else:
        yield f"Trend: unknown, as {unknown['trend']}."
    if drift := service.drift:
        changes = "; ".join(map(described, drift.changes))
        yield f"Drift: {changes or f'none found in {len(drift.tested)} tests against the period before'}."
    else:
        yield f"Drift: unknown, as {unknown['drift']}."


def _comparison(title: str, standings: Iterable[Standing]) -> Table:
    listed = list(standings)
    shown = {metric: name for metric, name in COMPARED.items() if any(metric in each.metrics for each in listed)}
    rows = [
        [
            _name(each.name),
            f"{each.sessions:,}",
            "none" if each.score is None else f"{floor(each.score)} {each.tier}",
            *(amount(metric, each.metrics.get(metric)) for metric in shown),
        ]
        for each in listed
    ]
    return Table([title, "Sessions", "Score", *shown.values()], rows)


def _separations(service: ServiceReport) -> Iterator[Block]:
    if not service.separations:
        yield f"Unknown, as {service.unknown['separations']}. No metric above is known to predict success."
        return
    yield "AUC is the chance that a failed session has a higher value than a successful one: 0.5 is a coin toss."
    rows = []
    for each in service.separations[:SEPARATIONS_SHOWN]:
        verdict = f"{'higher' if each.auc > 0.5 else 'lower'} in failures" if each.separates else "not shown"
        rows.append([each.metric, f"{each.auc:.2f}", f"{each.low:.2f} to {each.high:.2f}", verdict])
    yield Table(["Metric", "AUC", "95% interval", "Link to outcome"], rows)


def _cost(cost: CostReport) -> Iterator[Block]:
    yield Heading(2, "Cost")
    unpriced = ", ".join(shortened(line.name) for line in cost.by_model if line.cost_usd is None)
    no_price = f" There is no price for {unpriced}: set metrics.prices." if unpriced else ""
    if cost.total_usd is None:
        yield f"Unknown, as no session has a cost.{no_price}"
        return
    yield (
        f"{dollars(cost.total_usd)} over the {cost.priced_sessions:,} of {counted(cost.sessions, 'session')} that "
        f"have a cost. Wasted on repeated tool calls: {dollars(cost.wasted_usd)}.{no_price}"
    )
    for title, lines in (("Model", cost.by_model), ("Agent", cost.by_agent), ("Day (UTC)", cost.by_day[-DAYS_SHOWN:])):
        several = len({line.service for line in lines}) > 1
        names = [_name(line.name) + (f" ({_name(line.service)})" if several else "") for line in lines]
        if rows := [[n, f"{line.sessions:,}", dollars(line.cost_usd)] for n, line in zip(names, lines, strict=True)]:
            yield Table([title, "Sessions", "Cost"], rows)
    if rows := [
        [_name(each.session_id), _name(each.service), dollars(each.cost_usd), dollars(each.wasted_usd)]
        for each in cost.costliest
    ]:
        yield Table(["Costliest sessions", "Service", "Cost", "Wasted"], rows)


def _see(examples: list[str]) -> str:
    return f" See {', '.join(map(shortened, examples))}." if examples else ""


def _name(name: str) -> str:
    return shortened(name) or "(none)"


def _time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M}"


def _markdown(block: Block) -> str:
    match block:
        case Heading(level, text):
            return f"{'#' * level} {_escaped(text)}"
        case Bullets(items):
            return "\n".join(f"- {_escaped(item)}" for item in items)
        case Table(header, rows):
            lines = [map(_escaped, header), ["---"] * len(header), *(map(_escaped, row) for row in rows)]
            return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        case _:
            return _escaped(block)


def _escaped(text: str) -> str:
    """Names come from spans, and must not become markup, a link or a new line."""
    plain = "".join(character if character.isprintable() else " " for character in text).strip()
    return re.sub(r"[\\`*\[\]<>|~&#@$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+]", r"\\\g<0>", plain)
