"""Making typical what a row reads from other tables, one cause at a time."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.graph import Graph
from bestow_pyg.stacking.features.paths.columns import (
    Summaries,
    as_blocks,
    summarise,
    summary_origin,
)
from bestow_pyg.stacking.features.structure import PATH_COLUMNS
from bestow_pyg.stacking.plan.paths import COUNTS, PathColumns

_SAMPLE_ROWS = 5000

Key = tuple[str, int]


class LinkedColumns:
    """A sum is a count times a mean, and each of the two is its own cause.

    Attributes:
        names: Of the causes, in the user's words.
    """

    def __init__(self, whole: Graph, plans: tuple[PathColumns, ...]) -> None:
        self._plans, self._names, self._typical = plans, [], []
        rows = np.arange(
            0, whole.num_nodes, whole.num_nodes // _SAMPLE_ROWS + 1
        )
        for plan in plans:
            found = summarise(whole, _with_count(plan), rows=rows)
            sums = [key for key in plan.columns if _count_of(key)]
            keys = [*plan.columns, *filter(None, map(_count_of, sums))]
            typical = {key: found[key].cpu().nanmedian() for key in keys}
            for key in sums:
                total = found[_count_of(key) or key].expm1().nansum()
                typical[key] = (found[key].nansum() / total).nan_to_num().cpu()
            self._typical.append(typical)
            self._names.append({key: _name(whole, plan, key) for key in keys})
        names = (name for each in self._names for name in each.values())
        self.names = list(dict.fromkeys(names))

    def make_typical(
        self, graph: Graph, rows: np.ndarray, ignored: np.ndarray
    ) -> None:
        """Gives ``graph`` its columns. ``ignored`` is ``[rows, names]``."""
        at, off = torch.from_numpy(rows), torch.from_numpy(ignored)
        masks = dict(zip(self.names, off.T, strict=True))
        found = []
        for plan, names, typical in zip(
            self._plans, self._names, self._typical, strict=True
        ):
            summaries = summarise(graph, _with_count(plan))
            own = {key: summaries[key].cpu()[at] for key in names}
            is_off = {key: masks[name] for key, name in names.items()}
            for key in plan.columns:
                values = summaries[key].cpu().clone()
                values[at] = _typical_where(key, own, typical, is_off)
                summaries[key] = values
            found.append((plan, summaries))
        graph.memo(PATH_COLUMNS, lambda: as_blocks(graph, found))


def _typical_where(
    key: Key, own: Summaries, typical: Summaries, is_off: Summaries
) -> Tensor:
    """A gap stays one, since it says that there was nothing to summarise."""
    values = own[key]
    if (count := _count_of(key)) is None:
        return torch.where(is_off[key] & ~values.isnan(), typical[key], values)
    size = own[count].expm1()
    mean = torch.where(
        is_off[key] | (size < 1e-4), typical[key], values / size
    )
    size = torch.where(is_off[count], typical[count].expm1(), size)
    return torch.where(is_off[key] | is_off[count], mean * size, values)


def _count_of(key: Key) -> Key | None:
    """Of a sum, the summary that holds the log of its count."""
    summary = key[0]
    return (
        (summary.replace('sum', 'count'), COUNTS)
        if summary.startswith('sum')
        else None
    )


def _with_count(plan: PathColumns) -> PathColumns:
    """A history always has its counts. Other summaries must ask."""
    if plan.half_lives or not any(map(_count_of, plan.columns)):
        return plan
    return replace(plan, columns=(*plan.columns, ('count', COUNTS)))


def _name(graph: Graph, plan: PathColumns, key: Key) -> str:
    origin, summary = summary_origin(graph.encoded, plan, *key), key[0]
    if origin.column is not None:
        return f'{origin.table}.{origin.column}'
    if summary.startswith('count '):
        summary = 'recent count'
    elif 'since' not in summary:
        summary = 'count'
    return f'{origin.table} ({summary})'
