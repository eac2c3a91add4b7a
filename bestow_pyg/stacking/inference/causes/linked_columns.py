"""Replaces joined and aggregated columns with medians, or with other rows'."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.graphs.graph import Graph
from bestow_pyg.data.graphs.steps import Path, TableKey
from bestow_pyg.features.paths.columns import (
    STALENESS,
    Summaries,
    as_blocks,
    path_blocks,
    summarise,
)
from bestow_pyg.features.paths.plan import COUNTS, PathColumns, PathPlan
from bestow_pyg.features.paths.search import count_fan_outs
from bestow_pyg.features.structure import PATH_COLUMNS
from bestow_pyg.stacking.inference.causes.names import Cause, CauseNames, Key
from bestow_pyg.stacking.inference.causes.wording import CountWords
from bestow_pyg.utils.ranges import sample_evenly

_SAMPLE_ROWS = 5000


class LinkedColumns:
    """The causes that come from other tables, and their typical values.

    A sum is treated as a count times a mean, which are two causes.

    Attributes:
        causes: By name, such as ``orders.amount``.
    """

    def __init__(self, whole: Graph, paths: PathPlan | None) -> None:
        self._whole, self._plans = whole, paths.columns if paths else ()
        self.causes: dict[str, Cause] = {}
        self._names: list[dict[Key, str]] = []
        self._words: dict[str, CountWords] = {}
        self._summaries: dict[int, Summaries] = {}
        if paths is None:
            return
        namer, dates = (
            CauseNames(whole.encoded, paths),
            whole.encoded.typed.dates,
        )
        for plan in paths.columns:
            counts = (_count_of(plan, key) for key in plan.columns)
            keys = [*plan.columns, *filter(None, counts)]
            causes = {key: namer.of(plan, key) for key in keys}
            self._names.append({key: x.name for key, x in causes.items()})
            for cause in causes.values():
                if cause.name not in self.causes and cause.counted:
                    self._words[cause.name] = CountWords(
                        cause.counted, plan.half_lives, dates
                    )
                self.causes.setdefault(cause.name, cause)

    @property
    def names(self) -> list[str]:
        return list(self.causes)

    def title(self, name: str) -> str | None:
        """What a cause measures, if it counts or times linked rows."""
        words = self._words.get(name)
        return words.title(self.causes[name].measure) if words else None

    @property
    def counted_paths(self) -> set[Path]:
        return {x.counted.path for x in self.causes.values() if x.counted}

    def describe(self, graph: Graph, row: np.ndarray) -> dict[str, str | None]:
        """Each such cause's value in words, at one row of ``graph``.

        ``graph`` needs only that row's edges along the ``counted_paths``.
        """
        return {
            name: words.describe(self.causes[name].measure, graph, row)
            for name, words in self._words.items()
        }

    @cached_property
    def _typical(self) -> list[Summaries]:
        sample = sample_evenly(np.arange(self._whole.num_nodes), _SAMPLE_ROWS)
        medians = []
        for plan, keys in zip(self._plans, self._names, strict=True):
            found = summarise(self._whole, _with_count(plan), rows=sample)
            typical = {key: found[key].cpu().nanmedian() for key in keys}
            for key in plan.columns:
                if _is_sum(key) and (count := _count_of(plan, key)):
                    mean = found[key].nansum() / found[count].expm1().nansum()
                    typical[key] = mean.nan_to_num().cpu()
            medians.append(typical)
        return medians

    def replace_in(
        self, graph: Graph, rows: np.ndarray, ignored: np.ndarray
    ) -> set[str]:
        """Computes the linked columns of ``graph``, with some causes removed.

        Args:
            ignored: A ``[rows, names]`` mask of the causes to remove.

        Returns:
            The causes whose table is out of date for the first of ``rows``.
        """
        at, off = torch.from_numpy(rows), torch.from_numpy(ignored)
        masks = dict(zip(self.names, off.T, strict=True))
        found, stale = [], set[str]()
        for plan, names, typical in zip(
            self._plans, self._names, self._typical, strict=True
        ):
            summaries = summarise(graph, _with_count(plan))
            if STALENESS in summaries and summaries[STALENESS][at[0]] > 0:
                stale.update(names.values())
            own = {key: summaries[key].cpu()[at] for key in names}
            is_off = {key: masks[name] for key, name in names.items()}
            for key in plan.columns:
                values = summaries[key].cpu().clone()
                count = _count_of(plan, key)
                values[at] = _typical_where(key, count, own, typical, is_off)
                summaries[key] = values
            found.append((plan, summaries))
        graph.memo(PATH_COLUMNS, lambda: as_blocks(graph, found))
        return stale

    def shuffle_in(self, graph: Graph, name: str, order: Tensor) -> None:
        """Gives each row the count or age ``name`` of its row in ``order``."""

        def shuffled(place: int) -> Summaries | None:
            plan, names = self._plans[place], self._names[place]
            if name not in names.values():
                return None
            if place not in self._summaries:
                found = summarise(self._whole, _with_count(plan))
                self._summaries[place] = {x: found[x].cpu() for x in names}
            own = self._summaries[place]
            typical = self._typical[place] | {
                key: own[key][order] for key in names if key[1] == COUNTS
            }
            is_off = {x: torch.tensor(names[x] == name) for x in names}
            return {
                x: _typical_where(x, _count_of(plan, x), own, typical, is_off)
                for x in plan.columns
            }

        self._set_columns(graph, None, map(shuffled, range(len(self._plans))))

    def reuse_in(self, graph: Graph, changed: TableKey) -> None:
        """Computes for ``graph`` only the columns that read ``changed``."""
        self._set_columns(
            graph,
            changed,
            (
                summarise(graph, plan) if _reads(plan, changed) else None
                for plan in self._plans
            ),
        )

    def _set_columns(
        self,
        graph: Graph,
        changed: TableKey | None,
        summaries: Iterable[Summaries | None],
    ) -> None:
        whole, found = self._whole, zip(self._plans, summaries, strict=True)
        kept = whole.memo(
            PATH_COLUMNS, lambda: path_blocks(whole, self._plans)
        )
        graph.encoded.reuse(whole.encoded, changed)
        graph.memo(PATH_COLUMNS, lambda: as_blocks(graph, found, kept))


def _reads(plan: PathColumns, table: TableKey) -> bool:
    """A step along a part of a relation reads that relation's columns."""
    parts = {(step.relation, False) for step in plan.path if step.part}
    return table in {plan.table, *parts}


