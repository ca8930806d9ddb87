"""Going round without progress: a stretch of a run in which nothing happens that has not happened before."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import takewhile

from msgspec import Struct

from otelmetrics.model.session import Session, Step, Turn
from otelmetrics.model.signal import Signal, signal
from otelmetrics.signals.context import CALLS, Context, is_over, last_call
from otelmetrics.signals.errors import went_wrong

# How many repeats in a row are a minor loop, and a serious one. Names alone are weaker evidence than equal contents.
OF_CALLS = 3, 5
OF_NAMES = 6, 16
PATIENT_POLLS = 20
NAMES_SHOWN = 4
_MOST_DEPTH = 50
_WAITING = re.compile(r"(?i)pending|queued|running|waiting|processing|in.progress|not.ready|try.again")


class _Move(Struct, gc=False):
    step: Step
    name: str
    key: Hashable | None  # equal for moves that bring nothing new; None for one that does, or may


@signal(
    "loop",
    title="Loop without progress: {subject}",
    description="Tool calls keep repeating earlier ones with the same arguments and results, a model keeps giving one "
    "reply to one input, or control goes round agents or graph nodes with nothing new. Polling is no loop, nor is "
    "alternating on new arguments. Serious once it is long, or if the run then crashes.",
)
def loop(session: Session, _: Context) -> Iterator[Signal]:
    if len(session.steps) <= OF_CALLS[0]:
        return
    for turns in [[turn] for turn in session.turns] if session.coding else _runs(session.turns):
        calls = [step for turn in turns for step in turn.steps if step.kind in CALLS]
        if len(calls) <= OF_CALLS[0]:
            continue
        ending = last_call(turns[-1])
        crash = ending if turns[-1].failure and ending and not ending.failed else None
        over = is_over(session, turns[-1])
        yield from (
            [*_loops(_tool_moves(calls, over=over), OF_CALLS, crash)]
            or [*_loops(_reply_moves(calls), OF_CALLS, crash)]
            or _loops([] if session.coding else _place_moves(turns, calls, crashed=bool(crash)), OF_NAMES, crash)
        )


def _runs(turns: list[Turn]) -> list[list[Turn]]:
    """A model that is asked again within one trace makes a new turn, though no person spoke."""
    runs: list[list[Turn]] = []
    for turn in turns:
        if runs and runs[-1][-1].steps[-1].span.trace_id == turn.steps[0].span.trace_id:
            runs[-1].append(turn)
        else:
            runs.append([turn])
    return runs


def _loops(moves: list[_Move], lengths: tuple[int, int], crash: Step | None) -> Iterator[Signal]:
    """`crash` is the last call of a run that then failed. As a loop's evidence, it explains that failure."""
    minor, serious = lengths
    keys = [move.key for move in moves if move.key is not None]
    if len(keys) - len(set(keys)) < minor:
        return
    seen: Counter[Hashable] = Counter()
    stale: list[_Move] = []
    for move in [*moves, None]:
        if move and move.key in seen:
            stale.append(move)
        else:
            if len(stale) >= minor and max(seen[each.key] for each in stale) > 2:  # doing all once more is no loop
                names = ", ".join(sorted({each.name for each in stale})[:NAMES_SHOWN])
                stopped_at = None if move else crash
                yield Signal(
                    stopped_at or stale[minor - 1].step, names, serious=len(stale) >= serious or bool(stopped_at)
                )
            stale = []
        if move and move.key is not None:
            seen[move.key] += 1


def _content(call: Step) -> tuple[str, str, str] | None:
    span = call.span
    if call.kind == "retrieval":
        return (call.name, span.arguments, span.result) if span.arguments and span.result else None
    return (call.name, span.arguments_hash, span.result_hash) if span.arguments_hash and span.result_hash else None


def _tool_moves(calls: list[Step], *, over: bool) -> list[_Move]:
    """Failures are left to the signals of errors."""
    tools = [call for call in calls if call.kind == "tool"]
    if len(tools) - len(set(map(_content, tools))) < OF_CALLS[0]:
        return []
    moves = [_Move(call, call.name, _content(call)) for call in tools if not went_wrong(call)]
    polled = _polled(moves, over=over)
    return [_Move(move.step, move.name, None) if move.key in polled else move for move in moves]


def _polled(moves: list[_Move], *, over: bool) -> set[Hashable]:
    """Calls whose answer changed in the end, or may yet."""
    times = Counter(move.key for move in moves if move.key)
    alone = sum(count > 1 for count in times.values()) == 1
    latest = {(move.name, move.step.span.arguments_hash): move for move in moves}
    polled = set()
    for key, move in {move.key: move for move in moves if times[move.key] > 1}.items():
        span = move.step.span
        waits = bool(_WAITING.search(span.result[:200]))
        patient = times[key] < PATIENT_POLLS and ((waits and alone) if over else (waits or alone))
        if patient or latest[move.name, span.arguments_hash].key != key:
            polled.add(key)
    return polled


def _reply_moves(calls: list[Step]) -> list[_Move]:
    moves, ended = [], 0
    for call in calls:
        span = call.span
        if call.kind == "llm" and call.failed:
            continue
        # Several samples of one prompt are taken at the same time.
        comparable = call.kind == "llm" and span.input_hash and span.output and span.start >= ended
        # With content off, the reply's length must do.
        reply = comparable and (span.output[-1].text or (call.usage and call.usage.output))
        moves.append(_Move(call, call.name, (call.name, span.input_hash, reply) if reply else None))
        ended = span.end
    return moves


def _place_moves(turns: list[Turn], calls: list[Step], *, crashed: bool) -> list[_Move]:
    """New input is progress, unless the run had to be stopped. What tools gave has been looked at already."""
    if len(calls) <= OF_NAMES[0]:
        return []
    moves: list[_Move] = []
    seen: set[Hashable] = set()
    for call, place in zip(calls, _places((step for turn in turns for step in turn.steps), calls), strict=True):
        content = call.span.input_hash if call.kind == "llm" else _content(call)
        if call.kind == "tool":
            is_new = bool(content) or call.failed or not crashed
        else:
            is_new = not crashed and (content not in seen if content else call.kind != "llm")
        seen.add(content)
        if is_new or not moves or moves[-1].name != place:
            moves.append(_Move(call, place, None if is_new else place))
    return moves


def _places(steps: Iterable[Step], calls: list[Step]) -> list[str]:
    """Each call's agent or, where they all have one, the node of its graph."""
    if len({call.agent for call in calls} - {""}) > 1:
        return [call.agent for call in calls]
    paths: dict[tuple[str, str], tuple[str, ...]] = {}
    for step in sorted(steps, key=lambda step: step.depth):
        span = step.span
        above = paths.get((span.trace_id, span.parent_id), ())
        is_node = step.kind not in CALLS and len(above) < _MOST_DEPTH
        paths[span.trace_id, span.span_id] = (*above, step.name) if is_node else above
    own = [paths[call.span.trace_id, call.span.span_id] for call in calls]
    shared = len([*takewhile(lambda names: len(set(names)) == 1, zip(*own, strict=False))])
    return [path[shared] if len(path) > shared else path[-1] if path else "" for path in own]
