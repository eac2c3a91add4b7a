"""A table's ids as keys, so that new rows can be matched to a graph's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bestow_pyg.data.keyed import SOURCE, TARGET, KeyedRows, hash_keys
from bestow_pyg.tables.cells.keys import Ids, read_ids
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.sheets import named_sheet
from bestow_pyg.tables.cells.text import value_to_text
from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.survey.opened import OpenTable


def keys_in(table: OpenTable, columns: tuple[str, ...]) -> np.ndarray:
    return _hashed([*map(table.ids, columns)])


def keys_in_graph(
    store: Any, columns: tuple[str, ...], key: tuple[str, ...]
) -> np.ndarray:
    if columns == key:
        cells = store.node_id.to_frame(index=False).set_axis(key, axis=1)
    else:
        cells = store.link_table[list(columns)]
    parser = Parser(named_sheet('The keys', cells), Notes())
    return _hashed([read_ids(parser, name, True) for name in columns])


def unlinked_edges(
    ends: np.ndarray,
    keys: np.ndarray,
    edge_store: Callable[[np.ndarray], dict[str, Any]],
) -> dict[str, KeyedRows]:
    """Keeps the edges whose missing end may yet reach a Predictor.

    Args:
        ends: ``[2, rows]``, with -1 for an end that is missing.
        keys: Those of the ends.
        edge_store: Gives the attributes of the rows whose ends are not -1.
    """
    is_kept = (ends.min(0) < 0) & keys.all(0)
    if not is_kept.any():
        return {}
    store = edge_store(np.tile(np.where(is_kept, 0, -1), (2, 1)))
    kept = dict(zip((SOURCE, TARGET), keys[:, is_kept], strict=True))
    return {'unlinked_edges': KeyedRows(int(is_kept.sum()), store, kept)}


def _hashed(key: list[Ids]) -> np.ndarray:
    """One key for each row, from its text, or 0 if a part of it is empty."""
    parts = []
    for ids in key:
        values = ids.values.to_numpy()
        text = (
            [*map(value_to_text, values)]
            if values.dtype.kind == 'f'
            else values.astype(str).tolist()
        )
        parts.append(hash_keys([*text, None])[ids.codes])
    keys = parts[0]
    for part in parts[1:]:
        keys = pd.util.hash_array(keys) + part
    return keys * np.all(parts, axis=0)