def _typical_where(
    key: Key,
    count: Key | None,
    own: Summaries,
    typical: Summaries,
    is_off: Summaries,
) -> Tensor:
    values, off = own[key], is_off[key]
    if count is None:
        return torch.where(off, typical[key], values)
    if not _is_sum(key):
        # A gap means that there were no rows, so the count is its cause.
        off = torch.where(values.isnan(), is_off[count], off)
        return torch.where(off, typical[key], values)
    size = own[count].expm1()
    mean = torch.where(off | (size < 1e-4), typical[key], values / size)
    size = torch.where(is_off[count], typical[count].expm1(), size)
    return torch.where(off | is_off[count], mean * size, values)


def _is_sum(key: Key) -> bool:
    return key[0].startswith('sum')


def _count_of(plan: PathColumns, key: Key) -> Key | None:
    """The summary that holds the log of how many rows ``key`` summarises."""
    if key[1] == COUNTS or not (plan.half_lives or count_fan_outs(plan.path)):
        return None
    return key[0].replace('sum', 'count') if _is_sum(key) else 'count', COUNTS


def _with_count(plan: PathColumns) -> PathColumns:
    """Adds the count to an aggregate. A history always has its counts."""
    if plan.half_lives or not count_fan_outs(plan.path):
        return plan
    return replace(plan, columns=(*plan.columns, ('count', COUNTS)))
