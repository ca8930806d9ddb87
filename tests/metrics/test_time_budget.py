"""In a server's stream, a slow plugin is set aside for a while."""

import threading
import time
from importlib import import_module
from types import SimpleNamespace

import pytest

from otelmetrics.batch import new_buffer
from otelmetrics.config.settings import Settings
from otelmetrics.health import REGISTRY
from otelmetrics.metrics import Scorer, time_budget
from otelmetrics.signals.detector import Detector
from otelmetrics.store.archive import StoreArchive
from tests.metrics.made import by_name, llm, session
from tests.spans import chat, parts_of

PLUGIN = """
from otelmetrics import Signal, metric, signal
from otelmetrics.metrics import time_budget

@metric("dawdles", description="Takes 2 s.")
def dawdles(session):
    time_budget.time.now += 2
    return 1

@metric("quick", description="Takes none.")
def quick(session):
    return 1

@signal("ponders", title="Takes 2.5 s")
def ponders(session):
    yield Signal(session.steps[0])
    time_budget.time.now += 2.5
"""


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(time_budget, "time", clock)
    return clock


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "slow.py").write_text(PLUGIN)
    return Settings(metrics={"plugins": [str(tmp_path / "slow.py")]})


def rests(name):
    return REGISTRY.get_sample_value("otelmetrics_slow_plugins_total", {"name": name})


def test_a_slow_metric_or_signal_rests_says_why_and_comes_back(clock, settings, caplog):
    score = Detector(settings, Scorer(settings.metrics).within_budget()).score
    before = rests("metric dawdles"), rests("signal ponders")
    scores = [score(session(llm())) for _ in range(50)]
    assert clock.now == 2 * (2 + 2.5)
    assert [by_name(each.session)["dawdles"].status for each in scores] == ["ok"] * 2 + ["error"] * 48
    assert [each.examined for each in scores] == [True] * 2 + [False] * 48
    assert "metrics.plugin_seconds" in by_name(scores[-1].session)["dawdles"].reason
    assert by_name(scores[-1].session)["quick"].value == 1
    assert (rests("metric dawdles"), rests("signal ponders")) == (before[0] + 1, before[1] + 1)
    assert len(caplog.records) == 2

    clock.now += 61
    later = score(session(llm()))
    assert (by_name(later.session)["dawdles"].value, later.examined) == (1, True)


def test_one_that_keeps_to_its_budget_and_one_outside_the_stream_always_run(clock, settings):
    whole = Scorer(settings.metrics)
    budgeted = whole.within_budget()
    for _ in range(5):
        clock.now += 10
        for scorer in (budgeted, whole, whole):
            assert by_name(scorer.score(session(llm())).session)["dawdles"].value == 1


STUCK = """
import threading
from otelmetrics import metric

gate, calls = threading.Event(), []

@metric("stuck", description="Waits at the gate.")
def stuck(session):
    calls.append(session.id)
    return gate.wait()

@metric("quick", description="Takes none.")
def quick(session):
    calls.append("quick")
    return 1
"""


def test_a_call_that_never_returns_is_left_behind_and_its_session_gets_the_other_rows(database, tmp_path, monkeypatch):
    monkeypatch.setattr(time_budget, "REST_SECONDS", 0)
    monkeypatch.setattr(time_budget, "REST_TIMES", 0)
    (tmp_path / "stuck_at_a_gate.py").write_text(STUCK)
    monkeypatch.syspath_prepend(tmp_path)
    plugin = import_module("stuck_at_a_gate")
    settings = Settings(metrics={"plugins": [plugin.__name__], "plugin_seconds": 0.3})
    buffer = new_buffer(database, settings, Scorer(settings.metrics).within_budget())

    def scored(trace):
        buffer.add([part.encoded for part in parts_of(chat(1, trace=trace, session=f"s{trace}"))], 0)
        revision = buffer.refresh(0)
        StoreArchive(database).write(revision)
        (record,) = revision.sessions
        return [by_name(record.results)[name].value for name in ("stuck", "quick", "llm_calls")]

    assert [scored(1), scored(2)] == [[None, 1, 1]] * 2
    (left,) = (each for each in threading.enumerate() if each.name == "plugins" and each.is_alive())
    plugin.gate.set()
    left.join()
    assert plugin.calls == ["s1", "quick", "quick"]  # the thread that was left did nothing more

    monkeypatch.setattr(time_budget, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 60))
    assert scored(3) == [1, 1, 1]
