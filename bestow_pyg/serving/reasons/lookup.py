"""The ids and cells of a growing graph's nodes, which holds only codes."""

from typing import Any, Protocol

import numpy as np

from bestow_pyg.data.columns.features import Features
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.serving.held.cells import features_of
from bestow_pyg.serving.held.table import NUMBER
from bestow_pyg.serving.served import ServedGraph


class Lookup(Protocol):
    def real_rows(self) -> np.ndarray:
        """The predicted rows, without hidden nodes."""

    def id_of(self, node_type: str, number: int) -> Any:
        """A node's id or, if it has none, its position."""

    def features_of(self, node_type: str, number: int) -> Features:
        """A node's own cells, as one row."""


class DatasetLookup:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._typed = dataset, dataset.typed

    def real_rows(self) -> np.ndarray:
        rows, hidden = np.arange(self._dataset.num_nodes), self._dataset.hidden
        return rows if hidden is None else rows[~hidden.numpy()]

    def id_of(self, node_type: str, number: int) -> Any:
        dataset, typed = self._dataset, self._typed
        ids: Any = typed.nodes[node_type].ids
        if dataset.are_edges and node_type == typed.predicted:
            return tuple(
                self.id_of(x.target, int(x.ends[1, number]))
                for x in typed.relations.values()
                if x.source == node_type and x.name in ('source', 'target')
            )
        if node_type == typed.predicted:
            ids = dataset.ids or None
        elif dataset.are_edges and ids is not None:
            # The nodes of a new graph with no ids were numbered below 0.
            ids = None if ids[number] == -1 - number else ids
        return number if ids is None else ids[number]

    def features_of(self, node_type: str, number: int) -> Features:
        features = self._typed.nodes[node_type].features
        if node_type == self._typed.predicted:
            features = self._dataset.features
        return features.take(np.array([number]))


class HeldLookup:
    def __init__(self, served: ServedGraph) -> None:
        self._served = served
        self._held_rows: dict[str, np.ndarray] = {}

    def real_rows(self) -> np.ndarray:
        return np.flatnonzero(self._rows(self._served.growing.predicted) >= 0)

    def id_of(self, node_type: str, number: int) -> Any:
        if (row := self._rows(node_type)[number]) < 0:
            assert self._served.linker is not None
            return self._served.linker.hub_name(number)
        cells = self._served.held.tables[node_type].take(np.array([row]))
        if (ids := cells.get('node_id')) is None or ids.isna().all(axis=None):
            return int(cells[NUMBER][0])
        parts = tuple(column.tolist()[0] for _, column in ids.items())
        return parts if len(parts) > 1 else parts[0]

    def features_of(self, node_type: str, number: int) -> Features:
        rows = self._rows(node_type)[number : number + 1]
        if rows[0] < 0:
            return Features.empty(1)
        return features_of(self._served.held.tables[node_type].take(rows))

    def _rows(self, node_type: str) -> np.ndarray:
        """The latest held row of each node, or -1 for a hidden one."""
        if node_type not in self._held_rows:
            numbers = self._served.numbers[node_type].values[:]
            rows = np.full(self._served.growing.tables[node_type].size, -1)
            placed = np.flatnonzero(numbers >= 0)
            np.maximum.at(rows, numbers[placed], placed)
            self._held_rows[node_type] = rows
        return self._held_rows[node_type]
