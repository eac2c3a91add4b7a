"""A large owner's earlier labels as one mean a period, as a series reads them.

Without these, each call would read every label of its parents.
"""

from typing import NamedTuple

import numpy as np

from bestow_pyg.data.sizes import SIZES
from bestow_pyg.features.histories.scan import Events


class Means(NamedTuple):
    """Of the events up to ``until``. The first column is the period."""

    until: float
    values: np.ndarray
    counts: np.ndarray


class PeriodMeans:
    """A cache, by the log's owner. All forks of the log share it."""

    def __init__(self) -> None:
        self._kept: dict[int, Means] = {}

    def clear(self) -> None:
        self._kept.clear()

    def forget(self, owners: np.ndarray, times: np.ndarray) -> None:
        """Drops the means that a change at these times would alter."""
        for owner in (
            self._kept.keys() & {*owners.tolist()} if self._kept else ()
        ):
            if times[owners == owner].min() <= self._kept[owner].until:
                del self._kept[owner]

    def before(
        self, owners: np.ndarray, since: np.ndarray
    ) -> dict[int, Means]:
        """Those that end before ``since``, by their place in ``owners``."""
        found = enumerate(map(self._kept.get, owners.tolist()))
        return {at: x for at, x in found if x and x.until < since[at]}

    def extend(
        self,
        owner: int,
        earlier: Means | None,
        times: np.ndarray,
        values: np.ndarray,
    ) -> None:
        """Adds the events that follow ``earlier`` to it, if they are many."""
        if len(times) < SIZES.events_to_average:
            return
        counts = (~np.isnan(values)).astype(np.float32)
        if earlier:
            values = np.concatenate([earlier.values, values])
            counts = np.concatenate([earlier.counts, counts])
        periods, places = np.unique(values[:, 0], return_inverse=True)
        sums, totals = (
            np.column_stack([np.bincount(places, column) for column in x.T])
            for x in (np.nan_to_num(values).astype(float) * counts, counts)
        )
        means = np.where(totals > 0, sums / totals.clip(1), np.nan)
        means[:, 0] = periods
        self._kept[owner] = Means(
            times.max(), means.astype(np.float32), totals.astype(np.float32)
        )


def with_means(events: Events, means: dict[int, Means]) -> Events:
    """Puts each of these owners' means in place of its events up to then."""
    if not means:
        return events
    until = np.full(max(*means, events.owners.max(initial=0)) + 1, -np.inf)
    until[[*means]] = [x.until for x in means.values()]
    kept = events.times > until[events.owners]
    kept |= until[events.owners] == -np.inf
    own = events.values[events.rows[kept]]
    added = np.repeat([*means], [len(x.values) for x in means.values()])
    return Events(
        np.append(added, events.owners[kept]),
        np.append(until[added], events.times[kept]),
        np.arange(len(added) + len(own)),
        np.concatenate([*(x.values for x in means.values()), own]),
        counts=np.concatenate(
            [*(x.counts for x in means.values()), np.ones_like(own)]
        ),
    )
