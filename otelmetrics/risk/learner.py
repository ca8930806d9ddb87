"""Trains each service's model when its outcomes have changed, and gives stored sessions the risk that it finds."""

import logging
import time
from collections.abc import Iterator, Sequence
from math import inf
from typing import TYPE_CHECKING

from msgspec import json, structs
from xxhash import xxh3_64_hexdigest

from otelmetrics.config.settings import Settings
from otelmetrics.metrics import Scorer
from otelmetrics.model.archive import retracted
from otelmetrics.model.records import SessionRecord
from otelmetrics.model.row import FAILURE_RISK, Result, Row
from otelmetrics.model.session import Session
from otelmetrics.query.dataset import Dataset
from otelmetrics.render.wording import printable
from otelmetrics.risk import storage
from otelmetrics.risk.features import features_of
from otelmetrics.risk.model import Lesson, Model, Weights, key
from otelmetrics.risk.storage import Rescored, Waiting
from otelmetrics.risk.untaught import Untaught
from otelmetrics.sessions.reading import read_sessions
from otelmetrics.signals.detector import Detector
from otelmetrics.store.archive import StoreArchive
from otelmetrics.store.database import Database
from otelmetrics.store.deletion import ask_to_erase

if TYPE_CHECKING:
    from otelmetrics.risk.vectors import Learned

log = logging.getLogger(__name__)

# With few outcomes, few folds make the test a matter of luck. With many, many folds only cost time.
FEW_OUTCOMES, FOLDS_OF_FEW, FOLDS = 1000, 20, 5
SESSIONS_A_READ = 250
SESSIONS_A_QUERY = 10_000
# A model is trained again once this share of its outcomes has changed, or any has and it is this old.
CHANGED_SHARE, OLD_SECONDS = 0.1, 24 * 3600


