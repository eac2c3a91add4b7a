"""The part of a dated graph that a fit may read."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from bestow_pyg.data.calendar import recurring_parts, without_date_numbers
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.periods import TimeFolds, last_known, split_by_time
from bestow_pyg.data.split import Split
from bestow_pyg.data.typed import TypedGraph


@dataclass(frozen=True, eq=False)
class Past:
    """A graph as it was when the last of the fit's labels became known.

    Attributes:
        whole: The caller's graph, which only the final answers read.
        rows: Where the predicted rows of ``graph`` are in ``whole``.
    """

    whole: Dataset
    graph: TypedGraph
    rows: Tensor
    split: Split
    folds: TimeFolds
    notes: list[str]

    @classmethod
    def of(
        cls,
        whole: Dataset,
        train: Tensor,
        val: Tensor,
        num_folds: int,
        num_repeats: int,
    ) -> 'Past':
        assert whole.typed is not None
        graph, kept = whole.typed.until(last_known(whole.typed, train | val))
        parts = recurring_parts(graph.rows.times) if graph.dates else ()
        graph, dropped = without_date_numbers(graph, parts)
        notes = [
            'Time is used: no row receives anything dated after its own '
            'time. To ignore it, pass use_time=False.'
        ]
        if dropped:
            notes.append(
                f'Not used: {", ".join(dropped)}. They repeat the month or '
                f'day of a time that spans under two years.'
            )
        rows = torch.from_numpy(kept)
        split, folds = split_by_time(
            graph, train[rows], val[rows], num_folds, num_repeats
        )
        return cls(whole, graph, rows, split, folds, notes)

    @property
    def dataset(self) -> Dataset:
        """Its features and links, beside ``whole``'s ids and labels."""
        return self.whole.with_typed(self.graph)

    def on_all_labels(self) -> 'Past':
        train, before = self.split.train, self.folds
        folds = TimeFolds.fit(
            self.graph, train, before.num_folds, len(before.starts)
        )
        split = replace(
            self.split, fitting=train, held_out=folds.held_out(self.graph)
        )
        return replace(self, split=split, folds=folds)
