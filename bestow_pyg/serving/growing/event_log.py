"""One history's events, stored so that it can be continued and corrected."""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from bestow_pyg.data.growing import Forkable, GrowingArray, RowNumbers
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.serving.growing.containers import GrowingIndex
from bestow_pyg.serving.growing.period_means import Means, PeriodMeans
from bestow_pyg.sparse.jit import kernel


class Tails(NamedTuple):
    """The events of some owners since a checkpoint.

    Attributes:
        anchors: For each owner, the event that has the checkpoint, or -1 if
            the tail starts at the owner's first event.
        counts: How many events each owner has.
        events: Their numbers, by owner and then by time.
    """

    anchors: np.ndarray
    counts: np.ndarray
    events: np.ndarray


class EventLog(Forkable):
    """Each owner's events, as a linked list from the latest backwards.

    Some events have a checkpoint: the state of the scan just after them. An
    event has the number of the edge or row that it comes from, so a new
    version of that row replaces it.

    Attributes:
        times: Each event's time, or infinity if there is no such event.
        values: Each event's values.
        checkpoints: Each event's row of ``states``, or -1.
        arrived: When each event and its owner both exist.
        arrivals: The same times, sorted.
        pairs: The number of each owner that is a pair of nodes.
    """

    def __init__(self, width: int, state_size: int) -> None:
        self.times = GrowingArray(np.empty(0), np.inf)
        self.arrived = GrowingArray(np.empty(0), np.inf)
        self.values = GrowingArray(np.empty((0, width), np.float32), np.nan)
        self.states = GrowingArray(np.empty((0, state_size)))
        self.checkpoints, self._previous, self._latest = (
            GrowingArray(np.empty(0, np.int64), -1) for _ in range(3)
        )
        self.arrivals, self.pairs = GrowingIndex(np.empty(0)), RowNumbers([])
        self._free, self.means = np.empty(0, np.int64), PeriodMeans()

    def reserve(self, events: int, owners: int, undo: ExitStack) -> None:
        for each in self.times, self.values, self.checkpoints, self._previous:
            each.grow(events, undo)
        self.arrived.grow(events, undo)
        self._latest.grow(owners, undo)

    def tails(
        self, owners: np.ndarray, since: np.ndarray, until: float
    ) -> Tails:
        """Events from the last checkpoint before ``since`` to ``until``."""
        anchors, counts = self._latest.values[owners], np.zeros_like(owners)
        chains = self._previous, self.checkpoints, self.times
        previous, checkpoints, times = (each.shared for each in chains)
        latest = anchors.copy()
        _rewind(
            previous, checkpoints, times, since, until, latest, anchors, counts
        )
        events = np.empty(counts.sum(), np.int64)
        _follow(previous, latest, counts, events)
        return Tails(anchors, counts, events)

    def tails_after_means(
        self, owners: np.ndarray, since: np.ndarray, until: float
    ) -> tuple[Tails, dict[int, Means]]:
        """All events up to ``until``. Those before ``since`` may be means."""
        means = self.means.before(owners, since)
        start = np.full(len(owners), -np.inf)
        start[[*means]] = [each.until for each in means.values()]
        tails = self.tails(owners, start, until)
        stops = tails.counts.cumsum()
        is_long = tails.counts >= SIZES.events_to_average
        for at in np.flatnonzero(is_long).tolist():
            events = tails.events[stops[at] - tails.counts[at] : stops[at]]
            times = self.times.shared[events]
            is_next = (times < since[at]) & (
                (times > start[at]) | (at not in means)
            )
            self.means.extend(
                int(owners[at]),
                means.get(at),
                times[is_next],
                self.values.shared[events[is_next]],
            )
        return tails, means

    def relink(
        self,
        owners: np.ndarray,
        old: Tails,
        new: Tails,
        saved: tuple[np.ndarray, np.ndarray],
        undo: ExitStack,
    ) -> None:
        """Replaces the owners' ``old`` tails with the ``new`` ones.

        Args:
            saved: The new events that get a checkpoint, and their states.
        """
        stops, filled = new.counts.cumsum(), new.counts > 0
        previous, latest = np.roll(new.events, 1), new.anchors.copy()
        previous[(stops - new.counts)[filled]] = new.anchors[filled]
        latest[filled] = new.events[stops[filled] - 1]
        self._previous.put(new.events, previous, undo)
        self._latest.put(owners, latest, undo)

        events, states = saved
        outdated = old.events[self.checkpoints.values[old.events] >= 0]
        added = len(self.states) + np.arange(len(events))
        free = np.append(self.checkpoints.values[outdated], self._free)
        rows = np.append(free, added)[: len(events)]
        undo.callback(setattr, self, '_free', self._free)
        self._free = free[len(events) :]
        self.checkpoints.put(outdated, -1, undo)
        self.checkpoints.put(events, rows, undo)
        self.states.put(rows, states, undo)


@kernel
def _rewind(
    previous: np.ndarray,
    checkpoints: np.ndarray,
    times: np.ndarray,
    since: np.ndarray,
    until: float,
    latest: np.ndarray,
    anchors: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Moves ``latest`` back to ``until``; finds ``anchors`` and ``counts``."""
    for owner, event in enumerate(latest):
        while event >= 0 and times[event] > until:
            event = previous[event]
        latest[owner] = event
        while event >= 0 and (
            checkpoints[event] < 0 or times[event] >= since[owner]
        ):
            event = previous[event]
            counts[owner] += 1
        anchors[owner] = event


@kernel
def _follow(
    previous: np.ndarray,
    latest: np.ndarray,
    counts: np.ndarray,
    events: np.ndarray,
) -> None:
    """Fills ``events`` with each owner's last ``counts``, in order of time."""
    stop = 0
    for owner, event in enumerate(latest):
        stop += counts[owner]
        for back in range(counts[owner]):
            events[stop - back - 1], event = event, previous[event]
