from pydantic import ByteSize, Field

from otelmetrics.config.section import Section

MIB = 1 << 20


class LimitSettings(Section):
    request_bytes: ByteSize = Field(ByteSize(64 * MIB), gt=0)
    """The largest OTLP request, also after decompression."""
    normalising_processes: int | None = Field(None, ge=0)
    """How many more processes may read requests in a rush. Unset, one for each spare core and each GiB that a
    container is allowed, up to three."""
    inbox_bytes: ByteSize = Field(ByteSize(1024 * MIB), gt=0)
    """How much may wait on disk for ClickHouse before senders are told to retry."""
    buffer_bytes: ByteSize = Field(ByteSize(256 * MIB), gt=0)
    """Memory for open sessions. Near it, the quietest are closed early, and reopen from the store."""
    open_sessions: int = Field(100_000, gt=0)
    """The most sessions held open. Past it, the same happens."""
    session_spans: int = Field(100_000, gt=0)
    """The most spans in one session. Later traces are sessions of their own. A single trace is never divided."""
    session_traces: int = Field(5000, gt=0)
    """The most traces in one session. Later ones are sessions of their own."""
    session_age: float = Field(3600, gt=0)
    """Seconds after which a session that never goes quiet gets final rows. Its next span reopens it."""
