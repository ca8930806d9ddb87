"""The same stages without a server: files or stored sessions in, revisions out."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from otelmetrics.config.settings import Settings
from otelmetrics.dialects import Normalizer
from otelmetrics.dialects.dimensions import check_names
from otelmetrics.dialects.hash_key import with_hash_key
from otelmetrics.ingest.otlp import Decoded
from otelmetrics.judges.cache import ReplyCache
from otelmetrics.judges.job import judge_stored
from otelmetrics.metrics import Scorer
from otelmetrics.model.archive import Revision
from otelmetrics.model.span import Part
from otelmetrics.outcomes.storage import Outcome, write_outcomes
from otelmetrics.risk.job import learn
from otelmetrics.risk.untaught import Untaught
from otelmetrics.sessions.buffer import SessionBuffer
from otelmetrics.signals.detector import Detector
from otelmetrics.signals.later import remember_disabled
from otelmetrics.sinks.delivery import SetAside
from otelmetrics.store.archive import StoreArchive
from otelmetrics.store.database import Database
from otelmetrics.store.deletion import erase_pending
from otelmetrics.store.opening import scratch_store
from otelmetrics.store.scheduled import write_scheduled

BYTES_AN_INSERT = 16 << 20
SESSIONS_A_BATCH = 500
SCOPES_NAMED = 20


@dataclass
class Tally:
    """What the input held, so that the user can be told why a result is thin."""

    spans: int = 0
    understood: int = 0  # as a model, tool, agent or retrieval span
    rejected: int = 0
    scopes: set[str] = field(default_factory=set)  # the instrumentation of the others


def new_buffer(database: Database, settings: Settings, scorer: Scorer | None = None) -> SessionBuffer:
    scorer = scorer or Scorer(settings.metrics)
    check_names(settings, (metric.name for metric in scorer.metrics))
    score = Untaught(Detector(settings, scorer)).score
    idle, limits = settings.session_idle, settings.limits
    return SessionBuffer(StoreArchive(database), score, idle=idle, limits=limits, watched=scorer.watched)


def normalise(requests: Iterable[Decoded], settings: Settings, tally: Tally | None = None) -> Iterator[Part]:
    normalizer, tally = Normalizer(with_hash_key(settings)), tally or Tally()
    for decoded in requests:
        parts = normalizer.parts(decoded.request, decoded.rejected)
        tally.rejected += decoded.rejected.total()
        for part in parts:
            others = [span.scope for span in part.spans if span.kind == "other"]
            tally.spans += len(part.spans)
            tally.understood += len(part.spans) - len(others)
            if len(tally.scopes) < SCOPES_NAMED:
                tally.scopes.update(others)
            yield part


def load(database: Database, settings: Settings, parts: Iterable[Part]) -> Iterator[Revision]:
    """Stores the parts. The caller writes each revision before it asks for the next."""
    buffer = new_buffer(database, settings)
    remember_disabled(database, settings.signals)
    batch, size = [], 0
    for part in parts:
        batch.append(encoded := part.encoded)
        size += len(encoded)
        if size >= BYTES_AN_INSERT:
            buffer.add(batch, 0)
            batch, size = [], 0
            if buffer.size > settings.limits.buffer_bytes:
                yield from _close_all(buffer)
    buffer.add(batch, 0)
    yield from _close_all(buffer)


def in_batches(session_ids: Sequence[str]) -> Iterator[Sequence[str]]:
    """Small enough to load whole."""
    return (session_ids[start : start + SESSIONS_A_BATCH] for start in range(0, len(session_ids), SESSIONS_A_BATCH))


def recompute(database: Database, settings: Settings, session_ids: Sequence[str]) -> Iterator[Revision]:
    buffer = new_buffer(database, settings)
    return (buffer.recompute(batch, 0) for batch in in_batches(session_ids))


def delete(database: Database, settings: Settings, session_ids: Sequence[str]) -> Iterator[Revision]:
    StoreArchive(database).mark_deleted(session_ids)
    return recompute(database, settings, session_ids)


def erase(database: Database, settings: Settings) -> None:
    """Takes what was deleted off the disk."""

    def forget(ids: set[str]) -> None:
        SetAside(settings.data_dir / "set-aside").forget(ids)
        ReplyCache(settings).forget(ids)

    erase_pending(database, forget)


@contextmanager
def scratch_analysis(settings: Settings, parts: Iterable[Part], outcomes: Iterable[Outcome] = ()) -> Iterator[Database]:
    """A temporary store that holds the parts and their final rows, so that files are read as a server's data is."""
    with scratch_store() as database:
        for revision in load(database, settings, parts):
            StoreArchive(database).write(revision)
        write_outcomes(database, outcomes)
        learn(database, settings)
        for rows in judge_stored(database, settings):
            write_scheduled(database, rows)
        yield database


def _close_all(buffer: SessionBuffer) -> Iterator[Revision]:
    while revision := buffer.refresh(0, close_all=True):
        yield revision
