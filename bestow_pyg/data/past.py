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
        val: Tensor | None,
        num_folds: int,
        num_repeats: int,
    ) -> 'Past':
        """With ``val=None``, every label trains and none chooses."""
        assert whole.typed is not None
        labelled = train if val is None else train | val
        graph, kept = whole.typed.until(last_known(whole.typed, labelled))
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
        if val is None:
            split, folds = _all_train(
                graph, train[rows], num_folds, num_repeats
            )
        else:
            split, folds = split_by_time(
                graph, train[rows], val[rows], num_folds, num_repeats
            )
        return cls(whole, graph, rows, split, folds, notes)

    @property
    def dataset(self) -> Dataset:
        """Its features and links, beside ``whole``'s ids and labels."""
        return self.whole.with_typed(self.graph)

    def on_all_labels(self) -> 'Past':
        counts = self.folds.num_folds, len(self.folds.starts)
        split, folds = _all_train(self.graph, self.split.train, *counts)
        return replace(self, split=split, folds=folds)


def _all_train(
    graph: TypedGraph, train: Tensor, num_folds: int, num_repeats: int
) -> tuple[Split, TimeFolds]:
    folds = TimeFolds.fit(graph, train, num_folds, num_repeats)
    nobody, held_out = torch.zeros_like(train), folds.held_out(graph)
    return Split(train, train, nobody, held_out, num_folds, ''), folds
