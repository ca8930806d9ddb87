"""One `compute_metrics` request. It blocks, on the store and on the judge."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from otelmetrics.judges import Judge, judge_session
from otelmetrics.mce import items
from otelmetrics.mce.catalog import Catalog, MceMetric
from otelmetrics.mce.choosing import choose_sessions
from otelmetrics.mce.request import MAX_SESSIONS, BatchConfig, ComputeRequest, JudgeConfig, MetricOptions, Selection
from otelmetrics.mce.results import Computed, FailedMetric, ReplyItem, by_entity, by_level
from otelmetrics.model.errors import UserError
from otelmetrics.model.row import Row
from otelmetrics.model.session import Session
from otelmetrics.service import Service
from otelmetrics.sessions.reading import read_sessions

DEFAULT_SESSIONS = 50
DEFAULT_PERIOD = timedelta(days=7)
MAX_JUDGED_SESSIONS = 50
MAX_SPANS = 100_000
SESSIONS_A_READ = 25

Scored = tuple[Session, list[Row]]


def compute(service: Service, request: ComputeRequest) -> tuple[Computed, list[Scored]]:
    """The reply, and the judge's scores if they are to be stored."""
    options = request.metric_options or MetricOptions()
    levels = set[str](options.computation_level or ["session"])
    metrics, found = _named(Catalog(service.scorer, service.settings.judge), request.metrics)
    of_sessions = [metric for metric in metrics if metric.ours.level != "population" and metric.applies_at(levels)]
    judged = [metric.ours.name for metric in of_sessions if metric.judged]
    ids = _choose(service, request.data_fetching_infos)
    if judged and len(ids) > MAX_JUDGED_SESSIONS:
        raise UserError(f"a request may have {MAX_JUDGED_SESSIONS} sessions judged, and this one selects {len(ids)}")
    judge = _judge(service, request.llm_judge_config) if judged else None

    to_store: list[Scored] = []
    graphs: dict[str, items.Graph] = {}
    services: set[str] = set()
    for sessions in _read(service, ids):
        whole = [session for session in sessions if session.partial != "expired"]
        found += (items.expired(each, o) for each in sessions if each.partial == "expired" for o in of_sessions)
        verdicts = _ask(judge, whole, judged, levels) if judge else {}
        for session in whole:
            rows = verdicts.get(session.id, [])
            own = list(items.of_session(session, service.scorer.score(session), rows, of_sessions, levels))
            found += own
            if options.include_unmatched_spans and any(metric.ours.level == "span" for metric in metrics):
                found += items.unmatched_spans(session, own)
            if options.write_to_db and (scores := [row for row in rows if row.status == "ok"]):
                to_store.append((session, scores))
            graphs[session.id] = frozenset(pairwise(session.moves))
            services.add(session.service)
    if ids:
        found += (
            items.determinism(metric, graphs, services) for metric in metrics if metric.ours.level == "population"
        )

    arrange = by_entity if options.reorg_by_entity else by_level
    results = arrange(found, with_skipped=bool(options.include_unmatched_spans))
    return Computed([metric.name for metric in metrics], results), to_store


def _ask(judge: Judge, sessions: list[Session], names: list[str], levels: set[str]) -> dict[str, list[Row]]:
    def ask(session: Session) -> tuple[str, list[Row]]:
        return session.id, judge_session(judge, session, names, agents="agent" in levels)

    return dict(judge.map(ask, sessions))


def _named(catalog: Catalog, names: list[str]) -> tuple[list[MceMetric], list[ReplyItem]]:
    metrics: dict[str, MceMetric] = {}
    failures: list[ReplyItem] = []
    for name in dict.fromkeys(names):
        try:
            metric = catalog.find(name)
        except UserError as error:
            failures.append(FailedMetric(metric_name=name, aggregation_level="unknown", error_message=str(error)))
        else:
            metrics[metric.name] = metric
    return list(metrics.values()), failures


def _choose(service: Service, selection: Selection) -> list[str]:
    ids, batch = selection.session_ids or [], selection.batch_config or BatchConfig()
    if not (ids or batch.time_range or batch.num_sessions or batch.app_name):
        raise UserError("data_fetching_infos needs session_ids, or a batch_config with something in it")
    since = until = None
    if batch.time_range:
        since, until = batch.time_range.start, batch.time_range.end
        if since > until:
            raise UserError("time_range ends before it starts")
    elif not ids:
        since = datetime.now(UTC) - DEFAULT_PERIOD
    limit = batch.num_sessions or (MAX_SESSIONS if ids else DEFAULT_SESSIONS)
    chosen = choose_sessions(
        service.dataset(), ids=ids, app=batch.app_name or "", since=since, until=until, limit=limit
    )
    spans = sum(each.span_count for each in chosen)
    if spans > MAX_SPANS and len(chosen) > 1:
        raise UserError(f"a request may cover {MAX_SPANS:,} spans, and these sessions have {spans:,}: ask for fewer")
    return [each.session_id for each in chosen]


def _judge(service: Service, own: JudgeConfig | None) -> Judge:
    judge = service.judging.judge.for_mce()
    if own is None or own.is_placeholder:
        return judge
    key = own.LLM_API_KEY.get_secret_value() if own.LLM_API_KEY else None
    return judge.using(model=own.LLM_MODEL_NAME, url=own.LLM_BASE_MODEL_URL, api_key=key)


def _read(service: Service, ids: list[str]) -> Iterator[list[Session]]:
    """A few at a time, in the order given."""
    for first in range(0, len(ids), SESSIONS_A_READ):
        batch = ids[first : first + SESSIONS_A_READ]
        sessions = []
        for record, session in read_sessions(service.database, batch):
            session.partial = record.partial or session.partial
            sessions.append(session)
        yield sorted(sessions, key=lambda session: batch.index(session.id))
