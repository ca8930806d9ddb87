from pathlib import Path

import msgspec
import pytest

from otelmetrics.metrics import catalog
from otelmetrics.model.errors import UserError
from tests.metrics.made import by_name, llm, scorer, session, tool

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin" / "support_metrics.py"


def write(folder, body="return 1", name="mine", options="", file="own.py"):
    path = folder / file
    path.write_text(
        "from otelmetrics.metrics import Unknown, Value, metric\n"
        f"@metric({name!r}, description='Mine.', {options})\n"
        f"def compute(subject):\n    {body}\n"
    )
    return str(path)


def test_the_example():
    scores = scorer(plugins=[str(EXAMPLE)]).score(session(llm(), tool(ms=2_500), output="Sorry, no."))
    assert by_name(scores.session)["apologised"].value == 1
    assert "slow_tool" not in by_name(scores.spans[0])
    assert (by_name(scores.spans[1])["slow_tool"].value, by_name(scores.spans[1])["slow_tool"].label) == (1, "search")


def test_a_module_serves_each_scorer_that_names_it_and_no_other(tmp_path, monkeypatch):
    write(tmp_path, file="own_by_module.py")
    monkeypatch.syspath_prepend(tmp_path)
    for _ in range(2):
        assert "mine" in by_name(scorer(plugins=["own_by_module"]).score(session(llm())).session)
    assert "mine" not in {each.name for each in scorer().metrics + catalog()}


@pytest.mark.parametrize("target", ["own_installed", "own_installed:compute"])
def test_an_entry_point(tmp_path, monkeypatch, target):
    write(tmp_path, file="own_installed.py")
    (info := tmp_path / "own-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: own\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[otelmetrics.metrics]\nown = {target}\n")
    monkeypatch.syspath_prepend(tmp_path)
    for plugins in ([], ["own_installed"]):
        assert [each.name for each in scorer(plugins=plugins).metrics].count("mine") == 1


def test_a_plugin_runs_on_each_agents_share(tmp_path):
    plugin = write(tmp_path, "return Value(1, label=subject.agent)", options="per_agent=True")
    assert by_name(scorer(plugins=[plugin]).score(session(llm())).agents["a"])["mine"].label == "a"


def test_a_plugin_file_may_use_its_own_globals_and_dataclasses(tmp_path):
    path = Path(write(tmp_path, "return Limit(SEVEN).value"))
    extra = "import dataclasses\nSEVEN = 7\n@dataclasses.dataclass\nclass Limit:\n    value: 'int'\n"
    path.write_text("\ufeff" + path.read_text() + extra, newline="\r\n")
    assert by_name(scorer(plugins=[str(path)]).score(session(llm())).session)["mine"].value == 7


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return 1 / 0", "ZeroDivisionError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("raise ValueError('\\ud83e\\n' * 999)", "ValueError"),
        ("return float('nan')", "nan"),
        ("return Value(float('inf'))", "inf"),
        ("return '3'", "must be a number"),
        ("return Value(1, {'x': object()})", "unsupported"),
        ("return Value(1, [1])", "Expected `object"),
        ("return Value(1, label='\\ud83e')", "surrogates"),
        ("return Unknown(5)", "Expected `str`"),
        ("return Value(1, {'x': 'y' * 10**6})", "limit"),
    ],
)
def test_a_failing_metric_gives_an_error_and_stops_no_other(tmp_path, body, reason):
    good = write(tmp_path, name="later", file="later.py")
    scores = scorer(plugins=[write(tmp_path, body), good]).score(session(llm()))
    results = by_name(msgspec.json.decode(msgspec.json.encode(scores), type=type(scores)).session)
    assert (results["mine"].status, results["mine"].value) == ("error", None)
    assert reason in results["mine"].reason
    assert results["llm_calls"].value == results["later"].value == 1


def test_absurd_usage_fails_only_the_metrics_that_read_it():
    results = by_name(scorer().score(session(llm(10**400, 1))).session)
    assert (results["input_tokens"].status, results["output_tokens"].value) == ("error", 1)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"body": "return ("}, "failed to load: SyntaxError"),
        ({"name": "cost_usd"}, "already has a session metric cost_usd"),
        ({"name": "two words"}, "metric name"),
        ({"options": "level='population'"}, "level must be"),
        ({"options": "better='more'"}, "better must be"),
    ],
)
def test_a_bad_plugin_is_refused_in_one_line(tmp_path, fields, message):
    with pytest.raises(UserError, match=message) as refusal:
        scorer(plugins=[write(tmp_path, **fields)])
    assert "\n" not in str(refusal.value)


def test_missing_empty_and_clashing_plugins_are_refused(tmp_path):
    clashing = [write(tmp_path), write(tmp_path, file="again.py")]
    for plugins, message in [
        (["no_such_module"], "failed"),
        (["no.py"], "failed"),
        (["json"], "no metric"),
        (clashing, "already"),
    ]:
        with pytest.raises(UserError, match=message):
            scorer(plugins=plugins)
