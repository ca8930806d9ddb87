"""Probes and Prometheus series."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from otelmetrics.health import REGISTRY

router = APIRouter(tags=["health"], default_response_class=PlainTextResponse)
PROBES = ("/healthz", "/readyz")


@router.get("/healthz")
async def alive() -> str:
    """The process is running."""
    return "ok\n"


@router.get("/readyz")
async def ready(request: Request) -> Response:
    """Spans can be accepted. An outage of a sink does not change this."""
    if request.app.state.service.inbox.ready and not request.app.state.stopping.is_set():
        return PlainTextResponse("ok\n")
    return PlainTextResponse("not ready\n", 503)


@router.get("/metrics")
async def prometheus() -> Response:
    """Series for Prometheus."""
    return Response(generate_latest(REGISTRY), media_type=CONTENT_TYPE_PLAIN_0_0_4)
