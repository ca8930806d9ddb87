"""A real OpenTelemetry Collector in front of us."""

import json
import subprocess
from contextlib import contextmanager

import httpx
import pytest
import yaml
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from tests.kafka import ROOT
from tests.ports import free_address
from tests.scale.traffic import analyzed, assert_stored, shuffled_requests
from tests.server import Server, eventually

ANSWER = "This answer came as a log record."
COLLECTOR = ROOT / ".tools/collector/otelcol"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not COLLECTOR.exists(), reason="run scripts/build-collector first")]


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    """Spans, and log records that hold the only copy of one conversation's last answer."""
    requests = shuffled_requests(sessions=12, count=8)
    logs = answer_as_log(requests)
    return [*requests, logs], analyzed([*requests, logs], tmp_path_factory.mktemp("traffic"))


def answer_as_log(requests):
    spans = (span for each in requests for r in each.resource_spans for s in r.scope_spans for span in s.spans)
    call = max((span for span in spans if span.name.startswith("chat")), key=lambda span: span.start_time_unix_nano)
    logs = ExportLogsServiceRequest()
    record = logs.resource_logs.add().scope_logs.add().log_records.add()
    record.event_name = "gen_ai.client.inference.operation.details"
    record.trace_id, record.span_id, record.time_unix_nano = call.trace_id, call.span_id, call.end_time_unix_nano
    messages = [{"role": "assistant", "parts": [{"type": "text", "content": ANSWER}]}]
    record.attributes.add(key="gen_ai.output.messages").value.string_value = json.dumps(messages)
    del call.attributes[[attribute.key for attribute in call.attributes].index("gen_ai.output.messages")]
    return logs


@contextmanager
def collector(folder, exporter, options):
    """Yields a function that sends it a request."""
    address, pipeline = free_address(), {"receivers": ["otlp"], "exporters": [exporter]}
    config = {
        "receivers": {"otlp": {"protocols": {"http": {"endpoint": address}}}},
        "exporters": {exporter: options},
        "service": {"pipelines": {"traces": pipeline, "logs": pipeline}, "telemetry": {"metrics": {"level": "none"}}},
    }
    (folder / "collector.yaml").write_text(yaml.safe_dump(config))

    def send(request):
        url = f"http://{address}/v1/{'logs' if hasattr(request, 'resource_logs') else 'traces'}"
        headers = {"Content-Type": "application/x-protobuf"}
        client.post(url, content=request.SerializeToString(), headers=headers).raise_for_status()

    with (
        httpx.Client(transport=httpx.HTTPTransport(retries=7), trust_env=False) as client,
        subprocess.Popen([COLLECTOR, "--config", folder / "collector.yaml"]) as process,
    ):
        try:
            yield send
        finally:
            process.kill()


def assert_arrives(traffic, send, server):
    requests, expected = traffic
    for request in requests:
        send(request)
    assert_stored(server, expected)
    latest = server.client.get("/api/v1/sessions").json()["sessions"][0]["session_id"]
    eventually(lambda: server.client.get(f"/api/v1/sessions/{latest}").json()["output"] == ANSWER)


@pytest.mark.parametrize(("exporter", "encoding"), [("otlp_grpc", None), ("otlp_http", "proto"), ("otlp_http", "json")])
def test_its_otlp_exporters_give_the_rows_of_analyze(traffic, tmp_path, exporter, encoding):
    with Server(tmp_path, "--session-idle", 1) as server:
        http = {"endpoint": f"http://{server.http}", "encoding": encoding}
        grpc = {"endpoint": server.grpc, "tls": {"insecure": True}}
        with collector(tmp_path, exporter, http if encoding else grpc) as send:
            assert_arrives(traffic, send, server)


@pytest.mark.parametrize(("encoding", "compression"), [("otlp_proto", "zstd"), ("otlp_json", "snappy")])
def test_its_kafka_exporter_gives_the_rows_of_analyze(traffic, tmp_path, broker, clickhouse_url, encoding, compression):
    broker.start()
    options = {
        "brokers": [broker.address],
        "traces": {"encoding": encoding},
        "logs": {"encoding": encoding},
        "partition_traces_by_id": encoding == "otlp_proto",
        "producer": {"required_acks": "all", "compression": compression},
    }
    flags = ("--role", "worker", "--kafka", broker.address, "--clickhouse", clickhouse_url, "--session-idle", 1)
    with Server(tmp_path, *flags) as worker, collector(tmp_path, "kafka", options) as send:
        assert_arrives(traffic, send, worker)
