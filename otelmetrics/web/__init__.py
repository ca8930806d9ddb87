"""The page on the API port. It is drawn on the server, and has no script and no outside asset."""

from fastapi import Response

from otelmetrics.web import listings, overview, runs, session
from otelmetrics.web.rendering import HEADERS, ICON, STYLESHEET, views

router = views()
for _part in (overview, listings, session, runs):
    router.include_router(_part.router)

_ASSET_HEADERS = HEADERS | {"Cache-Control": "private, max-age=86400"}


@router.get("/page.css")
async def stylesheet() -> Response:
    return Response(STYLESHEET, headers=_ASSET_HEADERS, media_type="text/css")


@router.get("/icon.svg")
async def icon() -> Response:
    return Response(ICON, headers=_ASSET_HEADERS, media_type="image/svg+xml")
