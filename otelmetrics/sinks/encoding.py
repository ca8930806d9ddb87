"""A row as the value of a Kafka message."""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache

from google.protobuf.timestamp_pb2 import Timestamp
from msgspec import Raw, Struct, json

from otelmetrics.model.records import About, RowGroup
from otelmetrics.model.row import Result, Row
from otelmetrics.sinks.otelmetrics_row_pb2 import Row as RowMessage

_NULL = Raw(b"null")


class PackedRows(Struct, array_like=True, gc=False):
    """Rows about one thing as they wait in the outbox, in a fifth of the bytes that they take apart."""

    about: About
    results: str
    count: int | None = None  # where only the first of the results are its own


def packed(group: RowGroup) -> PackedRows:
    return PackedRows(group[0], _to_json(group[1]).decode())


class _RawResult(Struct, array_like=True, gc=False):
    """A stored `Result` whose fields stay JSON."""

    metric: Raw
    unit: Raw
    value: Raw
    status: Raw = Raw(b'"ok"')
    reason: Raw = Raw(b'""')
    label: Raw = Raw(b'""')
    details: Raw = _NULL


_to_json = json.Encoder().encode
_split_results = json.Decoder(list[_RawResult]).decode
_decode_results = json.Decoder(list[Result]).decode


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
        dimensions=row.dimensions,
    ).SerializeToString()


def _group_to_json(group: PackedRows) -> list[bytes]:
    """The same as encoding each of its rows, and far faster, since the stored text is only copied."""
    subject = _to_json(group.about)[1:]
    return [
        b"".join((
            b'{"metric":', each.metric, b',"unit":', each.unit, b',"value":', each.value, b',"status":', each.status,
            b',"reason":', each.reason, b',"label":', each.label,
            b',"details":', b"{}" if each.details == _NULL else each.details, b",", subject,
        ))
        for each in _split_results(group.results)[: group.count]
    ]  # fmt: skip


def _group_to_protobuf(group: PackedRows) -> list[bytes]:
    return list(map(_to_protobuf, group.about.rows(_decode_results(group.results)[: group.count])))


ENCODERS: dict[str, tuple[Callable[[Row], bytes], Callable[[PackedRows], list[bytes]]]] = {
    "json": (_to_json, _group_to_json),
    "protobuf": (_to_protobuf, _group_to_protobuf),
}
