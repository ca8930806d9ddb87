"""One session, in five tabs, and what a reviewer does with it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import HTTPException, Query, Request, Response

from otelmetrics.alerts.storage import group_alerts
from otelmetrics.api.common import Running
from otelmetrics.evals.regression import regression_suite
from otelmetrics.judges.backlog import judged_marks
from otelmetrics.judges.revising import content_hash
from otelmetrics.model.causes import is_error
from otelmetrics.model.records import SessionRecord, to_datetime
from otelmetrics.model.row import Row
from otelmetrics.model.session import Session, Step
from otelmetrics.model.span import Message
from otelmetrics.outcomes.storage import correct_outcome
from otelmetrics.query.dataset import Dataset
from otelmetrics.query.terms import EVERYTHING
from otelmetrics.sessions.reading import read_sessions
from otelmetrics.signals.errors import went_wrong
from otelmetrics.store.archive import StoreArchive
from otelmetrics.web.graph import draw
from otelmetrics.web.listed import listed, riskiest_unreviewed
from otelmetrics.web.rendering import Links, PageNumber, attachment, paged, render, see_other, views
from otelmetrics.web.scope import Scoped
from otelmetrics.web.spending import span_records, spending
from otelmetrics.web.waterfall import key, nested, waterfall

router = views()

SessionId = Annotated[str, Query(alias="id")]
SPANS_A_PAGE = 200
LINES_A_PAGE = 100
NO_SUCH_SESSION = "No session has this id. It may have expired, been deleted, or turned out to be part of another."


@router.get("/session")
def session(
    request: Request,
    running: Running,
    session_id: SessionId,
    tab: Literal["timeline", "conversation", "graph", "metrics", "judge"] = "timeline",
    only: Literal["failed", "llm", "tool", "agent"] | None = None,
    trace: str = "",
    span: str = "",
    agent: str = "",
    page: PageNumber = 1,
) -> Response:
    dataset = running.dataset()
    record, whole = next(read_sessions(dataset.database, [session_id]), (None, None))
    if not (record and whole and (found := listed(dataset, {session_id: to_datetime(record.end)}))):
        raise HTTPException(404, NO_SUCH_SESSION)
    judged = StoreArchive(dataset.database).judged_rows([session_id])
    judged.sort(key=lambda row: (("session", "agent", "span").index(row.level), row.agent, row.time, row.metric))
    match tab:
        case "timeline":
            content = _timeline(dataset, whole, judged, only, (trace, span), page)
        case "conversation":
            lines, pager = paged(list(_lines(whole)), page, LINES_A_PAGE)
            content = {"lines": lines, "pager": pager}
        case "graph":
            content = {"drawing": draw(whole)}
        case "metrics":
            rows = [row for row in (*record.rows(), *judged) if row.level != "span" and row.agent == agent]
            declared = {each.name: each for each in running.scorer.metrics if each.level == "session"}
            content = {"rows": rows, "declared": declared, "agent": agent}
        case "judge":
            scores, pager = paged(judged, page, LINES_A_PAGE)
            names = {key(step): step.name for step in whole.steps}
            content = {"rows": scores, "pager": pager, "names": names, "model": running.judging.judge.model}
    return render(
        request,
        f"session_{tab}.html",
        session=found[0],
        tab=tab,
        expired=not whole.steps,
        examined=record.examined,
        judged=judged,
        outdated=_outdated(dataset, record, whole, judged),
        alerts=group_alerts(dataset, EVERYTHING.having(session_id=session_id), latest=0),
        listing={name: request.query_params.get(name) for name in ("q", "sort")},
        after=request.query_params.get("after"),
        **content,
    )


@router.post("/session/outcome")
def mark(request: Request, running: Running, session_id: SessionId, success: bool) -> Response:
    if not any(state.live for state in StoreArchive(running.database).states([session_id])):
        raise HTTPException(404, NO_SUCH_SESSION)
    correct_outcome(running.database, session_id, success)
    place = {name: request.query_params.get(name) for name in ("q", "sort", "after", "tab")}
    return see_other(Links(request).scoped("session", id=session_id, **place) + "#review")


@router.get("/session/next")
def review_next(request: Request, scope: Scoped, q: str = "", tab: str | None = None) -> Response:
    if (found := riskiest_unreviewed(scope.dataset, scope.query, q.strip())) is None:
        return render(request, "reviewed.html", q=q or None)
    return see_other(Links(request).scoped("session", id=found, q=q or None, sort="failure_risk", tab=tab))


@router.get("/session/test")
def as_test(running: Running, session_id: SessionId) -> Response:
    suite = regression_suite(running.dataset(), EVERYTHING.having(session_id=session_id))
    return attachment([suite], "session.yaml", "application/yaml")


def _timeline(
    dataset: Dataset, whole: Session, judged: list[Row], only: str | None, chosen: tuple[str, str], page: int
) -> dict[str, Any]:
    every = nested(whole.steps)
    wrong = {key(step) for step in every if went_wrong(step)}
    steps = [step for step in every if only in (None, step.kind) or (only == "failed" and key(step) in wrong)]
    place = next((n for n, step in enumerate(steps) if chosen in (key(step), ("", step.span.span_id))), None)
    shown, pager = paged(steps, page if place is None else place // SPANS_A_PAGE + 1, SPANS_A_PAGE)
    rows: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in (*(row for record in span_records(dataset, shown) for row in record.rows()), *judged):
        rows[row.trace_id, row.span_id].append(row)
    return {
        "fall": waterfall(whole.steps, shown),
        "rows": rows,
        "spent": spending(dataset, whole.id, every),
        "wrong": wrong,
        "pager": pager,
        "only": only,
        "chosen": None if place is None else steps[place],
    }


@dataclass(frozen=True)
class Line:
    message: Message
    step: Step | None
    speaker: str  # an agent's or a tool's name, where it is known
    failed: bool


def _lines(whole: Session) -> Iterator[Line]:
    tools: dict[str, str] = {}
    for message, step in whole.transcript():
        tools |= {request.id: request.name for request in message.tool_requests}
        if message.role != "tool":
            line = Line(message, step, step.agent if step else "", bool(step and _ends_in_failure(step, message)))
        elif step:
            line = Line(message, step, step.name, went_wrong(step))
        else:
            line = Line(message, None, tools.get(message.tool_call_id, ""), is_error(message.text))
        if message.text or message.tool_requests or line.failed:
            yield line


def _ends_in_failure(step: Step, message: Message) -> bool:
    """A failed tool or agent has a line of its own for that, apart from what was asked or answered."""
    return step.failed and (step.kind == "llm" or not (message.text or message.tool_requests))


def _outdated(dataset: Dataset, record: SessionRecord, whole: Session, judged: list[Row]) -> Callable[[Row], str]:
    """Gives why a judged score may not hold any more. A new revision alone is no reason, as a new risk makes one."""
    earlier = {row.identity for row in judged if row.value is not None and row.revision < record.revision}
    mark = judged_marks(dataset.database, [whole.id]).get(whole.id) if earlier else None
    if mark and mark.content and whole.steps and "expired" not in (record.partial, whole.partial):
        changed = mark.content != content_hash(whole)
    else:
        changed = any(row.level == "session" and row.time < to_datetime(record.end) for row in judged)

    def why(row: Row) -> str:
        if failure := row.details.get("stale"):
            return f"it is an earlier score, since judging the session again failed: {failure}"
        return "the session has changed since it was judged" if changed and row.identity in earlier else ""

    return why
