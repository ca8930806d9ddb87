import asyncio

from otelmetrics.ingest.inbox.kafka import KafkaInbox
from otelmetrics.model.span import Part, Span, decode_part


def part(trace, spans=1, text=""):
    trace_id = f"{trace:032x}"
    return Part(trace_id, [Span(trace_id, f"{n + 1:016x}", result=text) for n in range(spans)])


def kafka_inbox(settings, *, consume=True, aside=None):
    async def from_otlp(body):
        return [part(int(body.data), text=body.signal)]

    def set_aside(*record):
        aside.append(record)

    return KafkaInbox(settings, consume=consume, from_otlp=from_otlp, set_aside=set_aside)


async def peek(inbox, count):
    """Takes, without releasing, once that many parts have arrived."""
    async with asyncio.timeout(90):
        while len(taken := await inbox.take(10**8)) < count:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return taken


async def drain(*inboxes):
    """Takes and releases all that is acknowledged."""
    parts, done = [], await inboxes[0].mark()
    async with asyncio.timeout(120):
        while not done():
            for inbox in inboxes:
                parts += map(decode_part, await inbox.take(10**8))
                await inbox.release()
            await asyncio.sleep(0.02)
    return parts
