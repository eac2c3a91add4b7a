"""Finds where a labelled edge, or its label, is in the graph once more."""

from typing import Literal

import numpy as np
import pandas as pd

from bestow_pyg.data.columns.features import densify
from bestow_pyg.data.graphs.typed import Relation, Store, TypedGraph
from bestow_pyg.utils.ranges import sample_evenly

# Which repeats of a pair are one edge: all, those with equal cells, or none.
Repeats = Literal['pair', 'cells', 'none']

_SAMPLE_ROWS = 10_000
_MIN_ROWS = 10
# Copies disagree at most this share as often as unrelated edges do.
_MAX_DISAGREEMENT = 0.02
# Agreement shows nothing unless chance would give this many disagreements.
_MIN_EXPECTED = 3
_MIN_RANK_CORRELATION = 0.999


def hash_rows(*columns: np.ndarray) -> np.ndarray:
    frame = pd.DataFrame(dict(enumerate(columns)))
    hashes = pd.util.hash_pandas_object(frame, index=False)
    return hashes.to_numpy().view(np.int64)


def count_before(keys: np.ndarray) -> np.ndarray:
    """How often each key has occurred before."""
    return pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy()


def find_first(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Each key's first place in ``among``, or -1."""
    index = pd.Index(among)
    first = np.flatnonzero(~index.duplicated())
    return np.append(first, -1)[index[first].get_indexer(keys)]


def is_among(ends: np.ndarray, others: np.ndarray) -> np.ndarray:
    return find_first(hash_rows(*ends), hash_rows(*others)) >= 0


def find_own_edges(asked: Relation, edges: Relation) -> np.ndarray:
    """Each labelled edge's place in the graph, or -1. Repeats go in turn."""
    keys = [hash_rows(*each.ends) for each in (asked, edges)]
    if asked.store.time is not None and edges.store.time is not None:
        keys = [hash_rows(*x.ends, x.store.times) for x in (asked, edges)]
    in_turn = find_first(*(hash_rows(x, count_before(x)) for x in keys))
    return np.where(in_turn >= 0, in_turn, find_first(*keys))


def number_repeats(
    ends: np.ndarray, cells: Store, repeats: Repeats
) -> np.ndarray:
    """Tells apart the distinct edges of a pair, by numbers from 0."""
    pairs = hash_rows(*ends)
    if repeats != 'cells':
        return count_before(pairs) * (repeats == 'none')
    keys = hash_rows(pairs, cells.features.row_hashes())
    first = find_first(keys, keys)
    distinct, which = np.unique(first, return_inverse=True)
    return count_before(pairs[distinct])[which]


def choose_repeats(
    ends: np.ndarray, cells: Store, codes: np.ndarray
) -> Repeats:
    """The widest kind of repeat whose labels agree. Code -1 is no label."""
    pairs = hash_rows(*ends)
    if _are_copies(pairs, pairs, codes):
        return 'pair'
    keys = hash_rows(pairs, cells.features.row_hashes())
    return 'none' if _are_copies(keys, keys, codes) is False else 'cells'


def reverses_agree(
    ends: np.ndarray, numbers: np.ndarray, codes: np.ndarray
) -> bool | None:
    """Whether both directions have one label, or ``None`` if too few tell."""
    codes = np.where(ends[0] == ends[1], -1, codes)
    keys = hash_rows(*ends, numbers), hash_rows(*ends[::-1], numbers)
    return _are_copies(*keys, codes)


def _are_copies(
    keys: np.ndarray, others: np.ndarray, codes: np.ndarray
) -> bool | None:
    known = codes >= 0
    twin, codes = find_first(others[known], keys[known]), codes[known]
    rows = np.flatnonzero((twin >= 0) & (twin != np.arange(len(twin))))
    shares = np.bincount(codes) / max(len(codes), 1)
    expected = len(rows) * (1 - shares @ shares)
    if (codes[rows] != codes[twin[rows]]).sum() > _MAX_DISAGREEMENT * expected:
        return False
    return True if expected >= _MIN_EXPECTED else None


def find_mirrors(graph: TypedGraph, edges: Relation) -> list[str]:
    """The other relations that hold the same edges, in either direction."""
    mirrors = []
    for key, other in graph.relations.items():
        types = other.source, other.target
        for way in (1, -1) if key != edges.key else ():
            if types[::way] != (edges.source, edges.target):
                continue
            ends = other.ends[::way]
            # A split may have left the held-out edges in the reverse.
            if other.name == f'rev_{edges.name}' or (
                len(edges.store)
                and len(other.store) <= 4 * len(edges.store)
                and is_among(edges.ends, ends).mean() > 0.9
            ):
                mirrors.append(key)
    return mirrors


def find_label_copies(cells: Store, labels: pd.DataFrame) -> list[str | int]:
    """The columns, by name or by number in ``x``, that a label determines."""
    rows = sample_evenly(np.arange(len(labels)), _SAMPLE_ROWS)
    features = cells.features.take(rows)
    columns: dict = dict(features.table.items())
    if features.x is not None:
        x = densify(features.x).double().cpu().numpy()
        columns |= dict(enumerate(map(pd.Series, x.T)))
    targets = labels.iloc[rows].reset_index(drop=True)
    return [
        key
        for key, column in columns.items()
        if any(_follows(column, label) for _, label in targets.items())
    ]


def _follows(column: pd.Series, label: pd.Series) -> bool:
    present = column.notna() & label.notna()
    column, label = column[present], label[present].infer_objects()
    if len(column) < _MIN_ROWS or column.nunique() < 2:
        return False
    if 2 * label.nunique() <= len(label):
        return column.groupby(label, observed=True).nunique().max() == 1
    if column.dtype.kind not in 'iuf' or label.dtype.kind not in 'iuf':
        return False
    return abs(column.rank().corr(label.rank())) > _MIN_RANK_CORRELATION