class Learner:
    def __init__(self, database: Database, settings: Settings, scorer: Scorer) -> None:
        self._database, self._settings, self._scorer = database, settings, scorer
        self._untaught = Untaught(Detector(settings, scorer))
        self._done: storage.Stamp | None = None

    def work(self, seconds: float = inf) -> Iterator[list[Row]]:
        """In short steps, each with the rows that are about to change. Scoring stops after about `seconds`."""
        stamp, options = storage.stamp(self._database), self._settings.risk
        may_learn = options.learn and stamp.outcomes >= options.min_outcomes
        if stamp == self._done or not (may_learn or stamp.models):
            return
        dataset, models = Dataset(self._database, self._settings, self._scorer), storage.read_models(self._database)
        lessons = storage.lessons_by_service(dataset) if may_learn else {}
        lessons = {service: own for service, own in lessons.items() if len(own) >= options.min_outcomes}
        for service in sorted({*lessons, *models}):
            own, old = lessons.get(service, []), models.get(service)
            erased = old is not None and self._lost_to_erasure(old, own)
            if not old or erased or _is_outdated(old, own):
                models[service] = _new_model(service, own)
                yield from self._train(models[service], own, erased)
        finished = True
        for model in models.values():  # each has its share of the time, so a busy service starves no other
            deadline = time.monotonic() + seconds / len(models)
            yield from self._score(dataset, model, deadline)
            finished &= time.monotonic() < deadline
        self._done = stamp if finished else None

    def _lost_to_erasure(self, model: Model, lessons: list[Lesson]) -> bool:
        lost = set(model.taught).difference(key(each.session_id) for each in lessons)
        return bool(lost) and storage.deleted_since(self._database, model.trained)

    def _train(self, model: Model, lessons: list[Lesson], erased: bool) -> Iterator[list[Row]]:
        weights: Weights | None = None
        if lessons:
            from otelmetrics.risk.training import Example, train
            from otelmetrics.risk.vectors import hashed

            examples = {}
            told = {each.session_id: (each, fold) for each, fold in zip(lessons, model.folds, strict=True)}
            for batch in _batches(list(told)):
                for record, session in read_sessions(self._database, batch):
                    if session.steps:
                        (lesson, fold), seen = told[session.id], hashed(features_of(session, record.signals))
                        by_signals = self._untaught.risk(session, record.signals).value or 0
                        examples[session.id] = Example(seen, lesson.failed, lesson.case, fold, by_signals)
                yield []
            weights = train(model, [examples[each] for each in sorted(examples)])
        storage.write_model(self._database, model, weights, erase_earlier=erased)
        log.info("The failure_risk of %s %s", printable(model.service[:200]), model.summary)

    def _score(self, dataset: Dataset, model: Model, deadline: float) -> Iterator[list[Row]]:
        learned, seen = None, set[str]()  # a replica may be slow to show what was written
        while waiting := {
            each.session_id: each
            for each in storage.waiting(dataset, model, SESSIONS_A_QUERY)
            if each.session_id not in seen
        }:
            if model.used and not learned:
                from otelmetrics.risk.vectors import Learned

                if not (weights := storage.read_weights(self._database, model)):
                    return
                learned = Learned(model, weights)
            seen.update(waiting)
            for batch in _batches(list(waiting)):
                records = [
                    _rescored(record, self._risk(record, session, model, learned), waiting[session.id])
                    for record, session in read_sessions(self._database, batch)
                    if record.revision == waiting[session.id].revision
                ]
                yield from self._write(records)
                if time.monotonic() >= deadline:
                    return

    def _risk(self, record: SessionRecord, session: Session, model: Model, learned: "Learned | None") -> Result:
        if not session.steps:
            gone = Result(FAILURE_RISK, "score", None, "unknown", "the session's spans have expired")
            risk = next((each for each in record.results if each.metric == FAILURE_RISK), gone)
        elif learned:
            risk = learned.risk(session.id, features_of(session, record.signals))
        else:
            risk = self._untaught.risk(session, record.signals)
        return structs.replace(risk, details=_marked(risk, model.id if learned else ""))

    def _write(self, records: list[Rescored]) -> Iterator[list[Row]]:
        """Whoever deleted a session meanwhile may have erased it before this wrote it again."""
        yield [row for record in records for row in record.rows(FAILURE_RISK)]
        storage.write_rescored(self._database, records)
        deleted = StoreArchive(self._database).deleted([mark.trace_id for each in records for mark in each.traces])
        if gone := [each for each in records if any(mark.trace_id in deleted for mark in each.traces)]:
            ask_to_erase(self._database, (), list(deleted))
            yield [retracted(row, row.revision + 1) for record in gone for row in record.rows(FAILURE_RISK)]


def _new_model(service: str, lessons: list[Lesson]) -> Model:
    """All runs of a case are in one fold, and no outcome has a say in which."""
    count = FOLDS_OF_FEW if len(lessons) <= FEW_OUTCOMES else FOLDS
    folds = {case: place % count for place, case in enumerate(sorted({each.case for each in lessons}))}
    return Model(
        service=service,
        id=xxh3_64_hexdigest(json.encode(lessons)),
        trained=int(time.time()),
        summary="comes from signals: it has too few outcomes, or learning is off",
        taught=[key(each.session_id) for each in lessons],
        failed=[each.failed for each in lessons],
        folds=[folds[each.case] for each in lessons],
    )


def _is_outdated(model: Model, lessons: list[Lesson]) -> bool:
    taught = set(zip(model.taught, model.failed, strict=True))
    changed = len(taught ^ {(key(each.session_id), each.failed) for each in lessons})
    return changed > 0 and (changed >= CHANGED_SHARE * len(taught) or time.time() - model.trained >= OLD_SECONDS)


def _marked(risk: Result, model_id: str) -> dict[str, object]:
    details = {name: value for name, value in (risk.details or {}).items() if name != "model"}
    return details | {"model": model_id} if model_id else details


def _rescored(record: SessionRecord, risk: Result, waiting: Waiting) -> Rescored:
    """Its revision is only one higher, so whatever the stream has written meanwhile wins."""
    new = Rescored(**structs.asdict(record), stored=waiting.arrived)
    new.results = [*(each for each in record.results if each.metric != FAILURE_RISK), risk]
    new.revision += 1
    new.follow(record)
    return new


def _batches(session_ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (session_ids[first : first + SESSIONS_A_READ] for first in range(0, len(session_ids), SESSIONS_A_READ))
