"""Cells that become visible after the time that their row is given."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from bestow_pyg.data.graphs.typed import Store, TypedGraph
from bestow_pyg.data.time.spans import DAY
from bestow_pyg.utils.storable import storable

Unit = Literal['h', 'D', 'W', 'M', '3M', 'Y']
# Each unit's name, and its greatest length in days.
_UNITS = {
    'h': ('hour', 1 / 24),
    'D': ('day', 1),
    'W': ('week', 7),
    'M': ('month', 31),
    '3M': ('quarter', 92),
    'Y': ('year', 366),
}
# Within its period, so that a time that was moved is not moved again.
_INSTANT = 1e-3


@storable('time_period')
@dataclass(frozen=True)
class Resolution:
    """The period, such as a day, that a time stands for.

    Attributes:
        midnights: The seconds into a UTC day at which such a period begins.
            Those of a week are counted from a Thursday, as NumPy's are.
    """

    unit: Unit
    midnights: tuple[float, ...] = (0.0,)

    @property
    def name(self) -> str:
        return _UNITS[self.unit][0]

    @property
    def length(self) -> float:
        return DAY * _UNITS[self.unit][1]

    def ends(self, times: np.ndarray) -> np.ndarray:
        """Moves each time at which a period begins to that period's end."""
        ends, finite = times.copy(), np.flatnonzero(np.isfinite(times))
        for midnight in self.midnights:
            local = times[finite] - midnight
            moments = np.floor(local).astype(np.int64).astype('datetime64[s]')
            period = moments.astype(f'datetime64[{self.unit}]')
            start, end = (
                x.astype('datetime64[s]').astype(np.int64)
                for x in (period, period + 1)
            )
            begins = start == local
            ends[finite[begins]] = end[begins] + midnight - _INSTANT
        return ends


@storable('delays')
@dataclass(frozen=True)
class Delays:
    """What a fit decided, which holds for every graph that its model reads.

    Stores are named by their keys.

    Attributes:
        periods: The stores whose times stand for a whole period.
        known_at_periods: The same for their ``known_at``.
        later: The columns that a store's ``known_at`` hides, where it names no
            ``known_later``. Its ``x`` and ``text`` go with them.
        needs_time: The stores whose rows are never visible without a time.
        label: How long after its row a label with no ``known_at`` is known.
    """

    periods: dict[str, Resolution] = field(default_factory=dict)
    known_at_periods: dict[str, Resolution] = field(default_factory=dict)
    later: dict[str, tuple[str, ...]] = field(default_factory=dict)
    needs_time: tuple[str, ...] = ()
    label: float = 0.0

    def apply(self, graph: TypedGraph) -> TypedGraph:
        """``graph`` may hold only some of the stores, or a few new rows."""
        for key, store in graph.stores().items():
            if key in self.later:
                store = _with_later(store, self.later[key])
            if store.time is not None:
                label = self.label if key == graph.predicted else 0.0
                store = self._with_times(key, store, label)
            if store is not graph.store(key):
                graph = graph.with_store(key, store)
        return graph

    def _with_times(self, key: str, store: Store, label: float) -> Store:
        time, known_at = store.times, store.given_known_at
        if key in self.periods:
            time = self.periods[key].ends(time)
        if key in self.needs_time and (time == -np.inf).any():
            time = np.where(time == -np.inf, np.inf, time)
        if known_at is None:
            known_at = time + label if label else None
        elif key in self.known_at_periods:
            known_at = self.known_at_periods[key].ends(known_at)
        return replace(store, time=time, given_known_at=known_at)


def _with_later(store: Store, names: tuple[str, ...]) -> Store:
    if store.later:
        return store
    features = store.features
    table = features.table
    moved = [name for name in names if name in table]
    return replace(
        store,
        features=replace(
            features, x=None, text=None, table=table.drop(columns=moved)
        ),
        later=replace(features, table=table[moved]),
    )
