"""One time limit over all phases."""

import atexit
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from numbers import Real
from typing import TypeVar

from bestow_pyg.learners.common.timer import Timer

T = TypeVar('T')

_EXIT_GRACE_SECONDS = 2


class Deadline:
    """A time limit, which starts when it is created.

    Attributes:
        reserved: Seconds that are kept for the final forward pass.
        given: The limit as the user gave it, of which this may be the rest.
        may_have_cut: Whether any learner may have stopped because of it.
        laps: The seconds of each finished phase.
    """

    def __init__(self, time_limit: float | None) -> None:
        if time_limit is not None and not (
            isinstance(time_limit, Real) and time_limit > 0
        ):
            raise ValueError(
                f'Expected time_limit to be seconds above 0, or None, but got '
                f'{time_limit!r}.'
            )
        self.limit = math.inf if time_limit is None else float(time_limit)
        self.given, self.may_have_cut = self.limit, False
        self.reserved = self._postponed = 0.0
        self.laps: dict[str, float] = {}
        self._timer = Timer()

    def elapsed(self) -> float:
        return self._timer.elapsed()

    def rest(self) -> 'Deadline':
        """A new deadline that ends when this one does."""
        rest = Deadline(max(self.limit - self.elapsed(), 1e-9))
        rest.given = self.given
        return rest

    def lap(self, phase: str) -> None:
        """Records the seconds since the last phase ended."""
        self.laps[phase] = self.elapsed() - sum(self.laps.values())

    def spare(self) -> float:
        return self.limit - self.elapsed() - self.reserved - self._postponed

    def postpone(self, share: float) -> None:
        """Keeps a share of the spare time back, until the next call."""
        self._postponed = 0.0
        if self.limit < math.inf:
            self._postponed = share * max(self.spare(), 0)

    def passed(self) -> bool:
        return self.spare() < 0


def run_within(seconds: float, work: Callable[[], T]) -> T:
    """Raises ``TimeoutError`` on time, even if ``work`` cannot be stopped."""
    if math.isinf(seconds):
        return work()
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    finished = threading.Event()
    outcome.add_done_callback(lambda _: finished.set())
    # An executor's thread would hold the interpreter's exit until it ended.
    thread = threading.Thread(
        target=copy_context().run, args=[run], daemon=True
    )
    thread.start()
    try:
        Timer.clock.wait(finished, seconds)
        return outcome.result(timeout=0)
    finally:
        if not outcome.done():
            # To exit under a thread that is inside torch aborts the process.
            atexit.register(thread.join, _EXIT_GRACE_SECONDS)
