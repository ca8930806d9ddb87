"""Lets services that send little pass the backlog of one that sends much.

Their parts also keep their place in the queue, and come again in their turn. So nothing here needs to be durable.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from otelmetrics.model.span import Part

LITTLE_BYTES = 1 << 20
MOST_BYTES = 8 << 20  # of all services together
MOST_SHARE = 1 / 8  # of the backlog. Past it they are the backlog, and have nobody to pass.

Released = Callable[[], bool]


@dataclass(slots=True)
class _Waiting:
    requests: list[tuple[Released, list[bytes]]] = field(default_factory=list)
    size: int = 0


class Overtaking:
    def __init__(self) -> None:
        self._light: dict[str, _Waiting] = {}
        self._heavy: dict[str, Released] = {}  # each until the last that it sent is out of the queue
        self._size = 0

    def note(self, parts: list[Part], released: Released) -> None:
        by_service = defaultdict(list)
        for part in parts:
            by_service[(part.spans or part.events)[0].service].append(part.encoded)
        for service, encoded in by_service.items():
            if service in self._heavy:
                self._heavy[service] = released
            elif self._size < MOST_BYTES:
                self._keep(service, released, encoded)

    def forget_released(self) -> None:
        self._heavy = {service: released for service, released in self._heavy.items() if not released()}
        light, self._light, self._size = self._light, {}, 0
        for service, waiting in light.items():
            for released, encoded in waiting.requests:
                if not released():
                    self._keep(service, released, encoded)

    def take(self, backlog_bytes: int) -> list[bytes]:
        if self._size > max(LITTLE_BYTES, MOST_SHARE * backlog_bytes):
            return []
        light, self._light, self._size = self._light, {}, 0
        return [part for waiting in light.values() for _, encoded in waiting.requests for part in encoded]

    def _keep(self, service: str, released: Released, encoded: list[bytes]) -> None:
        waiting, size = self._light.setdefault(service, _Waiting()), sum(map(len, encoded))
        waiting.requests.append((released, encoded))
        waiting.size += size
        self._size += size
        if waiting.size > LITTLE_BYTES:
            self._size -= self._light.pop(service).size
            self._heavy[service] = released
