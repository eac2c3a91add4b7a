"""The cells of edges: picked, joined, hidden and kept for a later graph."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bestow_pyg.data.columns.features import Features, densify
from bestow_pyg.data.graphs.typed import Relation, Store
from bestow_pyg.utils.storable import storable

WEIGHT = 'edge_weight'


@storable('edge_cells')
@dataclass(frozen=True, eq=False)
class SavedCells:
    """A :class:`Store` of edges, in the types that a saved folder holds."""

    size: int
    x: Tensor | None
    columns: dict[str, Any]
    time: np.ndarray | None
    known_at: np.ndarray | None

    @classmethod
    def of(cls, store: Store) -> 'SavedCells':
        features = store.features
        x = None if features.x is None else densify(features.x).cpu()
        columns = {
            k: as_saved(v.to_numpy()) for k, v in features.table.items()
        }
        return cls(len(store), x, columns, store.time, store.given_known_at)

    def store(self) -> Store:
        table = pd.DataFrame(self.columns, pd.RangeIndex(self.size))
        features = replace(Features.empty(self.size), x=self.x, table=table)
        return Store(features, None, self.time, None, self.known_at)


def as_saved(values: np.ndarray) -> Any:
    """An array of numbers, or else a list with ``None`` for a gap."""
    if values.dtype.kind in 'biuf':
        return values
    cells = pd.DataFrame(values).astype(object)
    cells = cells.where(cells.notna(), None).to_numpy()
    return cells.reshape(values.shape).tolist()


def cells_of(edges: Relation) -> Store:
    """What is known of each edge from its own time on, with its weight."""
    features = edges.store.features
    if edges.weight is not None:
        table = features.table.assign(**{WEIGHT: edges.weight})
        features = replace(features, table=table)
    return replace(edges.store, features=features, later=None)


def with_columns_of(first: Store, second: Store) -> Store:
    """``first``, with whatever only ``second`` has for the same edges."""
    own, other = first.features, second.features
    table = other.table.assign(**own.table.reset_index(drop=True))
    features = replace(
        other, x=other.x if own.x is None else own.x, table=table
    )
    dated = second if first.time is None else first
    return replace(dated, features=features)


def joined(first: Store, second: Store) -> Store:
    """The rows of both, in the columns of ``first``, with gaps for others."""
    size = len(second)

    def padded(own: np.ndarray | None, other: Any, gap: float) -> Any:
        other = np.full(size, gap) if other is None else other
        return None if own is None else np.concatenate([own, other])

    later = first.later and _joined_features(first.later, Features.empty(size))
    if (known_at := first.given_known_at) is None is not second.given_known_at:
        known_at = first.time
    return replace(
        first,
        features=_joined_features(first.features, second.features),
        time=padded(first.time, second.time, -np.inf),
        later=later,
        given_known_at=padded(
            known_at,
            second.time
            if second.given_known_at is None
            else second.given_known_at,
            np.nan,
        ),
    )


def _joined_features(first: Features, second: Features) -> Features:
    size, x = first.num_nodes + second.num_nodes, first.x
    if x is not None:
        x = densify(x).cpu()
        more = torch.full(
            (second.num_nodes, x.size(1)), torch.nan, device='cpu'
        )
        x = torch.cat(
            [x, more if second.x is None else densify(second.x).cpu()]
        )
    shared = first.table.columns.intersection(second.table.columns)
    table = first.table.reset_index(drop=True).reindex(pd.RangeIndex(size))
    for name in shared:
        parts = first.table[name], second.table[name]
        table[name] = pd.concat(parts, ignore_index=True)
    types = first.column_types() if len(first.table) else {}
    return replace(first, num_nodes=size, x=x, table=table, given_types=types)


def take_or_gaps(store: Store, rows: np.ndarray) -> Store:
    """Row -1 is one of gaps."""
    if rows.min(initial=0) < 0:
        store = joined(store, Store(Features.empty(1)))
    return store.take(np.where(rows < 0, len(store) - 1, rows))


def without_columns(edges: Relation, keys: tuple[str | int, ...]) -> Relation:
    """A column of ``x`` becomes 0, so that the others keep their numbers."""
    features, x = edges.store.features, edges.store.features.x
    if x is not None and (numbers := [k for k in keys if isinstance(k, int)]):
        x = densify(x).clone()
        hidden = [number for number in numbers if number < x.size(1)]
        x[:, hidden] = 0
        x = x if len(hidden) < x.size(1) else None
    table = features.table.drop(columns=list(keys), errors='ignore')
    store = replace(edges.store, features=replace(features, x=x, table=table))
    weight = None if WEIGHT in keys else edges.weight
    return replace(edges, store=store, weight=weight)
