"""The durable log between an acknowledgement and the store."""

from collections.abc import Callable
from typing import Protocol

from otelmetrics.model.span import Part


class Inbox(Protocol):
    """Many may append; one takes and releases. A part may be given more than once, always as the same bytes."""

    @property
    def ready(self) -> bool:
        """Whether it is in a state to take parts."""

    @property
    def trouble(self) -> str:
        """Why parts are not getting through it, in words that anyone may be shown. Empty while they are."""

    async def start(self) -> None: ...

    async def stop(self) -> None: ...

    async def append(self, parts: list[Part]) -> None:
        """Returns once the parts are durable, or raises `Overloaded`."""

    async def take(self, max_bytes: int) -> list[bytes]:
        """The oldest encoded parts that are not released, at least one if there is any. It does not wait for more."""

    def take_ahead(self) -> list[bytes]:
        """The parts of services that have sent little since before the last `take`, which may give them too."""

    def decode(self, data: bytes) -> Part:
        """A part that `take` gave. Any thread may call this."""

    async def release(self) -> None:
        """Says that what the last `take` gave is in the store."""

    async def mark(self) -> Callable[[], bool]:
        """A predicate that turns true once all that is acknowledged by now is released."""
