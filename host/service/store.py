"""What a switch must remember, in SQLite. A change is on the disk when its call returns."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from pathlib import Path

from ...defs.errors import InputError
from .errors import ServiceError

SCHEMA_VERSION = 1
APPLICATION_ID = int.from_bytes(b"LPoc")

_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {SCHEMA_VERSION};
CREATE TABLE circuits (
    source_port INTEGER PRIMARY KEY, target_port INTEGER NOT NULL UNIQUE, updated TEXT NOT NULL
);
CREATE TABLE ports (
    name TEXT PRIMARY KEY, alias TEXT NOT NULL, description TEXT NOT NULL, launch_dbm REAL
);
CREATE TABLE switch (id INTEGER PRIMARY KEY CHECK (id = 1), last_change TEXT NOT NULL);
COMMIT;
"""
_BUSY_SECONDS = 2.0


@dataclass(frozen=True)
class PortNotes:
    alias: str = ""
    description: str = ""
    launch_dbm: float | None = None


class Store:
    """``routes``, ``updated`` and ``notes`` mirror the file. Use it from one thread at a time."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.path, self._database = path, database
        rows = database.execute("SELECT source_port, target_port, updated FROM circuits").fetchall()
        self.routes: dict[int, int] = {source: target for source, target, _ in sorted(rows)}
        self.updated: dict[int, str] = {source: str(when) for source, _, when in rows}
        ports = database.execute("SELECT name, alias, description, launch_dbm FROM ports")
        self.notes = {name: PortNotes(*values) for name, *values in ports}
        self.is_new = not (rows or database.execute("SELECT * FROM switch").fetchall())
        """No map was ever saved, not even an empty one."""

    def save_routes(self, routes: Mapping[int, int]) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        kept = {source for source, _ in routes.items() & self.routes.items()}
        updated = {source: self.updated[source] if source in kept else now for source in routes}
        with self._transaction() as database:
            database.execute("DELETE FROM circuits")
            rows = [(source, target, updated[source]) for source, target in routes.items()]
            database.executemany("INSERT INTO circuits VALUES (?, ?, ?)", rows)
            database.execute("REPLACE INTO switch VALUES (1, ?)", (now,))
        self.routes, self.updated, self.is_new = dict(sorted(routes.items())), updated, False

    def save_notes(self, name: str, notes: PortNotes) -> None:
        with self._transaction() as database:
            database.execute("REPLACE INTO ports VALUES (?, ?, ?, ?)", (name, *astuple(notes)))
        self.notes[name] = notes

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._database:
                yield self._database
        except sqlite3.Error as error:
            message = f"cannot write {self.path}: {error}; nothing was changed"
            raise ServiceError(503, "UNAVAILABLE", message) from None


@contextmanager
def open_store(path: Path) -> Iterator[Store]:
    """Makes the file if it is absent or empty. One that cannot be used is left as it is."""
    with ExitStack() as stack:
        stack.enter_context(_sole_use(path))
        try:
            database = sqlite3.connect(path.absolute(), _BUSY_SECONDS, check_same_thread=False)
            stack.enter_context(closing(database))
            _prepare(database, path)
            store = Store(path, database)
        except sqlite3.Error as error:
            raise _unusable(path, error) from None
        yield store


@contextmanager
def _sole_use(path: Path) -> Iterator[None]:
    """Not one of SQLite's locks, so that others can still read the file and back it up."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: the state needs a file, not a folder or a device")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o644), "r+b")
    except OSError as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{path} is in use by another service: stop that first") from None
        # SQLite would take a file of one byte for an empty database.
        if not b"SQLite format 3\0".startswith(file.read(16)):
            raise _foreign(path)
        yield


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    def pragma(text: str) -> object:
        return database.execute(f"PRAGMA {text}").fetchone()[0]

    database.execute("PRAGMA synchronous = EXTRA")
    if not pragma("page_count"):
        database.executescript(_SCHEMA)
    if pragma("application_id") != APPLICATION_ID:
        raise _foreign(path)
    if (version := pragma("user_version")) != SCHEMA_VERSION:
        raise InputError(
            f"{path} has schema version {version}, and this release reads {SCHEMA_VERSION}: "
            "use the release that wrote it"
        )
    if (verdict := pragma("integrity_check(1)")) != "ok":
        raise sqlite3.DatabaseError(" ".join(str(verdict).split()))


def _foreign(path: Path) -> InputError:
    return InputError(f"{path} is not a state file of `lightpace ocs serve`: name another file")


def _unusable(path: Path, error: sqlite3.Error) -> InputError:
    if "locked" in str(error):
        return InputError(f"{path} is locked by another program: close that first")
    return InputError(f"{path} is damaged ({error}): restore a backup, or name another file")
