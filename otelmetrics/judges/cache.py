"""Replies that have been paid for, in a file that outlives a run and its temporary store.

A reply may quote the conversation, so it is encrypted with a key that is derived from the whole question and is kept
nowhere. Once a session is deleted or has expired, nothing here can be read or tied to it.
"""

import logging
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import sha256, shake_256
from pathlib import Path
from weakref import WeakValueDictionary

log = logging.getLogger(__name__)

SCHEMA = "CREATE TABLE IF NOT EXISTS replies (id INTEGER PRIMARY KEY, name BLOB UNIQUE, nonce BLOB, sealed BLOB)"


class ReplyCache:
    """Keeps the latest `entries`. A file that cannot be used costs calls, and stops nothing."""

    def __init__(self, path: Path, entries: int) -> None:
        self._path = path
        self._entries = entries
        self._lock = threading.Lock()
        self._askers: WeakValueDictionary[bytes, threading.Lock] = WeakValueDictionary()
        self._warned = False

    @contextmanager
    def turn(self, question: bytes) -> Iterator[None]:
        """Of several threads with one question, the first asks it and the others find its reply."""
        with self._lock:
            lock = self._askers.setdefault(_name(question), threading.Lock())
        with lock:
            yield

    def get(self, question: bytes) -> bytes | None:
        found = self._run(("SELECT nonce, sealed FROM replies WHERE name = ?", (_name(question),)))
        return _toggle(question, *found[0]) if found else None

    def put(self, question: bytes, reply: bytes) -> None:
        nonce = os.urandom(16)
        entry = (_name(question), nonce, _toggle(question, nonce, reply))
        self._run(
            ("INSERT OR REPLACE INTO replies (name, nonce, sealed) VALUES (?, ?, ?)", entry),
            ("DELETE FROM replies WHERE id <= last_insert_rowid() - ?", (self._entries,)),
        )

    def _run(self, *statements: tuple[str, tuple[object, ...]]) -> list[tuple[bytes, bytes]]:
        if not self._entries:
            return []
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._lock, closing(sqlite3.connect(self._path)) as connection, connection:
                connection.execute(SCHEMA)
                return [row for statement in statements for row in connection.execute(*statement)]
        except (OSError, sqlite3.Error) as error:
            if not self._warned:
                self._warned = True
                log.warning("The judge's cache %s cannot be used: %s", self._path, error)
            return []


def _name(question: bytes) -> bytes:
    return sha256(b"name" + question).digest()


def _toggle(question: bytes, nonce: bytes, data: bytes) -> bytes:
    """Encrypts or decrypts, with SHAKE-256 as a stream cipher."""
    stream = shake_256(nonce + question).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
