"""Renders the deployments with their own tools."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
DEPLOY, CHART = ROOT / "deploy", ROOT / "helm/otelmetrics"
REMOTE = {"clickhouse": {"url": "http://clickhouse:8123", "username": "otelmetrics"}}
WITH_KAFKA = REMOTE | {"kafka": {"brokers": "kafka:9092"}}


class Refused(Exception):
    pass


def run_tool(name, *arguments, stdin=None):
    program = shutil.which(name) or shutil.which(ROOT / ".tools" / name / "bin" / name)
    if not program:
        pytest.skip("run scripts/fetch-helm first")
    # Without a cluster to find, Helm asks none.
    environment = os.environ | {"KUBECONFIG": os.devnull}
    done = subprocess.run([program, *arguments], input=stdin, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise Refused(done.stdout + done.stderr)
    return done.stdout


def template(chart, values, release="test"):
    rendered = run_tool("helm", "template", release, chart, "--values", "-", stdin=json.dumps(values))
    return [manifest for manifest in yaml.safe_load_all(rendered) if manifest]


def chart(release="test", **values):
    return template(CHART, {"image": {"repository": "registry.example.com/otelmetrics"}} | values, release)


def app_chart(folder, **values):
    """The example of an app's chart, with ours as its dependency."""
    copy = shutil.copytree(DEPLOY / "kubernetes/app-chart", folder / "app", ignore=shutil.ignore_patterns("charts"))
    run_tool("helm", "package", CHART, "--destination", copy / "charts")
    return template(copy, {"otelmetrics": values})


def plain_sidecar():
    return list(yaml.safe_load_all((DEPLOY / "kubernetes/sidecar.yaml").read_text()))


def compose():
    return json.loads(run_tool("docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json"))


def of_kind(manifests, *kinds):
    return [manifest for manifest in manifests if manifest["kind"] in kinds]


def pods(manifests):
    """Pod templates by the name of their workload."""
    workloads = of_kind(manifests, "Deployment", "StatefulSet")
    return {workload["metadata"]["name"]: workload["spec"]["template"] for workload in workloads}


def our_container(pod):
    containers = pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
    return next(container for container in containers if container["name"] == "otelmetrics")
