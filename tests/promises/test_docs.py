"""The docs' commands run, their settings load and their links lead somewhere."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from otelmetrics.config.settings import Settings
from otelmetrics.demo.app import record
from tests.kafka import ROOT
from tests.server import COMMAND, json_lines, run
from tests.spans import key_values, logs_request

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = re.compile(r'^otelmetrics (?:[^"\n]|"[^"]*")*', re.MULTILINE)
STAY_UP = ("otelmetrics serve", "otelmetrics mock-llm")


def blocks(language):
    return [found for page in PAGES for found in re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_settings():
    not_templates = (block for block in blocks("yaml") if "{{" not in block)
    documents = [each for each in map(yaml.safe_load, not_templates) if isinstance(each, dict)]
    configs = [each for each in documents if each.keys() <= Settings.model_fields.keys()]
    assert len(configs) > 5
    for config in configs:
        Settings.model_validate(
            config | ({"kafka": config["kafka"] | {"password": "x", "tls_ca": None}} if "kafka" in config else {})
        )


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a line in a folder that has the files and the store that the docs speak of."""
    folder = tmp_path_factory.mktemp("docs")
    lines = []
    for seed, version in enumerate(("1.4", "1.5")):
        spans = encode_spans(record(20, seed=seed)[1])
        spans.resource_spans[0].resource.attributes.extend(key_values({"service.version": version}))
        lines.append(json.dumps(MessageToDict(spans)) + "\n")
    for name in ("traces.jsonl", "traces/all.jsonl", "exports/all.jsonl"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("".join(lines))
    (folder / "logs.jsonl").write_text(json.dumps(MessageToDict(logs_request())))
    (folder / "examples").symlink_to(ROOT / "examples")
    env = {"OTELMETRICS_DATA_DIR": str(folder / "data"), "PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}"}
    run("import", folder / "traces.jsonl", env=env).check_returncode()
    sessions = json_lines("query", "SELECT session_id, tool_errors = 0 AS success FROM sessions", env=env)
    (folder / "outcomes.csv").write_text(
        "session_id,success\n" + "".join("{session_id},{success}\n".format_map(each) for each in sessions)
    )
    return lambda line: subprocess.run(
        line, shell=True, cwd=folder, env=os.environ | env, capture_output=True, text=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("line", [line for block in blocks("sh") for line in COMMANDS.findall(block)])
def test_commands(shell, line):
    done = shell(f"{line} --help" if line.startswith(STAY_UP) else line)  # that still checks the flags
    may_fail = line.startswith("otelmetrics gate")  # the sample has a retry storm
    assert done.returncode == 0 or (may_fail and done.returncode == 1 and "FAIL" in done.stdout), done.stderr
    assert "Traceback" not in done.stderr
