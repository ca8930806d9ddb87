"""Times that a user gives. One with no zone is UTC."""

from datetime import UTC, datetime, timedelta

from otelmetrics.model.records import EPOCH


def zoned(time: datetime) -> datetime:
    return time.replace(tzinfo=time.tzinfo or UTC)


def to_microseconds(time: datetime) -> int:
    return (zoned(time) - EPOCH) // timedelta(microseconds=1)
