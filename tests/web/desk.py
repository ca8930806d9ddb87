"""A help desk of three days ago, which the default period leaves out: its sessions, alerts and runs."""

import time
from datetime import UTC, datetime, timedelta

from otelmetrics.alerts.storage import Alert, write_alerts
from otelmetrics.evals.run import Case, Problem, Run, summarise
from otelmetrics.evals.storage import save_run
from otelmetrics.judges.backlog import Judged, mark_judged
from otelmetrics.judges.revising import content_hash
from otelmetrics.model.row import Row
from otelmetrics.sessions.reading import read_sessions
from otelmetrics.store.scheduled import write_scheduled
from tests.spans import EPOCH, agent, chat, request, tool

DESK = {"service": "desk", "period": "7d"}
THEN = datetime.now(UTC) - timedelta(days=3)
START = THEN.timestamp() - EPOCH / 1e9
TURNS = ["Hello there", "My blue kettle leaks badly", "Thanks and goodbye"]
CASES = 70


def send_sessions(server):
    spans = [*two_agents(), *(turn("three-turns", 110 + n, n, said) for n, said in enumerate(TURNS))]
    spans += (turn(session, 120 + n, 0, "Where is my parcel?") for n, session in enumerate(("resumed", "judged")))
    server.send(request(*spans, service="desk", resource={"tenant.id": "acme"}))


def turn(session, trace, minute, said):
    return chat(1, user=said, answer="I see.", session=session, trace=trace, start=START + 60 * minute)


def two_agents():
    """Triage hands over to refunds, whose one tool fails and whose other answers with an error."""

    def at(second, parent):
        return {"trace": 100, "start": START + second, "parent": parent, "session": "two-agents"}

    yield agent(1, "triage", end=START + 9, **at(0, 0))
    yield chat(2, (10_000, 100), model="gpt-4o", user="Refund order 17", answer="Over to refunds.", **at(1, 1))
    yield agent(3, "refunds", end=START + 8, **at(2, 1))
    yield tool(4, "find_order", arguments='{"id": 17}', result='{"error": "no such order"}', **at(3, 3))
    yield tool(5, "pay_back", arguments='{"id": 17}', error="the bank is closed", **at(4, 3))
    yield chat(6, (30_000, 100), model="gpt-4o", user="Refund order 17", answer="I could not refund it.", **at(5, 3))


def judge_and_resume(server, database):
    """Two sessions get a score. Then one goes on while the judge is down, and each new try is an error."""
    rows = []
    for record, session in read_sessions(database, ["resumed", "judged"]):
        about = {"level": "session", "session_id": session.id, "time": THEN, "revision": time.time_ns() // 1000}
        rows.append(Row(metric="relevance", value=0.75, reason="On topic.", **about))
        mark_judged(database, [Judged(session.id, record.revision, content_hash(session))])
    about |= {"session_id": "resumed", "value": None, "status": "error", "reason": "the judge is down"}
    write_scheduled(database, rows + [Row(metric=f"rubric_{n}", **about) for n in range(23)])
    server.send(request(turn("resumed", 130, 5, "It has come"), service="desk", resource={"tenant.id": "acme"}))
    server.flush()


def store_alerts(database):
    """363, of which the only critical one is far from the latest."""

    def alert(number, rule, message, severity="warning", level="session", metric="cost_usd", **more):
        fields = {"rule": rule, "message": message, "severity": severity, "level": level, "metric": metric} | more
        when = THEN - timedelta(minutes=number)
        return Alert(id=f"desk-{number}", time=when, service="desk", value=1, threshold=0, **fields)

    alerts = [alert(n, "costly", "cost_usd is 0.102, rule: above 0.1", session_id="two-agents") for n in range(361)]
    drift = "total_tokens went from 980 to 2.2e+03 (drift is 1, rule: above 0)"
    alerts.append(alert(361, "drift", drift, level="population", metric="drift", dimensions={"tenant": "acme"}))
    span = {"session_id": "two-agents", "trace_id": f"{100:032x}", "span_id": f"{5:016x}"}
    write_alerts(database, [*alerts, alert(362, "bank", "pay_back failed", "critical", **span)])


def store_runs(database):
    """Two of one suite. Every case regresses, one problem is new, one has risen and one is gone."""
    new, risen, gone = (
        Problem(name, "tool_error", name, f"Tool {name} fails", True) for name in ("pay", "find", "ship")
    )
    for run_id, session, score in (("0-doubles-a", "judged", 90), ("0-doubles-b", "two-agents", 40)):
        cases = []
        for number in range(CASES):
            problems = [risen, gone] * (number < 2) if score > 50 else [new] * (number < 9) + [risen] * (number < 60)
            values = {"score": score + number % 5, "has_problem": float(bool(problems))}
            cases.append(Case(session_id=session, name=f"double {number}", values=values, problems=problems))
        run = Run(id=run_id, name="doubles", source="suite", cases=cases, created=THEN - timedelta(minutes=score))
        summarise(run)
        save_run(database, run)
