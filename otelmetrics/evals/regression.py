"""Failures as the tests of a suite, which fail for as long as their problems show."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import yaml

from otelmetrics.batch import in_batches
from otelmetrics.evals.collect import read_cases
from otelmetrics.evals.export import REPEAT, Example, flaw
from otelmetrics.evals.rca import failing
from otelmetrics.evals.run import OPINIONS, Case, Problem, Run
from otelmetrics.model.errors import UserError
from otelmetrics.model.records import SessionRecord
from otelmetrics.model.session import Session
from otelmetrics.query.dataset import Dataset
from otelmetrics.query.names import LATENCY
from otelmetrics.query.sessions import page_sessions
from otelmetrics.query.terms import Query
from otelmetrics.sessions.reading import read_sessions

_LATEST = 200
_HOW = "# otelmetrics suite run FILE --target AGENT, where AGENT is module:function, a URL or a command\n"
NEEDS_JUDGE = (
    "Spans alone cannot tell whether every test passes, so the suite needs a judge: review its expected answers."
)


@dataclass
class Replay:
    case: Case
    questions: list[str]  # up to the one that went wrong
    problems: list[Problem]  # those that must not show again


def regression_suite(dataset: Dataset, query: Query, limit: int = 20) -> str:
    """The YAML of a suite, from the latest failures that the query selects. Raises `UserError` if there is none."""
    ids = [each.session_id for each in page_sessions(dataset, query, _LATEST)[0]]
    run, left_out = Run(source="store"), Counter[str]()
    read_cases(dataset, query.having(session_id=(*ids, "")), run, ids)
    found = list(islice(replays(failing(run, query), query, dataset, left_out), limit))
    return suite_text(
        found, [Example(each.case, "") for each in found], left_out, dataset.settings.telemetry.answer_schema
    )


def replays(cases: Sequence[Case], query: Query, dataset: Dataset | None, left_out: Counter[str]) -> Iterator[Replay]:
    """With no dataset, as for a saved run, only a session's first question is known."""
    seen = set()
    by_id = {case.session_id: case for case in cases}
    for ids in in_batches(list(by_id)):
        read = read_sessions(dataset.database, ids) if dataset else ()
        stored = {record.session_id: (record, session) for record, session in read}
        for case in map(by_id.__getitem__, ids):
            problems = _meant(case, query)
            if case.session_id in stored:
                questions, why = _asked(*stored[case.session_id], problems)
            else:
                several = len(case.samples.get(LATENCY, ())) > 1
                questions, why = (
                    [case.input],
                    several * "a saved run has one of its turns: export from files or the store",
                )
            key = (*questions, *(each.identity(case.service) for each in problems))
            if why := why or flaw(questions) or REPEAT * (key in seen):
                left_out[why] += 1
            else:
                seen.add(key)
                yield Replay(case, questions, [each for each in problems if each.kind not in OPINIONS])


def _meant(case: Case, query: Query) -> list[Problem]:
    """Those that the query names, else the gravest."""
    named = [each for each in query.where if each.name in ("problem", "signal") and each.operator == "=="]
    chosen = [one for one in case.problems if any(each.matches(one.id) or each.matches(one.kind) for each in named)]
    minor = [] if case.status == "fail" else case.problems  # they are not why it failed a suite's check
    return chosen or [each for each in case.problems if each.serious] or minor


def _asked(record: SessionRecord, session: Session, problems: list[Problem]) -> tuple[list[str], str]:
    """What the user said, up to the last of the problems, or else why that cannot be told."""
    if "expired" in (record.partial, session.partial):
        return [], "its spans have expired"
    ids = {each.id for each in problems if each.kind not in OPINIONS}
    spans = {(each.trace_id, each.span_id) for each in record.signals if each.problem in ids}
    places = (
        n for n, turn in enumerate(session.turns, 1) for s in turn.steps if (s.span.trace_id, s.span.span_id) in spans
    )
    questions = []
    # Within one trace, a model may be asked again though no person spoke.
    for _, turns in groupby(session.turns[: max(places, default=None)], lambda turn: turn.steps[0].span.trace_id):
        questions += [text for text, _ in groupby(filter(None, (turn.input for turn in turns)))] or [""]
    return questions, ""


def suite_text(found: Sequence[Replay], answers: Sequence[Example], left_out: Counter[str], schema: object) -> str:
    if not found:
        raise UserError(f"no test can be made: {max(left_out, key=left_out.__getitem__, default='no session failed')}")
    is_judged = any(each.answer for each in answers) or not all(each.problems for each in found)
    document: dict[str, Any] = {} if is_judged else {"criteria": []}
    if schema and any(problem.kind == "invalid_answer" for each in found for problem in each.problems):
        document["schema"] = schema
    document["tests"] = list(map(_test, found, answers))
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
    return _HOW + f"# {NEEDS_JUDGE}\n" * is_judged + text


def _test(replay: Replay, better: Example) -> dict[str, Any]:
    case = replay.case
    parts = (zip(("kind", "subject", "message"), each.identity(case.service), strict=True) for each in replay.problems)
    unwanted = [_given(dict(each)) for each in parts]
    return _given(
        {
            "earlier": replay.questions[:-1],
            "question": replay.questions[-1],
            "expected_answer": better.answer,
            "context": case.context,
            "expect": unwanted and {"no_problems": unwanted},
            "tags": list(dict.fromkeys([*case.tags, "regression"])),
            "metadata": better.origin,
        }
    )


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Only between double quotes does every line break and control character come back as it was."""
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if text.isprintable() else '"')


_Dumper.add_representer(str, _Dumper.represent_text)
