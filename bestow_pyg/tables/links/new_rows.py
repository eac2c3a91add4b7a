"""``link_nearest`` and ``link_by`` for rows that come after the others."""

from collections import ChainMap
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from torch_geometric.data import Data

from bestow_pyg.data.additions import (
    PLAIN_EDGES,
    Additions,
    EdgeType,
    NewEdges,
    NewRows,
)
from bestow_pyg.data.graphs.stores import NODES, link_name
from bestow_pyg.data.growing import Forkable, GrowingArray, RowNumbers
from bestow_pyg.tables.links.derived import (
    NUM_NEAREST,
    find_groups,
    link_weight,
    on_globe,
)
from bestow_pyg.tables.notes import listing
from bestow_pyg.tables.schema.stored import NodeTableSpec
from bestow_pyg.utils.ranges import spans

_MIN_UNINDEXED = 2000


class Linker(Forkable):
    """Gives new rows the links that the reader would have made."""

    def __init__(self, data: Data, spec: NodeTableSpec) -> None:
        columns, hidden = data.link_table, data.get('hidden_mask')
        size = len(columns) - (0 if hidden is None else int(hidden.sum()))
        self._spec = spec
        self._numbers = RowNumbers([None] * size + data.node_id[size:])
        self._is_dated = 'time' in data
        rows, times = (
            np.arange(len(columns)),
            _times(data.to_dict(), len(columns)),
        )
        self._latest = times.max()
        self._weight = link_weight(data) if 'edge_weight' in data else None
        if spec.link_nearest:
            self._places = _PointIndex(
                columns[spec.link_nearest], times, self._is_dated
            )
        # For each value, its two earliest rows with their times.
        self._members: ChainMap[str, list[tuple[float, int]]] = ChainMap()
        for key in spec.link_by:
            linked, codes, names = find_groups(columns[key])
            table = pd.DataFrame(
                {'time': times[linked], 'row': rows[linked], 'code': codes}
            )
            first = table.sort_values('time').groupby('code').head(2)
            for time, row, code in first.itertuples(index=False):
                self._members.setdefault(names[code], []).append((time, row))

    def hub_name(self, number: int) -> Any:
        return self._numbers.id_of(number)

    def would_displace(self, store: Mapping, is_new: np.ndarray) -> bool:
        """Whether a new row may be among the nearest of a later one."""
        if not (self._is_dated and self._spec.link_nearest):
            return False
        return _times(store, len(is_new))[is_new].min() < self._latest

    def are_displaced(self, ends: np.ndarray) -> np.ndarray:
        """Which links of an undated graph nearer rows have since replaced."""
        return self._places.are_too_far(ends)

    def has_nearest(self, rows: np.ndarray) -> np.ndarray:
        if not self._spec.link_nearest:
            return np.zeros(len(rows), bool)
        return self._places.find(rows) >= 0

    def link(
        self,
        additions: Additions,
        columns: pd.DataFrame,
        is_new: np.ndarray,
        undo: ExitStack,
    ) -> None:
        numbers, store, _ = additions.nodes[NODES]
        if not is_new.any():
            return
        self._numbers.add([None] * int(is_new.sum()), undo)
        times = _times(store, len(numbers))[is_new]
        undo.callback(setattr, self, '_latest', self._latest)
        self._latest = max(self._latest, times.max())
        columns, rows = columns[is_new], numbers[is_new]
        if nearest := self._spec.link_nearest:
            pairs = self._places.add(columns[nearest], times, rows, undo)
            additions.edges.append(self._edges(PLAIN_EDGES, pairs))
        size = self._numbers.size
        for key in self._spec.link_by:
            pairs = self._to_hubs(columns[key], times, rows, additions, undo)
            edge_type = (NODES, link_name(key), NODES)
            additions.edges.append(
                self._edges(
                    edge_type if self._is_dated else PLAIN_EDGES, pairs
                )
            )
        if len(hubs := np.arange(size, self._numbers.size)):
            additions.hubs = NewRows(hubs, {})

    def _to_hubs(
        self,
        columns: pd.DataFrame,
        times: np.ndarray,
        rows: np.ndarray,
        additions: Additions,
        undo: ExitStack,
    ) -> np.ndarray:
        """Edges to hidden nodes, each of which its second row creates."""
        linked, codes, names = find_groups(columns)
        pairs = []
        for place, code in zip(linked, codes, strict=True):
            name, row = names[code], int(rows[place])
            earlier = self._members.get(name, [])
            undo.callback(self._members.__setitem__, name, earlier)
            self._members[name] = sorted([*earlier, (times[place], row)])[:2]
            if earlier:
                (hub,) = self._numbers.add([name], undo).tolist()
                joining = [earlier[0][1], row] if len(earlier) == 1 else [row]
                pairs += [(each, hub) for each in joining]
                if self._is_dated:
                    additions.hub_times[hub] = self._members[name][1][0]
        return np.array(pairs, np.int64).reshape(-1, 2).T

    def _edges(self, edge_type: EdgeType, pairs: np.ndarray) -> NewEdges:
        if not self._is_dated:
            pairs = np.hstack([pairs, pairs[::-1]])
        store = {'edge_index': torch.from_numpy(pairs)}
        if self._weight is not None and edge_type == PLAIN_EDGES:
            store['edge_weight'] = torch.full(
                pairs.shape[1:], self._weight, device='cpu'
            )
        return NewEdges(edge_type, store, 'link')


