"""Trajectories, evaluation runs and their comparison."""

import asyncio
import logging
from typing import Annotated, Literal

from fastapi import APIRouter, BackgroundTasks, HTTPException, Query, Request, Response
from msgspec import Struct, structs
from pydantic import BeforeValidator, Field

from otelmetrics.api.common import Running, Time, replies, reply, takes
from otelmetrics.config.section import Section
from otelmetrics.config.validation import validated
from otelmetrics.evals.collect import collect_run, sessions_of_run
from otelmetrics.evals.compare import ALPHA, compare
from otelmetrics.evals.comparison import Comparison
from otelmetrics.evals.figures import narrowed
from otelmetrics.evals.gate import check_gate
from otelmetrics.evals.gate_file import Gate, listed
from otelmetrics.evals.judging import configured_metrics, judge_run
from otelmetrics.evals.junit import junit_xml
from otelmetrics.evals.layout import run_document
from otelmetrics.evals.names import RunNames
from otelmetrics.evals.run import Run, RunSummary, decide
from otelmetrics.evals.storage import list_runs, load_run, save_run
from otelmetrics.evals.trajectory import Trajectory, to_request
from otelmetrics.ingest.otlp import Body
from otelmetrics.model.errors import Overloaded, StoreError, UserError
from otelmetrics.query import terms
from otelmetrics.query.names import Names
from otelmetrics.query.parse import parse_query
from otelmetrics.render.markdown import markdown
from otelmetrics.service import Service
from otelmetrics.stats.sizes import MIN_CHANGE

log = logging.getLogger(__name__)
router = APIRouter(prefix="/api/v1", tags=["evaluations"])

RUNS_AT_ONCE = 4
_RETRY = {"Retry-After": "5"}
_under_way: set[str] = set()


class Posted(Struct):
    session_id: str


class RunPage(Struct):
    runs: list[RunSummary]
    next: str | None


class RunRequest(Section):
    name: str = Field("", max_length=200)
    service: str | None = None
    version: str | None = None
    where: Annotated[list[str], BeforeValidator(listed)] = Field([], description="Such as tenant=acme or cost_usd>1")
    since: Time = None
    until: Time = None
    session_ids: list[str] | None = Field(None, min_length=1, max_length=10_000)
    gate: Gate | None = None

    def query(self) -> terms.Query:
        ids = self.session_ids and tuple(self.session_ids)
        query = parse_query(where=self.where, since=self.since, until=self.until)
        return query.having(service=self.service, version=self.version, session_id=ids or None)


@router.post("/trajectories", responses=replies(Posted), openapi_extra=takes(Trajectory))
async def post_trajectory(running: Running, request: Request) -> Response:
    """A conversation from an app without OpenTelemetry. It becomes a session, as durably as spans do."""
    trajectory = await asyncio.to_thread(validated, await request.body(), Trajectory)
    if not (attributes := running.settings.telemetry.session_attributes):
        raise UserError("a trajectory needs telemetry.session_attributes to name at least one attribute")
    spans = await asyncio.to_thread(to_request, trajectory, attributes[0])
    try:
        await running.accept(Body(spans.SerializeToString(), "traces"))
    except Overloaded:
        raise HTTPException(503, "the processor is overloaded", _RETRY) from None
    return reply(Posted(trajectory.id))


@router.post("/runs", status_code=202, responses={202: replies(Run)[200]}, openapi_extra=takes(RunRequest))
async def start_run(running: Running, request: Request, background: BackgroundTasks) -> Response:
    """Closes the chosen sessions and evaluates them. Read the run until its status is no longer `running`."""
    asked = await asyncio.to_thread(_read_request, running, await request.body())
    if len(_under_way) >= RUNS_AT_ONCE:
        raise HTTPException(429, f"{RUNS_AT_ONCE} runs are under way", _RETRY)
    run = Run(name=asked.name, source="store", status="running")
    _under_way.add(run.id)
    try:
        await asyncio.to_thread(save_run, running.database, run)
    except BaseException:
        _under_way.discard(run.id)
        raise
    background.add_task(_carry_out, running, asked, run)
    return reply(run, 202)


