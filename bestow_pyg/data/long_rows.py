"""Rows of a long table, taken with as little new memory as can be."""

import numpy as np
import pandas as pd

from bestow_pyg.data.sizes import is_long
from bestow_pyg.utils.ranges import as_run
from bestow_pyg.utils.workspace import allocate_array, row_chunks


def take_along(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``values[..., rows]``. Many are a view, or else in the workspace."""
    if not is_long(len(rows)) or rows.dtype == bool:
        return values[..., rows]
    if isinstance(run := as_run(rows), slice):
        return values[..., run]
    taken = allocate_array((*values.shape[:-1], len(rows)), values.dtype)
    for chunk in row_chunks(len(rows), 1):
        taken[..., chunk] = values[..., rows[chunk]]
    return taken


def take_index(ids: pd.Index, rows: np.ndarray) -> pd.Index:
    """The same for ids."""
    run = as_run(rows)
    if (
        ids.dtype != np.int64
        or isinstance(run, slice)
        or not is_long(len(rows))
    ):
        return ids[run]
    return pd.Index(
        take_along(ids.to_numpy(), rows), name=ids.name, copy=False
    )


def take_table(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """The same for a frame, whose rows are then numbered from 0."""
    if not is_long(len(rows)):
        return table.iloc[rows].reset_index(drop=True)
    run = as_run(rows)
    columns = {
        name: take_along(column.to_numpy(), rows)
        if column.dtype == float
        else column.iloc[run].reset_index(drop=True)
        for name, column in table.items()
    }
    return pd.DataFrame(columns, range(len(rows)), table.columns, copy=False)
