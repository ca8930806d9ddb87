"""Has the judge score what a run needs and the store lacks. The scores go into the run, and not into the store."""

from collections.abc import Sequence

from otelmetrics.config.settings import Settings
from otelmetrics.evals.collect import add_judged
from otelmetrics.evals.run import Case, Problem, Run, summarise
from otelmetrics.judges import Judge, find_metric, judge_session, judged_metrics
from otelmetrics.judges.backlog import draw, in_sample
from otelmetrics.model.row import Row
from otelmetrics.model.session import Session
from otelmetrics.model.signal import problem_id
from otelmetrics.query.names import HAS_PROBLEM
from otelmetrics.sessions.reading import read_sessions
from otelmetrics.signals.later import low_score
from otelmetrics.store.database import Database

SESSIONS_A_READ = 100


def with_judge(settings: Settings, **changes: object) -> Settings:
    return settings.model_copy(update={"judge": settings.judge.model_copy(update=changes)})


def configured_metrics(settings: Settings) -> list[str]:
    """For a run that names none. Those of spans are left out, since each span would cost a call."""
    return [metric.name for metric in judged_metrics(settings.judge) if metric.level == "session"]


def judge_run(database: Database, settings: Settings, judge: Judge, run: Run, metrics: Sequence[str]) -> None:
    """It keeps to `judge.sample`."""
    if not judge.model:
        return
    for name in metrics:
        find_metric(name, settings.judge)  # an adapter's library may be missing
    cases = {case.session_id: case for case in run.cases if _lacking(case, metrics)}
    sampled = sorted((each for each in cases if in_sample(each, settings.judge)), key=draw)

    def score(session: Session) -> tuple[Case, list[Row]]:
        case = cases[session.id]
        return case, judge_session(judge, session, _lacking(case, metrics))

    for start in range(0, len(sampled), SESSIONS_A_READ):
        stored = read_sessions(database, sampled[start : start + SESSIONS_A_READ])
        whole = [each for record, each in stored if record.final and "expired" not in (record.partial, each.partial)]
        for case, rows in judge.map(score, sorted(whole, key=lambda session: draw(session.id))):
            for row in rows:
                case.errors.pop(row.metric, None)
                case.samples.pop(row.metric, None)
            add_judged(run, case, rows)
            _add_low_scores(case, rows, settings.signals.disabled)
    summarise(run)


def _add_low_scores(case: Case, rows: list[Row], disabled: Sequence[str]) -> None:
    """As the view `later_signals` would, had the rows been stored."""
    kind = low_score.name
    for metric in sorted({row.metric for row in rows if "signal" in row.details}):
        if kind not in disabled and f"{kind}:{metric}" not in disabled:
            serious = any(row.details.get("signal") == "serious" for row in rows if row.metric == metric)
            title = f"The judge gives a bad {metric}"
            case.problems.append(Problem(problem_id(case.service, kind, metric, ""), kind, metric, title, serious))
            if serious and HAS_PROBLEM in case.values:
                case.values[HAS_PROBLEM] = 1.0


def _lacking(case: Case, metrics: Sequence[str]) -> list[str]:
    return [name for name in metrics if case.readings(name) is None and name not in case.unknown]
