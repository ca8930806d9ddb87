"""Ports that stay free until a test's own process listens on them, also across restarts.

A port that the system picked and we gave back may be picked again at any moment, for another listener or for the near
end of a connection. So these lie below the system's range, and each test process has a block to itself.
"""

import itertools
import socket
from contextlib import suppress

BLOCK = 500
BLOCKS = range(12_000, 28_000, BLOCK)


def free_port():
    return next(_ports)


def free_address():
    return f"127.0.0.1:{free_port()}"


def _own_ports():
    # Holding a block's first port for UDP tells other processes that the block is taken.
    with socket.socket(type=socket.SOCK_DGRAM) as claim:
        first = next(port for port in BLOCKS if _binds(claim, port))
        for port in itertools.cycle(range(first, first + BLOCK)):
            with socket.socket() as probe:
                if not _binds(probe, port):
                    continue
            yield port


def _binds(endpoint, port):
    with suppress(OSError):
        endpoint.bind(("127.0.0.1", port))
        return True
    return False


_ports = _own_ports()
