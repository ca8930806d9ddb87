"""One server for all these tests. It has a judge, and samples nothing, so only a request sets that to work."""

import json

import pytest

from tests.llm import Llm
from tests.mce.traffic import SERVER_KEY, TRAFFIC
from tests.server import Server

PLUGIN = """
from otelmetrics import metric

@metric("SpanCounter", unit="spans", description="Spans in the session.")
def span_counter(session):
    return len(session.steps)
"""


@pytest.fixture(scope="package")
def models():
    with Llm() as own, Llm() as allowed:
        yield own, allowed


@pytest.fixture
def judge_model(models):
    for model in models:
        model.requests.clear()
        model.score, model.answer = 0.75, lambda sent: None
    return models[0]


@pytest.fixture(scope="package")
def server(tmp_path_factory, models):
    own, allowed = models
    folder = tmp_path_factory.mktemp("mce")
    (plugin := folder / "span_counter.py").write_text(PLUGIN)
    judge = {"model": "mock", "url": own.url, "api_key": SERVER_KEY, "allowed_urls": [allowed.url]}
    judge |= {"sample": 0, "always_above": {}, "retries": 0, "cache_entries": 0}
    (config := folder / "config.yaml").write_text(json.dumps({"judge": judge, "metrics": {"plugins": [str(plugin)]}}))
    with Server(folder, "--config", config) as running:
        running.send(*TRAFFIC)
        running.flush()
        yield running


@pytest.fixture
def post(server):
    def send(metrics, ids=None, batch=None, judge=None, **options):
        body = {
            "metrics": metrics,
            "data_fetching_infos": {"session_ids": ids, "batch_config": batch},
            "llm_judge_config": judge,
            "metric_options": options,
        }
        return server.client.post("/mce/compute_metrics", json=body)

    return send


@pytest.fixture
def compute(post):
    return lambda *arguments, **options: post(*arguments, **options).raise_for_status().json()["results"]
