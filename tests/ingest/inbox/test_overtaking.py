"""A service that sends little does not wait behind one that sends much."""

import pytest

from otelmetrics.batch import new_buffer
from otelmetrics.config.settings import Settings
from otelmetrics.ingest.inbox import overtaking
from otelmetrics.ingest.inbox.sqlite import SqliteInbox
from otelmetrics.sessions import processor
from otelmetrics.sinks.publisher import Publisher
from tests.spans import chat, parts_of, request


@pytest.fixture
async def inbox(tmp_path, monkeypatch):
    monkeypatch.setattr(overtaking, "LITTLE_BYTES", 1000)
    inbox = SqliteInbox(tmp_path / "inbox.db", max_bytes=10**8)
    await inbox.start()
    yield inbox
    await inbox.stop()


async def send(inbox, service, *traces):
    parts = parts_of(request(*(chat(1, trace=each, session=f"{service}-{each}") for each in traces), service=service))
    await inbox.append(parts)
    return [part.encoded for part in parts]


async def test_only_what_little_waits_is_given_ahead_and_it_keeps_its_place(inbox):
    flood = await send(inbox, "loud", 1) + await send(inbox, "loud", *range(2, 30)) + await send(inbox, "loud", 30)
    quiet = await send(inbox, "quiet", 31)
    assert (inbox.take_ahead(), inbox.take_ahead()) == (quiet, [])
    assert await inbox.take(10**8) == flood + quiet

    await inbox.release()
    await inbox.take(1)
    calmed = await send(inbox, "loud", 32)
    assert await inbox.take(10**8) == calmed
    await inbox.release()
    assert inbox.take_ahead() == calmed  # its session may not have been computed yet

    for number in range(1, 9):  # together they are the backlog
        await send(inbox, f"app-{number}", number)
    assert inbox.take_ahead() == []


async def test_its_rows_come_before_the_backlogs_and_nothing_counts_twice(inbox, database, monkeypatch):
    monkeypatch.setattr(processor, "PASSING_SECONDS", 0)
    for first in (1, 11, 21):
        await send(inbox, "loud", *range(first, first + 10))
    await send(inbox, "quiet", 31)
    buffer, publisher, written = new_buffer(database, Settings()), Publisher(database, None), []
    buffer.batch_bytes, write = 1, publisher.revision
    monkeypatch.setattr(publisher, "revision", lambda revision: written.extend(revision.spans) or write(revision))

    await processor.Processor(inbox, buffer, database, publisher).flush()
    assert [span.service for span in written] == ["quiet"] + ["loud"] * 30
    assert database.column("SELECT (count(), sum(llm_calls)) FROM sessions WHERE final") == [[31, 31]]
