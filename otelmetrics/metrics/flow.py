"""How control moves between agents and tools."""

from collections import Counter
from collections.abc import Container
from itertools import pairwise

from otelmetrics.metrics.context import NO_TOOL_SPANS, Context
from otelmetrics.metrics.cycles import count_cycles
from otelmetrics.metrics.details import capped, set_off_by
from otelmetrics.metrics.registry import Computed, Unknown, Value, metric
from otelmetrics.model.session import Session, Step

NO_AGENT = "unknown"

_NO_HANDOFFS = Unknown("control never moved between agents")
_ACTS = frozenset({"agent", "llm", "tool"})
_SHORTEST_CYCLE = 4  # A B A B


def acting_agents(session: Session) -> list[str]:
    """Who acted, by start time, with repeats collapsed."""
    agents, last = [], ""
    for step in session.steps:
        if step.agent != last and step.agent and step.kind in _ACTS:
            agents.append(last := step.agent)
    return agents


@metric(
    "agent_to_agent_interactions",
    unit="count",
    description="Changes of the acting agent. `details.sequence` has the agents and `details.counts` the pairs.",
)
def agent_to_agent_interactions(session: Session, context: Context) -> Computed:
    agents = context.once(acting_agents, session)
    counts = dict(Counter(map(" -> ".join, pairwise(agents)))) if len(agents) > 1 else {}
    return Value(max(len(agents) - 1, 0), capped({"sequence": agents, "counts": counts}, "sequence", "counts"))


@metric(
    "agent_to_tool_interactions",
    unit="count",
    per_agent=True,
    description="Tool calls, with `details.counts` by agent and tool.",
)
def agent_to_tool_interactions(session: Session, _: Context) -> Computed:
    if not session.tools_traced:
        return NO_TOOL_SPANS
    counts: dict[str, int] = {}
    for call in session.tool_calls:
        pair = f"{call.agent or NO_AGENT} -> {call.name}"
        counts[pair] = counts.get(pair, 0) + 1
    return Value(len(session.tool_calls), capped({"counts": counts}, "counts"))


@metric(
    "agent_returns",
    unit="count",
    better="lower",
    description="Times control goes back to an agent that had it before: A B A is 1.",
)
def agent_returns(session: Session, context: Context) -> Computed:
    agents = context.once(acting_agents, session)
    return len(agents) - len(set(agents))


@metric(
    "workflow_efficiency",
    unit="ratio",
    better="higher",
    description="1 with up to two distinct handoffs between agents, and 0.2 less for each further one, down to 0.",
)
def workflow_efficiency(session: Session, context: Context) -> Computed:
    agents = context.once(acting_agents, session)
    if len(agents) < 2:
        return _NO_HANDOFFS
    return min(max(7 - len(set(pairwise(agents))), 0), 5) / 5


@metric(
    "cycles_count",
    unit="count",
    better="lower",
    per_agent=True,
    description="Back-to-back repeats of a block of two or more steps (agent runs and tool calls, equal neighbours "
    "collapsed): A B A B is 1. `details.block` is the first to repeat.",
)
def cycles_count(session: Session, _: Context) -> Computed:
    if not session.tools_traced:
        return NO_TOOL_SPANS
    return (_may_cycle(session) and _cycles(session.steps)) or 0


@metric(
    "turn_cycles",
    unit="count",
    better="lower",
    description="The most cycles within one turn. Unlike `cycles_count`, it stays 0 in a conversation whose turns "
    "each take the same route, and while tool calls keep bringing new results for new arguments.",
)
def turn_cycles(session: Session, _: Context) -> Computed:
    if not session.tools_traced:
        return NO_TOOL_SPANS
    if not _may_cycle(session):
        return 0
    repeating = [turn.steps for turn in session.turns if _cycles(turn.steps)]
    looping = filter(None, (_cycles(steps, _progress(steps)) for steps in repeating))
    return max(looping, key=lambda cycles: cycles.value, default=0)


def _may_cycle(session: Session) -> bool:
    return len(session.tool_calls) + len(session.agent_runs) >= _SHORTEST_CYCLE


def _progress(steps: list[Step]) -> set[int]:
    """By `id()`, the calls that, like the call after them, had arguments and a result that no other call had."""
    calls = [step for step in steps if step.kind == "tool"]
    asked = Counter((call.name, call.span.arguments_hash) for call in calls)
    got = Counter((call.name, call.span.result_hash) for call in calls)

    def is_new(call: Step) -> bool:
        arguments, result = call.span.arguments_hash, call.span.result_hash
        return (
            bool(arguments and result and not call.failed)
            and asked[call.name, arguments] == got[call.name, result] == 1
        )

    return {id(call) for call, following in pairwise(calls) if is_new(call) and is_new(following)}


def _cycles(steps: list[Step], progress: Container[int] = ()) -> Value | None:
    moves: list[Step] = []
    names: list[str] = []
    for step in steps:
        if step.kind in ("agent", "tool") and (not names or names[-1] != step.name):
            moves.append(step)
            names.append(step.name)
    if len(names) - len(set(names)) < _SHORTEST_CYCLE / 2:
        return None
    cycles = count_cycles([id(move) if id(move) in progress else move.name for move in moves])
    if cycles.first is None:
        return None
    return Value(cycles.count, capped(set_off_by(moves[cycles.first][-1], block=names[cycles.first]), "block"))
