from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from time import time_ns

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelmetrics.demo.app import send_traffic
from otelmetrics.model.errors import UserError
from otelmetrics.sessions.build import build_session
from tests.spans import traces_of


@pytest.fixture
def receiver():
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append(ExportTraceServiceRequest.FromString(body))
            self.send_response(200 if (self.path, self.headers["Token"]) == ("/v1/traces", "open") else 401)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_traffic_is_that_of_a_whole_app(receiver, seed):
    url, requests = receiver
    session_ids = send_traffic(url, headers={"Token": "open"}, seed=seed)

    by_session = defaultdict(list)
    for trace in traces_of(*requests):
        by_session[trace.session_id].append(trace)
    sessions = {name: build_session(name, traces) for name, traces in by_session.items()}

    assert sorted(sessions) == session_ids
    assert all(each.input and each.output and each.end < time_ns() for each in sessions.values())
    assert {each.service_version for each in sessions.values()} == {"1.4.0", "1.5.0"}
    assert all(each.dimensions.keys() == {"environment", "version", "user", "tenant"} for each in sessions.values())
    assert all(0 < call.span.ttft_ms < call.span.duration_ms for each in sessions.values() for call in each.llm_calls)


def test_a_refusal_is_reported(receiver):
    with pytest.raises(UserError, match="could not export"):
        send_traffic(receiver[0], sessions=3)
