"""The demo app's spans as requests, and the rows that an undisturbed run makes of them."""

import random

import msgspec
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from otelmetrics.demo.app import record
from otelmetrics.model.row import Row
from tests.kafka import latest_rows
from tests.server import eventually, json_lines


def shuffled_requests(sessions, count):
    """Each trace is spread over requests that are near each other, and each session over many."""
    rng, (_, spans) = random.Random(1), record(sessions, seed=1)
    places = {span.context.trace_id: rng.uniform(0, count) for span in spans}
    spans = sorted(spans, key=lambda span: rng.gauss(places[span.context.trace_id], 3))
    size = -(-len(spans) // count)
    return [encode_spans(spans[start : start + size]) for start in range(0, len(spans), size)]


def by_identity(rows):
    rows = msgspec.convert(rows, list[Row])
    return {row.identity: row for row in rows if row.level != "population"}


def without_revisions(rows):
    return {identity: msgspec.structs.replace(row, revision=0) for identity, row in rows.items()}


def analyzed(requests, folder):
    bodies = [request.SerializeToString() for request in requests]
    (folder / "traces.binpb").write_bytes(b"".join(len(body).to_bytes(4) + body for body in bodies))
    rows = without_revisions(by_identity(json_lines("analyze", folder / "traces.binpb")))
    assert {row.level for row in rows.values()} == {"span", "agent", "session"}
    return rows


def assert_settles(actual, expected, seconds=90):
    """Waits for two sets of rows to agree, and otherwise shows a few that differ."""

    def differences():
        left, right = actual(), expected()
        return [
            (left.get(key), right.get(key)) for key in left.keys() | right.keys() if left.get(key) != right.get(key)
        ]

    try:
        eventually(lambda: not differences(), seconds)
    except AssertionError:
        remaining = differences()
        assert not remaining, f"{len(remaining)} rows differ: " + "".join(f"\n{a}\n{b}\n" for a, b in remaining[:5])


def assert_stored(server, expected, seconds=90):
    assert_settles(lambda: without_revisions(by_identity(server.rows())), lambda: expected, seconds)


def assert_kafka_matches_the_store(server, address):
    assert_settles(
        lambda: by_identity(list(latest_rows(address, "otelmetrics.rows").values())), lambda: by_identity(server.rows())
    )
