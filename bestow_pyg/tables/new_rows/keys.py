"""A table's ids as keys, so that new rows can be matched to a graph's."""

from typing import Any

import numpy as np

from bestow_pyg.data.keyed import hash_keys
from bestow_pyg.tables.cells.keys import Ids, read_ids
from bestow_pyg.tables.cells.parser import Parser
from bestow_pyg.tables.cells.sheets import named_sheet
from bestow_pyg.tables.cells.text import value_to_text
from bestow_pyg.tables.notes import Notes
from bestow_pyg.tables.survey.opened import OpenTable


def keys_in(table: OpenTable, columns: tuple[str, ...]) -> np.ndarray:
    return hash_keys(_spelled([*map(table.ids, columns)]))


def keys_in_graph(
    store: Any, columns: tuple[str, ...], key: tuple[str, ...]
) -> np.ndarray:
    if columns == key:
        cells = store.node_id.to_frame(index=False).set_axis(key, axis=1)
    else:
        cells = store.link_table[list(columns)]
    parser = Parser(named_sheet('The keys', cells), Notes())
    return hash_keys(_spelled([read_ids(parser, x, True) for x in columns]))


def _spelled(key: list[Ids]) -> list[str | None]:
    """One text for each row's key, or ``None`` if a part of it is empty."""
    parts = []
    for ids in key:
        values = ids.values.to_numpy()
        text = (
            [*map(value_to_text, values)]
            if values.dtype.kind == 'f'
            else values.astype(str).tolist()
        )
        parts.append(np.array([*text, None], object)[ids.codes].tolist())
    if len(parts) == 1:
        return parts[0]
    rows = zip(*parts, strict=True)
    return [None if None in row else repr(row) for row in rows]
