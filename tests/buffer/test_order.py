"""Final rows are a function of the set of spans and log records."""

import random
from collections import Counter
from itertools import pairwise

import pytest
from msgspec.structs import replace

from otelmetrics.store.opening import scratch_store
from tests.buffer.replica import IDLE, NOON, Replica
from tests.spans import agent, chat, log, logs_request, request, span, tool

PROD, STAGING = ({"deployment.environment.name": name} for name in ("prod", "staging"))


def traffic(copy):
    """One request a span, for sessions that each hold a trap. Copies share nothing."""
    base, service = 100 * copy, f"shop-{copy}"

    def each(*spans, scope="framework"):
        return [request(one, service=service, scope=scope) for one in spans]

    a, b, inner, short = (f"{name}-{copy}" for name in ("a", "b", "delegate", "short"))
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
        # One short id in two apps and two environments. The second app has two services, and gets feedback.
        request(chat(1, (1, 1), trace=base + 12, session=short), service=f"first-{copy}", resource=PROD),
        request(chat(2, (2, 1), trace=base + 13, session=short), service=f"first-{copy}", resource=STAGING),
        request(agent(3, trace=base + 14, session=short), service=f"second-{copy}"),
        request(chat(4, (4, 1), trace=base + 14, parent=3), service=f"third-{copy}"),
        request(chat(5, (8, 1), trace=base + 15, session=short), service=f"third-{copy}"),
        request(span(0x10, trace=base + 16, session=short, start=0), service=f"second-{copy}"),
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
    counts = (row for row in undisturbed.values() if (row.level, row.metric) == ("session", "span_count"))
    namesakes = {row.session_id: row.value for row in counts if row.session_id.partition("@")[0] == "short-0"}
    assert namesakes == {"short-0": 1, "short-0@staging": 1, "short-0@second-0": 4}


def seeds(quick):
    return [pytest.param(seed, marks=[] if seed < quick else pytest.mark.long) for seed in range(2 * quick)]


def batches(dice, count):
    arriving = REQUESTS + dice.sample(REQUESTS, len(REQUESTS) // 4)
    dice.shuffle(arriving)
    cuts = [0, *sorted(dice.sample(range(1, len(arriving)), count - 1)), len(arriving)]
    return [arriving[start:end] for start, end in pairwise(cuts)]


@pytest.mark.parametrize("seed", seeds(quick=2))
def test_any_order_batching_repetition_and_lateness_gives_the_same_rows(database, undisturbed, seed, monkeypatch):
    monkeypatch.setattr("otelmetrics.sessions.window.LONG_SESSION", 2)
    dice = random.Random(seed)
    replica = Replica(database, **[{"open_sessions": 5}, {"buffer_bytes": 200_000}, {}][seed % 3])
    arriving = batches(dice, 10)
    for place, batch in enumerate(arriving):
        replica.store(*batch)
        if seed % 2:  # some of it, and some of what is still to come, is let past the rest
            replica.hurry(
                *dice.sample([each for later in arriving[place : place + 2] for each in later], 1), *batch[::5]
            )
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
    assert replicas[0].published() == replicas[0].rows()
    assert replicas[0].sweep() == []


@pytest.mark.parametrize("seed", seeds(quick=2))
def test_counters_summed_over_replicas_equal_the_store(database, seed):
    dice = random.Random(seed)
    replicas = [Replica(database) for _ in range(3)]
    turns = [chat(n, (n, 1), trace=n, session=f"s{dice.randrange(4)}") for n in range(1, 41)]
    arriving = dice.sample(turns + turns[:10], 50)
    while arriving:
        racing = dice.sample(replicas, dice.choice([1, 2]))
        for replica in racing:
            replica.store(*(arriving.pop() for _ in range(min(4, len(arriving)))))
            replica.now += dice.choice([1, IDLE])
        for replica, revision in [(replica, replica.buffer.refresh(replica.now)) for replica in racing]:
            if revision:
                replica.write(revision)
        for replica in racing:
            replica.confirm()
    for replica in replicas:
        replica.flush()
    replicas[0].sweep()

    counted = Counter()
    for sample in (s for replica in replicas for family in replica.counters.collect() for s in family.samples):
        counted[sample.name.removeprefix("otelmetrics_agent_").removesuffix("_total")] += sample.value
    stored = {name: sum(replicas[0].values(name).values()) for name in ("llm_calls", "input_tokens")}
    assert (counted["sessions"], counted["llm_calls"], counted["input_tokens"]) == (4, *stored.values()) == (4, 40, 820)


@pytest.mark.parametrize("seed", seeds(quick=1))
def test_rows_written_grow_linearly_with_the_turns(database, seed):
    dice, replica, turns = random.Random(seed), Replica(database), 20
    for turn in range(1, turns + 1):
        root, call = agent(10 * turn, trace=turn, session="s"), chat(10 * turn + 1, trace=turn, parent=10 * turn)
        for batch in dice.choice([[(root, call)], [(root,), (call,)]]):
            replica.send(*batch)
        replica.tick(dice.choice([1, IDLE]))
    replica.flush()
    written = Counter(row.level for row in replica.messages if row.metric == "duration_ms")
    assert written["span"] == 2 * turns
    assert written["session"] <= 3 * turns
