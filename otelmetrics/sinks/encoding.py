"""A row as the value of a Kafka message."""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache

from google.protobuf.timestamp_pb2 import Timestamp
from msgspec import json

from otelmetrics.model.row import Row
from otelmetrics.sinks.otelmetrics_row_pb2 import Row as RowMessage

_to_json = json.Encoder().encode


@lru_cache(maxsize=1)  # neighbouring rows share their time
def _timestamp(time: datetime) -> Timestamp:
    timestamp = Timestamp()
    timestamp.FromDatetime(time)
    return timestamp


def _to_protobuf(row: Row) -> bytes:
    return RowMessage(
        level=row.level,
        metric=row.metric,
        value=row.value,
        unit=row.unit,
        status=row.status,
        reason=row.reason,
        label=row.label,
        details=_to_json(row.details).decode(),
        service=row.service,
        session_id=row.session_id,
        trace_id=row.trace_id,
        span_id=row.span_id,
        agent=row.agent,
        time=_timestamp(row.time),
        final=row.final,
        revision=row.revision,
    ).SerializeToString()


ENCODERS: dict[str, Callable[[Row], bytes]] = {"json": _to_json, "protobuf": _to_protobuf}
