"""A session buffer on a real store, with a clock that the test moves."""

from math import inf

from otelmetrics.alerts.series import SessionCounters
from otelmetrics.config.limits import LimitSettings
from otelmetrics.config.metrics import MetricSettings
from otelmetrics.config.settings import Settings
from otelmetrics.metrics import Scorer
from otelmetrics.query.dataset import Dataset
from otelmetrics.query.rows import RowQuery, read_rows
from otelmetrics.query.terms import EVERYTHING
from otelmetrics.risk.untaught import Untaught
from otelmetrics.sessions.buffer import SessionBuffer
from otelmetrics.signals.detector import Detector
from otelmetrics.sinks.races import Unconfirmed
from otelmetrics.store.archive import StoreArchive
from otelmetrics.store.deletion import erase_pending
from otelmetrics.store.sweep import stranded_traces, unsettled_traces
from tests.spans import EPOCH, parts_of

IDLE = 15
NOON = EPOCH + 3600 * 10**9


SCORER = Scorer(MetricSettings())


def dataset_of(database, **settings):
    return Dataset(database, Settings(**settings), SCORER)


class Replica:
    def __init__(self, database, *, messages=None, wall=NOON, metrics=None, **limits):
        self.database = database
        self.archive = StoreArchive(database)
        self.messages = [] if messages is None else messages  # what Kafka would get
        self.now = 0
        self.unconfirmed, self.counters = Unconfirmed(self.archive), SessionCounters(100)
        settings = Settings(metrics=metrics or {})
        score = Untaught(Detector(settings, Scorer(settings.metrics))).score
        self.buffer = SessionBuffer(
            self.archive, score, idle=IDLE, limits=LimitSettings(**limits), wall_clock=lambda: wall
        )

    def store(self, *items):
        self.buffer.add([part.encoded for part in parts_of(*items)], self.now)

    def hurry(self, *items):
        if revision := self.buffer.hurry([part.encoded for part in parts_of(*items)], self.now):
            self.write(revision)

    def send(self, *items):
        self.store(*items)
        self.tick()

    def tick(self, seconds=1, close_all=False):
        self.now += seconds
        while revision := self.buffer.refresh(self.now, close_all=close_all):
            self.write(revision)
        self.confirm()

    def flush(self):
        self.tick(close_all=True)

    def sweep(self, close_all=True):
        trace_ids, _ = unsettled_traces(self.database, 0)
        self.buffer.revisit(trace_ids)
        self.buffer.revisit(stranded_traces(self.database, 0), doubted=True)
        self.tick(close_all=close_all)
        return trace_ids

    def write(self, revision):
        self.messages += revision.retractions() + [
            row for about, own in revision.groups(final=True) for row in about.rows(own)
        ]
        self.archive.write(revision)
        self.unconfirmed.add(revision, self.now)
        if revision.erased_sessions or revision.erased_traces:
            erase_pending(self.database, lambda ids: None)

    def confirm(self):
        for revision in self.unconfirmed.confirm(inf):
            self.messages += revision.retractions()
            self.messages += [row for about, own in revision.groups(final=False) for row in about.rows(own)]
            self.counters.count(revision)

    def rows(self, session_id=None, **filters):
        wanted = RowQuery(EVERYTHING.having(session_id=session_id), **filters)
        return {row.identity: row for row in read_rows(dataset_of(self.database), wanted)}

    def sessions(self, metric="span_count"):
        return {row.session_id: row for row in self.rows(level="session", metric=metric).values()}

    def values(self, metric="span_count"):
        return {session_id: row.value for session_id, row in self.sessions(metric).items()}

    def published(self):
        latest = {row.identity: row for row in sorted(self.messages, key=lambda row: row.revision)}
        return {identity: row for identity, row in latest.items() if row.status != "retracted"}
