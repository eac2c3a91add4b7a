"""Replaces joined and aggregated columns with medians, or with other rows'."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.graphs.graph import Graph
from bestow_pyg.data.graphs.steps import Path
from bestow_pyg.features.paths.columns import (
    STALENESS,
    Summaries,
    as_blocks,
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
        self._summaries: list[Summaries] = []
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
        for plan, keys, kept in zip_longest(
            self._plans, self._names, self._summaries
        ):
            if kept is None:
                found = summarise(self._whole, _with_count(plan), rows=sample)
            else:
                found = {key: values[sample] for key, values in kept.items()}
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

    def keep_summaries(self) -> None:
        """Reads the whole graph once, for its columns and all shuffles."""
        whole = self._whole
        for plan, keys in zip(self._plans, self._names, strict=True):
            found = summarise(whole, _with_count(plan))
            self._summaries.append({key: found[key].cpu() for key in keys})
        kept = zip(self._plans, self._summaries, strict=True)
        whole.memo(PATH_COLUMNS, lambda: as_blocks(whole, kept))

    def shuffled(self, name: str, order: Tensor) -> Iterator[Summaries | None]:
        """The summaries of each plan that has the count or age ``name``."""
        if not self._summaries:
            self.keep_summaries()
        for plan, names, own, typical in zip(
            self._plans,
            self._names,
            self._summaries,
            self._typical,
            strict=True,
        ):
            if name not in names.values():
                yield None
                continue
            taken = typical | {
                x: own[x][order] for x in names if x[1] == COUNTS
            }
            is_off = {key: torch.tensor(names[key] == name) for key in names}
            yield {
                x: _typical_where(x, _count_of(plan, x), own, taken, is_off)
                for x in plan.columns
            }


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
