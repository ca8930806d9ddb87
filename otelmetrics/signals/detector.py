"""Runs every signal over one session, and files what they find under problems."""

import logging
from collections.abc import Iterable

from otelmetrics.config.settings import Settings
from otelmetrics.metrics import Scorer
from otelmetrics.metrics.time_budget import TooSlow
from otelmetrics.model.errors import UserError
from otelmetrics.model.row import Scores
from otelmetrics.model.session import Session
from otelmetrics.model.signal import Signal, SignalKind, SignalRecord, problem_id
from otelmetrics.render.wording import did_you_mean, printable
from otelmetrics.signals import answers, errors, later, limits, loops
from otelmetrics.signals.context import Context

log = logging.getLogger(__name__)

BUILT_IN = [
    each
    for family in (errors, loops, answers, limits, later)
    for each in vars(family).values()
    if isinstance(each, SignalKind)
]
MAX_PROBLEMS = 20  # of one session
MAX_SUBJECT = 100


class Detector:
    def __init__(self, settings: Settings, scorer: Scorer) -> None:
        self._scorer, self._context = scorer, Context(settings, scorer.pricing)
        self._disabled = set(settings.signals.disabled)
        self._broken: set[str] = set()
        self.kinds = BUILT_IN + scorer.signal_plugins
        self._enabled = [(kind, kind.find) for kind in self.kinds if kind.find and kind.name not in self._disabled]
        names = [kind.name for kind in self.kinds]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise UserError(f"a plugin declares the signal {twice}, and there is one of that name already")
        for name in sorted({each.partition(":")[0] for each in self._disabled} - {*names}):
            hint = did_you_mean(name, names, f"there are {', '.join(names)}")
            raise UserError(f"setting signals.disabled: there is no signal {name[:100]!r}{hint}")

    def score(self, session: Session) -> Scores:
        """Its metrics, and then its signals, which need the costs."""
        scores = self._scorer.score(session)
        scores.signals, scores.examined = self.detect(session)
        return scores

    def detect(self, session: Session) -> tuple[list[SignalRecord], bool]:
        """Also whether every signal could be asked, without which finding none does not mean that all is well."""
        found: list[tuple[SignalKind, Signal]] = []
        whole = True
        for kind, find in self._enabled:
            try:
                if signals := [*find(session, self._context)]:
                    found += [(kind, each) for each in signals]
            except TooSlow:  # which has been logged
                whole = False
            except (Exception, SystemExit):
                whole = False
                if kind.name not in self._broken:
                    self._broken.add(kind.name)
                    log.exception("Signal %s failed, first on session %r", kind.name, session.id[:200])
        if not found:
            return [], whole
        found = [(kind, each) for kind, each in found if f"{kind.name}:{each.subject}" not in self._disabled]
        explained = {id(each.step) for _, each in found if each.serious and not each.unless}
        return _filed(session, (pair for pair in found if id(pair[1].unless) not in explained)), whole


def _filed(session: Session, found: Iterable[tuple[SignalKind, Signal]]) -> list[SignalRecord]:
    records: dict[tuple[str, str, str], SignalRecord] = {}
    for kind, each in sorted(found, key=lambda pair: (not pair[1].serious, pair[1].step.span.start)):
        span, subject = each.step.span, each.subject[:MAX_SUBJECT]
        key, start = (kind.name, subject, each.message), span.start or session.start
        if (record := records.get(key)) is None:
            if len(records) == MAX_PROBLEMS:
                continue
            title = printable(kind.title.replace("{subject}", subject) + f": {each.message}" * bool(each.message))
            about = problem_id(session.service, *key), kind.name, subject, title, each.serious
            record = records[key] = SignalRecord(*about, [], span.trace_id, span.span_id, start, start)
        record.first, record.last = min(record.first, start), max(record.last, start)
        if each.serious:  # what no agent owns, such as the request that ran them, is everyone's
            agents = [each.step.agent] if each.step.agent else [share.agent for share in session.agents]
            record.agents = list(dict.fromkeys(record.agents + agents))
    return list(records.values())
