"""Final rows are a function of the set of spans and log records."""

import random
from itertools import pairwise

import pytest
from msgspec.structs import replace

from otelmetrics.store.opening import scratch_store
from tests.buffer.replica import IDLE, NOON, Replica
from tests.spans import agent, chat, log, logs_request, request, span, tool


def traffic(copy):
    """One request a span, for sessions that each hold a trap. Copies share nothing."""
    base, service = 100 * copy, f"shop-{copy}"

    def each(*spans, scope="framework"):
        return [request(one, service=service, scope=scope) for one in spans]

    a, b, inner = (f"{name}-{copy}" for name in ("a", "b", "delegate"))
    return [
        # The id is on the root alone, a delegate claims another, and one call is described twice.
        *each(
            agent(1, "triage", trace=base + 1, session=a, end=20),
            chat(2, (100, 10), trace=base + 1, parent=1, user="Where is my order?"),
            chat(3, (100, 10), trace=base + 1, parent=2, start=2.1, end=2.4),
            tool(4, trace=base + 1, parent=1, arguments="{}", error="down"),
            agent(5, "billing", trace=base + 1, parent=1, session=inner, end=9),
            chat(6, (200, 20), trace=base + 1, parent=5, session=inner),
        ),
        # A later turn with its answer in a log record, two differing copies of a span, and a plain trace.
        *each(chat(30, (300, 30), trace=base + 2, session=a), span(40, trace=base + 3, session=a)),
        *each(chat(30, None, trace=base + 2, session=a, end=30.2)),
        logs_request(log("gen_ai.choice", {"message": {"content": "Shipped."}}, span=30, trace=base + 2)),
        # A lone span that matches one session, one that matches two, and two that match only each other.
        *each(chat(30, (300, 30), trace=base + 4), chat(50, (7, 7), trace=base + 5), scope="sdk"),
        *each(chat(50, (7, 7), trace=base + 6, session=a), chat(50, (7, 7), trace=base + 7, session=b)),
        *each(chat(60, (9, 9), trace=base + 8)),
        *each(chat(60, (9, 9), trace=base + 9, start=60.1), scope="sdk"),
        # A span that looks lone until its root comes, and a trace that is no session.
        *each(chat(6, (200, 20), trace=base + 10, parent=70), agent(70, trace=base + 10, session=b), scope="sdk"),
        *each(span(80, trace=base + 11)),
    ]


COPIES = 12  # each meets an order of its own, for the price of one run
REQUESTS = [each for copy in range(COPIES) for each in traffic(copy)]


def without_revisions(rows):
    return {identity: replace(row, revision=0) for identity, row in rows.items()}


@pytest.fixture(scope="module")
def undisturbed(embedded_engine):
    with scratch_store() as database:
        replica = Replica(database)
        replica.store(*REQUESTS)
        replica.flush()
        return without_revisions(replica.rows())


def test_the_undisturbed_run_is_right(undisturbed):
    def values(metric):
        rows = (row for row in undisturbed.values() if (row.level, row.service) == ("session", "shop-0"))
        return {row.session_id: row.value for row in rows if row.metric == metric}

    ambiguous, pair = f"{5:032x}", f"{8:032x}"
    assert values("span_count") == {"a-0": 10, "b-0": 3, ambiguous: 1, pair: 2}
    assert values("input_tokens") == {"a-0": 607, "b-0": 207, ambiguous: 7, pair: 9}


def seeds(quick):
    return [pytest.param(seed, marks=[] if seed < quick else pytest.mark.long) for seed in range(2 * quick)]


def batches(dice, count):
    arriving = REQUESTS + dice.sample(REQUESTS, len(REQUESTS) // 4)
    dice.shuffle(arriving)
    cuts = [0, *sorted(dice.sample(range(1, len(arriving)), count - 1)), len(arriving)]
    return [arriving[start:end] for start, end in pairwise(cuts)]


@pytest.mark.parametrize("seed", seeds(quick=2))
def test_any_order_batching_repetition_and_lateness_gives_the_same_rows(database, undisturbed, seed):
    dice = random.Random(seed)
    replica = Replica(database, open_sessions=dice.choice([5, 1000]))
    for batch in batches(dice, 10):
        replica.store(*batch)
        replica.tick(dice.choice([1, 1, IDLE, 30 * IDLE]))
    replica.tick(30 * IDLE)
    replica.tick(30 * IDLE)

    stored = replica.rows()
    assert without_revisions(stored) == undisturbed
    assert replica.published() == stored
    assert replica.buffer.open_sessions == replica.buffer.size == 0
    assert replica.sweep() == []


@pytest.mark.parametrize("crashes", [0, 0.2])
@pytest.mark.parametrize("seed", seeds(quick=1))
def test_replicas_that_race_with_wrong_clocks_converge(database, undisturbed, seed, crashes):
    random.seed(seed)  # for the revisions
    dice, messages = random.Random(seed), []

    def new_replica():
        return Replica(database, messages=messages, wall=NOON + dice.randint(-600, 600) * 10**9)

    replicas = [new_replica(), new_replica()]
    arriving = batches(dice, 12)
    while arriving:
        revisions = []
        for number, replica in enumerate(replicas):  # each looks before the other has written
            replica.store(*arriving.pop())
            replica.now += dice.choice([1, IDLE])
            revisions.append((number, replica.buffer.refresh(replica.now)))
        for number, revision in revisions:
            if dice.random() < crashes:
                replicas[number] = new_replica()
            elif revision:
                replicas[number].write(revision)
    for replica in replicas:
        replica.flush()
    replicas[0].sweep()

    assert without_revisions(replicas[0].rows()) == undisturbed
    # A replica that loses a race and then dies cannot retract the provisional rows that only it knew of.
    published = {identity: row for identity, row in replicas[0].published().items() if row.final or not crashes}
    assert published == replicas[0].rows()
    assert replicas[0].sweep() == []
