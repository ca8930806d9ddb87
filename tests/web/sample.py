"""What the page's tests look at: the demo's traffic, awkward sessions, a judge's rows and two runs."""

import time
from datetime import UTC, datetime

from otelmetrics.config.settings import Settings
from otelmetrics.demo.app import send_traffic
from otelmetrics.evals.run import Case, Check, Run, decide
from otelmetrics.evals.storage import save_run
from otelmetrics.model.row import Row
from otelmetrics.store.opening import open_store
from otelmetrics.store.scheduled import write_scheduled
from otelmetrics.web.rendering import link
from tests.spans import EPOCH, agent, chat, request, tool
from tests.web import desk

TOKEN = "open-sesame"
MARKUP = """"'></pre></title></svg><script>document.title='ran'</script><img src=x onerror=alert(1)>{{ 7 * 7 }}"""
ODD_IDS = ["..", "a/b?c=d&e#f", "50% +x", "line\r\nbreak\t", "nul\0", "日本語 🙂", "\u202eback", "it's \\ %(id)s", " "]
LONG_SPANS = 450
TABS = ("timeline", "conversation", "graph", "metrics", "judge")
VIEWS = [
    "./",
    "sessions",
    "alerts",
    "report",
    "connect",
    "runs",
    "run?id=2-after",
    "compare?baseline=1-before&candidate=2-after",
    link("./", service=MARKUP),
    link("sessions", q=MARKUP),
    *(link("session", id=MARKUP, tab=tab) for tab in TABS),
]


def fill(server):
    """Gives the ids of the demo's sessions."""
    demo = send_traffic(f"http://{server.http}")
    now = time.time() - EPOCH / 1e9 - 900
    server.send(
        request(*marked_up(now), service=MARKUP, resource={"service.version": MARKUP}),
        request(
            *(chat(1, (n, n), session=id, trace=10 + n, start=now, user=f"odd {n}") for n, id in enumerate(ODD_IDS))
        ),
        request(chat(1, model="home-made", session="unpriced", trace=2, start=now), service="unpriced"),
        request(*long_session(LONG_SPANS, now)),
    )
    desk.send_sessions(server)
    server.flush()
    settings = Settings(data_dir=server.data_dir)
    with open_store(settings) as database:
        desk.judge_and_resume(server, database)
        desk.store_alerts(database)
        desk.store_runs(database)
        write_scheduled(database, judged())
        for run in runs(demo):
            save_run(database, run)
    return demo


def marked_up(start):
    own = {"session": MARKUP, "parent": 1}
    yield agent(1, MARKUP, session=MARKUP, start=start, end=start + 9)
    yield chat(2, model=MARKUP, user=MARKUP, answer=MARKUP, start=start + 1, **own)
    for number in range(3, 8):
        yield tool(number, MARKUP, arguments=MARKUP, error=MARKUP, start=start + number, **own)


def long_session(spans, start, session="long"):
    """One agent and its calls, of which the last fails."""
    yield agent(1, "worker", session=session, trace=3, start=start, end=start + spans / 100 + 1)
    for number in range(2, spans + 1):
        place = {"trace": 3, "parent": 1, "start": start + number / 100, "end": start + (number + 1) / 100}
        if number % 2:
            yield chat(number, user="Go on", answer=f"Step {number}", **place)
        else:
            error = "the last call failed" if number >= spans - 1 else None
            yield tool(number, f"tool_{number % 60}", arguments=f'{{"n": {number}}}', result="ok", error=error, **place)


def judged():
    about = {"session_id": MARKUP, "service": MARKUP, "time": datetime.now(UTC), "unit": "score", "revision": 1}
    span = {"trace_id": f"{1:032x}", "span_id": f"{3:016x}"}
    return [
        Row(level="session", metric="relevance", value=0.25, reason=f"Off topic. {MARKUP}", label=MARKUP, **about),
        Row(level="session", metric="groundedness", value=None, status="error", reason="the model timed out", **about),
        Row(level="span", metric="tool_utilization_accuracy", value=0.5, reason="A fair try.", **span, **about),
    ]


def runs(session_ids):
    """The second costs three times as much, and fails a case."""
    for run_id, name, factor in (("1-before", "release 1", 1), ("2-after", MARKUP, 3)):
        cases = [
            Case(
                session_id=session_id,
                name=f"case {number}",
                output="Done.",
                values={"cost_usd": factor * (number + 10) / 1000, "score": 90, "tool_calls": 2},
                unknown={"latency_ms": "no turn has usable times"},
                status="pass",
            )
            for number, session_id in enumerate([*session_ids[:9], "never-stored"])
        ]
        if factor > 1:
            cases[-1].status, cases[-1].reason, cases[-1].output = "fail", MARKUP, MARKUP
        cost = factor * 0.0145
        run = Run(id=run_id, name=name, source="suite", sessions=len(cases), cases=cases, means={"cost_usd": cost})
        decide(run, [Check(name="cost_usd <= 0.02", passed=cost <= 0.02, actual=cost, unit="usd")])
        yield run