class _PointIndex(Forkable):
    """Points in a tree, and a few recent ones that are searched one by one."""

    def __init__(
        self, columns: pd.DataFrame, times: np.ndarray, timed: bool
    ) -> None:
        rows = np.flatnonzero(_is_placed(columns))
        self._is_dated, self._globe = (
            timed,
            on_globe(columns.iloc[rows]) is not None,
        )
        self._points = GrowingArray(self._as_points(columns.iloc[rows]))
        self._rows, self._times = GrowingArray(rows), GrowingArray(times[rows])
        self._tree = KDTree(self._points.values.copy())
        self._numbers = GrowingArray(np.full(len(columns), -1), -1)
        self._numbers.values[rows] = np.arange(len(rows))

    def add(
        self,
        columns: pd.DataFrame,
        times: np.ndarray,
        rows: np.ndarray,
        undo: ExitStack,
    ) -> np.ndarray:
        """``[2, E]``: to each new point from its nearest (earlier) ones."""
        size, placed = len(self._points), _is_placed(columns)
        if size - self._tree.n > _MIN_UNINDEXED + 8 * size**0.5:
            self._tree = KDTree(self._points.values[:].copy())
        new = self._points.append(self._as_points(columns[placed]), undo)
        self._rows.append(rows[placed], undo)
        self._numbers.put(rows[placed], new, undo)
        self._times.append(times[placed], undo)
        count = NUM_NEAREST * (1 if self._is_dated else 3)
        found = [self._nearest(at, count) for at in new]
        sizes = np.array([*map(len, found)], np.int64)
        which, ranks = spans(np.zeros_like(sizes), sizes)
        pairs = np.stack([np.concatenate([new[:0], *found]), new[which]])
        if not self._is_dated:
            # A row is also linked to those among whose nearest it now is.
            kept = ranks < NUM_NEAREST
            kept[~kept] = self._would_link(*pairs[:, ~kept])
            pairs = np.sort(pairs[:, kept], axis=0)
        return self._rows.values[np.unique(pairs, axis=1)]

    def _nearest(self, at: int, count: int) -> np.ndarray:
        points, times, wanted = (
            self._points.values,
            self._times.values,
            count + 1,
        )
        while True:
            found = self._candidates(points[at], wanted)
            found = found[
                times[found] < times[at] if self._is_dated else found != at
            ]
            lengths = cdist(points[at : at + 1], points[found])[0]
            sure = (found < self._tree.n).sum() >= count
            if sure or wanted >= self._tree.n:
                # Of equally near rows the latest win.
                order = np.lexsort([-found, -times[found], lengths])
                return found[order[:count]]
            wanted *= 4

    def find(self, rows: np.ndarray) -> np.ndarray:
        """Each row's place among the points, or -1."""
        found, is_inside = np.full_like(rows, -1), rows < len(self._numbers)
        found[is_inside] = self._numbers.values[rows[is_inside]]
        return found

    def are_too_far(self, rows: np.ndarray) -> np.ndarray:
        """Of ``[2, E]`` rows, which have enough nearer ones at both ends."""
        found = self.find(rows)
        is_far = found.min(0) >= 0
        for near, far in found, found[::-1]:
            limits = self._distances(near[is_far])[:, NUM_NEAREST]
            is_far[is_far] = self._lengths(near[is_far], far[is_far]) > limits
        return is_far

    def _would_link(self, others: np.ndarray, at: np.ndarray) -> np.ndarray:
        """Whether each of ``at`` is among the nearest of its ``others``."""
        limits = self._distances(others)[:, NUM_NEAREST + 1]
        return self._lengths(others, at) < limits

    def _distances(self, at: np.ndarray) -> np.ndarray:
        """From each point to its nearest, in order, with itself first."""
        points, first, count = (
            self._points.values,
            self._tree.n,
            NUM_NEAREST + 2,
        )
        at, places = np.unique(at, return_inverse=True)
        found = [np.full((len(at), count), np.inf)]
        for start, tree in (0, self._tree), (first, KDTree(points[first:])):
            if ranks := [*range(1, min(count, tree.n) + 1)]:
                near = start + tree.query(points[at], ranks)[1]
                found.append(self._lengths(at[:, None], near))
        return np.sort(np.hstack(found))[places]

    def _lengths(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        points = self._points.values
        return np.linalg.norm(points[first] - points[second], axis=-1)

    def _candidates(self, point: np.ndarray, count: int) -> np.ndarray:
        recent = np.arange(self._tree.n, len(self._points))
        if not (count := min(count, self._tree.n)):
            return recent
        return np.append(self._tree.query(point, count)[1], recent)

    def _as_points(self, columns: pd.DataFrame) -> np.ndarray:
        points = on_globe(columns) if self._globe else columns.to_numpy(float)
        if points is None:
            raise ValueError(
                f'The rows were linked by {listing(columns)} as degrees on '
                f'the globe, but a new row lies outside their range. Mend it.'
            )
        return points


def _is_placed(columns: pd.DataFrame) -> np.ndarray:
    return np.isfinite(columns.to_numpy(float, na_value=np.nan)).all(axis=1)


def _times(store: Mapping, size: int) -> np.ndarray:
    if 'time' not in store:
        return np.zeros(size)
    times = store['time'][:size].cpu().double().numpy()
    return np.where(np.isnan(times), -np.inf, times)
