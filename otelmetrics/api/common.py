"""What the routes share."""

import asyncio
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from msgspec import json
from pydantic import BaseModel
from starlette.convertors import PathConvertor, register_url_convertor

from otelmetrics.pipeline.service import Service

STORE_WAIT_SECONDS = 5
SCHEMAS: dict[str, Any] = {}


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # an id may hold slashes and line breaks


register_url_convertor("text", _AnyText())


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    if not service.store_ready.is_set():
        try:
            await asyncio.wait_for(service.store_ready.wait(), STORE_WAIT_SECONDS)
        except TimeoutError:
            raise HTTPException(503, "ClickHouse has not been reached yet") from None
    return service


Running = Annotated[Service, Depends(_service)]


def takes(body: type[BaseModel]) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its body itself, so as to name each fault in one line."""
    schema = body.model_json_schema(ref_template="#/components/schemas/{model}")
    SCHEMAS.update(schema.pop("$defs", {}))
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def reply(body: object, status: int = 200) -> Response:
    return Response(json.encode(body), status, media_type="application/json")


def replies(body: type) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for OpenAPI. FastAPI cannot describe a msgspec struct by itself."""
    (schema,), components = json.schema_components([body], ref_template="#/components/schemas/{name}")
    SCHEMAS.update(components)
    return {200: {"content": {"application/json": {"schema": schema}}}}