@router.get("/runs", responses=replies(RunPage))
def get_runs(
    running: Running, limit: Annotated[int, Query(ge=1, le=1000)] = 100, cursor: str | None = None
) -> Response:
    """Runs without their cases, the latest first."""
    found = list_runs(running.database, limit=limit + 1, before=cursor)
    return reply(RunPage(found[:limit], found[limit - 1].id if len(found) > limit else None))


@router.get("/runs/{run_id}", responses=replies(Run))
def get_run(running: Running, run_id: str, format: Literal["json", "junit", "markdown"] = "json") -> Response:
    """One run, with its checks and cases."""
    run = stored_run(running, run_id)
    if format == "junit":
        return Response(junit_xml(run), media_type="application/xml")
    return reply(run) if format == "json" else Response(markdown(run_document(run)), media_type="text/markdown")


@router.get("/comparison", responses=replies(Comparison))
def get_comparison(
    running: Running,
    baseline: str,
    candidate: str,
    where: Annotated[list[str] | None, Query(description="Such as tenant=acme or cost_usd>1")] = None,
    metric: Annotated[list[str] | None, Query()] = None,
    alpha: float = ALPHA,
    min_change: float = MIN_CHANGE,
) -> Response:
    """Whether one stored run is worse or better than another."""
    conditions, known = parse_query(where=where or ()).where, Names(running.settings, running.scorer)
    saved = (stored_run(running, each) for each in (baseline, candidate))
    old, new = (narrowed(run, conditions, RunNames(known, run)) for run in saved)
    return reply(
        compare(old, new, RunNames(known), where=conditions, metrics=metric or (), alpha=alpha, min_change=min_change)
    )


def stored_run(running: Service, run_id: str) -> Run:
    if run := load_run(running.database, run_id):
        return run
    raise HTTPException(404, "No run has this id. It may have expired.")


def _read_request(running: Service, body: bytes) -> RunRequest:
    dataset = running.dataset()
    asked = validated(body or b"{}", RunRequest, RunNames(dataset))
    dataset.check(asked.query())
    return asked


async def _carry_out(running: Service, asked: RunRequest, begun: Run) -> None:
    run = structs.replace(begun, status="failed", error="the server stopped before the run was complete", passed=False)
    try:
        await running.catch_up()
        found = await asyncio.to_thread(sessions_of_run, running.dataset(), asked.query())
        if not asked.where and (absent := set(asked.session_ids or ()) - set(found)):
            raise UserError(f"{len(absent):,} of the named sessions were not found, such as {min(absent)[:200]}")
        await running.processor.close(found)
        run = await asyncio.to_thread(_evaluate, running, asked, begun)
    except UserError as error:
        run.error = str(error)
    except Exception:
        log.exception("Run %s failed", run.id)
        run.error = "the run failed; the server's log has the cause"
    finally:
        _under_way.discard(run.id)
        try:
            await asyncio.to_thread(save_run, running.database, run)
        except StoreError as error:
            log.warning("Run %s could not be stored: %r", run.id, str(error))


def _evaluate(running: Service, asked: RunRequest, begun: Run) -> Run:
    dataset, query, settings = running.dataset(), asked.query(), running.settings
    run, names = collect_run(dataset, query, Run(id=begun.id, name=begun.name, source="store")), RunNames(dataset)
    if not run.cases:
        raise UserError("there are no sessions")
    judged = names.judged(asked.gate.names()) if asked.gate else configured_metrics(settings)
    judge_run(dataset.database, settings, running.judging.judge, run, judged)
    if asked.gate:
        decide(run, check_gate(run, asked.gate, names, query, dataset))
    return run
