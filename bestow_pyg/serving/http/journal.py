"""The SQLite file that says what a state folder holds.

It names the current snapshot, and lists the updates since. One transaction
names the next snapshot and empties the list, so a crash leaves one or the
other.
"""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_VERSION = 1
MAX_RECEIPTS = 1_000_000
# A write-ahead log would keep deleted rows, as would unzeroed pages.
_SETTINGS = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = DELETE;
PRAGMA synchronous = EXTRA;
PRAGMA secure_delete = ON;
"""
_TABLES = f"""
BEGIN;
CREATE TABLE snapshot (number INTEGER NOT NULL, model TEXT NOT NULL);
CREATE TABLE updates (
    number INTEGER PRIMARY KEY, body BLOB NOT NULL, has_key INTEGER NOT NULL
);
CREATE TABLE receipts (
    number INTEGER PRIMARY KEY, key BLOB UNIQUE NOT NULL, digest BLOB
);
PRAGMA user_version = {_VERSION};
COMMIT;
"""


class Snapshot(NamedTuple):
    """A saved predictor's number, and the fingerprint of its model."""

    number: int
    model: str


class Receipt(NamedTuple):
    """By what a change is known if it comes again.

    Attributes:
        key: The hash of its ``Idempotency-Key``.
        digest: The hash of its route and rows, until a removal.
    """

    key: bytes
    digest: bytes | None


class Journal:
    """Each method that writes returns once its change is on the disk."""

    def __init__(self, path: Path) -> None:
        path.touch(0o600)
        self._db = sqlite3.connect(path, check_same_thread=False)
        try:
            self._db.executescript(_SETTINGS)
            (version,) = self._db.execute('PRAGMA user_version').fetchone()
            if not version:
                self._db.executescript(_TABLES)
        except sqlite3.DatabaseError as error:
            self.close()
            raise ValueError(
                f'{path} cannot be read as a journal ({error}). Restore the '
                f'folder from a backup.'
            ) from None
        if version > _VERSION:
            self.close()
            raise ValueError(
                f'{path} was written by a newer release. Upgrade bestow_pyg.'
            )

    def close(self) -> None:
        self._db.close()

    def snapshot(self) -> Snapshot | None:
        found = self._db.execute('SELECT * FROM snapshot').fetchone()
        return found and Snapshot(*found)

    def updates(self) -> Iterator[tuple[bytes, bool]]:
        """Each update since the snapshot, and whether it came with a key."""
        found = self._db.execute('SELECT * FROM updates ORDER BY number')
        return ((body, bool(has_key)) for _, body, has_key in found)

    def find(self, key: bytes) -> Receipt | None:
        found = self._db.execute(
            'SELECT key, digest FROM receipts WHERE key = ?', [key]
        ).fetchone()
        return found and Receipt(*found)

    def append(self, body: bytes, receipt: Receipt | None) -> None:
        with self._db:
            self._db.execute(
                'INSERT INTO updates VALUES (NULL, ?, ?)',
                [body, receipt is not None],
            )
            self._keep(receipt)

    def start_from(
        self,
        snapshot: Snapshot,
        after_removal: bool = False,
        receipt: Receipt | None = None,
    ) -> None:
        """Names a snapshot that holds every change so far."""
        with self._db as db:
            db.execute('DELETE FROM updates')
            db.execute('DELETE FROM snapshot')
            db.execute('INSERT INTO snapshot VALUES (?, ?)', snapshot)
            self._keep(receipt)
            if after_removal:
                # A digest would confirm a guess at the removed cells.
                db.execute(
                    'UPDATE receipts SET digest = NULL WHERE digest NOT NULL'
                )

    def _keep(self, receipt: Receipt | None) -> None:
        if receipt is not None:
            number = self._db.execute(
                'INSERT INTO receipts VALUES (NULL, ?, ?)', receipt
            ).lastrowid
            self._db.execute(
                'DELETE FROM receipts WHERE number <= ? - ?',
                [number, MAX_RECEIPTS],
            )
