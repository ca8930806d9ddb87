"""Replies that have been paid for, in a file that outlives a run and its temporary store.

A reply may quote the conversation, so it is encrypted with a key that is derived from the whole question and is kept
nowhere. Once a session is deleted or has expired, only someone who has its text can read what was said of it.
"""

import logging
import sqlite3
import threading
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path
from weakref import WeakValueDictionary

from cryptography.fernet import Fernet, InvalidToken

log = logging.getLogger(__name__)

SCHEMA = "CREATE TABLE IF NOT EXISTS replies (id INTEGER PRIMARY KEY, name BLOB UNIQUE, sealed BLOB)"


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
        found = self._run(("SELECT sealed FROM replies WHERE name = ?", (_name(question),)))
        try:
            return _cipher(question).decrypt(found[0][0]) if found else None
        except InvalidToken:  # damaged, so it is asked again
            return None

    def put(self, question: bytes, reply: bytes) -> None:
        entry = (_name(question), _cipher(question).encrypt(reply))
        self._run(
            ("INSERT OR REPLACE INTO replies (name, sealed) VALUES (?, ?)", entry),
            ("DELETE FROM replies WHERE id <= last_insert_rowid() - ?", (self._entries,)),
        )

    def _run(self, *statements: tuple[str, tuple[object, ...]]) -> list[tuple[bytes]]:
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


def _cipher(question: bytes) -> Fernet:
    return Fernet(urlsafe_b64encode(sha256(b"key" + question).digest()))
