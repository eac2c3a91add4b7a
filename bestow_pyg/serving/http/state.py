"""A ``Predictor`` whose changes outlast the process.

A change is made in memory first, and written down only if it was accepted. So
neither a refused change nor one that kills the process is ever replayed.
"""

import hashlib
import json
import logging
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import filelock

from bestow_pyg.serving.http.bodies import Body, Refusal, read_body
from bestow_pyg.serving.http.interface import Interface, fingerprint
from bestow_pyg.serving.http.journal import Journal, Receipt, Snapshot
from bestow_pyg.serving.predictor import Predictor
from bestow_pyg.utils.files import flush_folder
from bestow_pyg.utils.warn import collected_warnings

log = logging.getLogger('bestow_pyg.serve')

JOURNAL, _LOCK, _SNAPSHOT = 'journal.sqlite', '.lock', 'snapshot-'
# The journal is compacted once a replay would take this long, and this many
# times as long as a save.
_REPLAY_SECONDS, _REPLAY_OVER_SAVE = 10.0, 10
_DISK_ERRORS = OSError, sqlite3.Error


class State:
    """Opens ``folder``, or starts it from ``read_data()`` if it is new."""

    def __init__(
        self,
        model: Any,
        read_data: Callable[[], Any],
        folder: Path,
        trust: bool = False,
    ) -> None:
        self._folder, self._trust = folder, trust
        self._describe = partial(Interface.of, model)
        self._model, self._writing = fingerprint(model), threading.Lock()
        self._replay_seconds = self._save_seconds = 0.0
        self._predictor: Predictor | None = None
        with ExitStack() as stack:
            stack.enter_context(_claimed(folder))
            self._journal = Journal(folder / JOURNAL)
            stack.callback(self._journal.close)
            if (snapshot := self._journal.snapshot()) is None:
                self._predictor = Predictor(model, read_data())
                self.interface = self._describe(self._predictor.table_options)
                self._compact()
            elif snapshot.model == self._model:
                log.info('Resuming from %s. The source is not read.', folder)
                self._restore()
            else:
                raise ValueError(
                    f'{folder} holds the state of another model, or of '
                    f'another fit. Serve that one, or choose a new folder.'
                )
            self._opened = stack.pop_all()

    @property
    def predictor(self) -> Predictor:
        if (predictor := self._predictor) is None:
            raise Refusal(
                503, 'The state is being read again, after a failed write.'
            )
        return predictor

    def update(self, content: bytes, key: str | None = None) -> bool:
        """Returns whether ``key`` has come before, and so nothing was done."""
        body = read_body(content, 'update', self.interface)
        receipt = _receipt(key, 'update', content)
        with self._writing:
            if self._has(receipt):
                return True
            self._apply(self.predictor, body, key is not None)
            with self._undone_on_failure():
                self._journal.append(content, receipt)
            self._compact_after(
                max(_REPLAY_SECONDS, _REPLAY_OVER_SAVE * self._save_seconds)
            )
        return False

    def remove(self, content: bytes, key: str | None = None) -> bool:
        """Saves a snapshot, as the last one and the journal hold the rows."""
        body = read_body(content, 'remove', self.interface)
        receipt = _receipt(key, 'remove', content)
        with self._writing:
            if self._has(receipt):
                return True
            self.predictor.remove(body.rows, body.edges)
            with self._undone_on_failure():
                self._compact(after_removal=True, receipt=receipt)
        return False

    def close(self) -> None:
        with self._writing, self._opened:
            if self._predictor is not None:
                self._compact_after(0)

    def _has(self, receipt: Receipt | None) -> bool:
        if receipt is None or not (found := self._journal.find(receipt.key)):
            return False
        if found.digest not in (None, receipt.digest):
            raise Refusal(
                409,
                'This Idempotency-Key came before, with another request. '
                'Give each change its own.',
            )
        return True

    def _apply(self, predictor: Predictor, body: Body, has_key: bool) -> None:
        """A change with a new key is no retry, so all its events count."""
        start = time.monotonic()
        predictor.update(body.rows, body.edges, keep_duplicates=has_key)
        self._replay_seconds += time.monotonic() - start

    @contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        """Goes back to what the disk holds, if a change did not reach it."""
        try:
            yield
        except Exception as error:
            log.error('A change was not saved (%s).', _cause(error))
            self._predictor = None
            try:
                self._restore()
            except Exception as second:
                log.error('The state cannot be read (%s).', _cause(second))
            raise Refusal(
                503,
                f'The change could not be saved ({_cause(error)}). Free some '
                f'space for the state folder, and send it again.',
            ) from None

    def _restore(self) -> None:
        self._tidy()
        predictor = Predictor.load(self._path(), trust=self._trust)
        self.interface = self._describe(predictor.table_options)
        self._replay_seconds = 0.0
        for number, (content, has_key) in enumerate(self._journal.updates()):
            try:
                # Its warnings went to the client that sent it.
                with collected_warnings():
                    body = read_body(content, 'update', self.interface)
                    self._apply(predictor, body, has_key)
            except (ValueError, TypeError):
                # The reader's message would put cells in the log.
                raise ValueError(
                    f'Update {number + 1} in {self._folder / JOURNAL} was '
                    f'accepted once, but is refused now. Start and stop the '
                    f'release that wrote it, which saves a snapshot.'
                ) from None
        self._predictor = predictor

    def _compact_after(self, seconds: float) -> None:
        """If this fails, the journal still holds every change."""
        if self._replay_seconds > seconds:
            try:
                self._compact()
            except _DISK_ERRORS as error:
                log.error('The journal was not compacted (%s).', _cause(error))

    def _compact(
        self, after_removal: bool = False, receipt: Receipt | None = None
    ) -> None:
        start, latest = time.monotonic(), self._journal.snapshot()
        snapshot = Snapshot(latest.number + 1 if latest else 1, self._model)
        try:
            self.predictor.save(self._path(snapshot))
            flush_folder(self._folder)
            self._journal.start_from(snapshot, after_removal, receipt)
            self._replay_seconds = 0.0
        finally:
            self._tidy()
        self._save_seconds = time.monotonic() - start

    def _path(self, snapshot: Snapshot | None = None) -> Path:
        snapshot = snapshot or self._journal.snapshot()
        return (
            self._folder / f'{_SNAPSHOT}{snapshot.number if snapshot else 0}'
        )

    def _tidy(self) -> None:
        """Deletes the snapshots that are out of date, or were not finished."""
        for path in {*self._folder.glob(f'{_SNAPSHOT}*')} - {self._path()}:
            shutil.rmtree(path)
        flush_folder(self._folder)


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    flush_folder(folder.parent)
    names = {x.name for x in folder.iterdir() if not x.name.startswith('.')}
    if names - {'lost+found'} and JOURNAL not in names:
        raise FileExistsError(
            f"{folder} holds something other than a server's state. Choose a "
            f'new or empty folder.'
        )
    lock = filelock.FileLock(folder / _LOCK, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(
            f'Another server is using {folder}. Stop it, or give this one a '
            f'folder of its own.'
        ) from None
    try:
        yield
    finally:
        lock.release()


def _receipt(key: str | None, route: str, content: bytes) -> Receipt | None:
    """Its digest is the same however the JSON is laid out."""
    if key is None:
        return None
    rows = json.dumps(json.loads(content), sort_keys=True)
    return Receipt(_hash(key), _hash(route + rows))


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]


def _cause(error: BaseException) -> str:
    """What went wrong, in words that hold no cell."""
    while error.__cause__ is not None:
        error = error.__cause__
    if isinstance(error, sqlite3.OperationalError):
        return str(error)
    return getattr(error, 'strerror', None) or type(error).__name__
