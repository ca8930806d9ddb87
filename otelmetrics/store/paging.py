"""What the listings share: time ranges and cursors."""

import base64
from datetime import UTC, datetime
from typing import Any

from msgspec import DecodeError, json

from otelmetrics.model.errors import UserError


def time_range(since: datetime | None, until: datetime | None) -> tuple[list[str], dict[str, Any]]:
    """Conditions on a `time` column, with their parameters. `until` is exclusive, and a time with no zone is UTC."""
    conditions, parameters = [], {}
    for name, operator, time in (("since", ">=", since), ("until", "<", until)):
        if time:
            conditions.append(f"time {operator} fromUnixTimestamp64Micro(toInt64(%({name})s))")
            parameters[name] = round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1e6)
    return conditions, parameters


def encode_cursor(position: object) -> str:
    return base64.urlsafe_b64encode(json.encode(position)).decode()


def decode_cursor(cursor: str, shape: Any) -> Any:
    try:
        return json.decode(base64.urlsafe_b64decode(cursor), type=shape)
    except (ValueError, DecodeError):
        raise UserError("cursor: not one that this route gave") from None
