"""Propagates predictions, labels and errors without leaking a label.

Each copy of a bagged learner has its values propagated separately, from the
labels outside its fold. A training node then takes its own fold's result, and
any other node takes the mean. So nothing that a node receives depends on the
labels of its fold.

Given ``rows``, a function stores its results at those nodes alone.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter, methodcaller
from typing import Protocol

import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import storage_dtype
from bestow_pyg.data.graphs.graph import inverse_out_degree, neighbour_sum
from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.problem import Problem
from bestow_pyg.data.splits.folds import add_weighted
from bestow_pyg.features.panels import is_long_propagation, list_panels
from bestow_pyg.learners.base import mean_label
from bestow_pyg.sparse import Adjacency, Operator, neighbour_extremes
from bestow_pyg.utils.workspace import (
    allocate,
    checkpointed,
    converted,
    map_units,
)
from bestow_pyg.utils.workspace.scratch import reusing_scratch, scratch


class Walk(Protocol):
    """An ``Operator``, or a path that returns to the predicted type."""

    def iterate(
        self, x: Tensor, steps: Sequence[int], /
    ) -> Iterator[Tensor]: ...


def propagate(
    problem: Problem,
    step: Walk,
    guess: Tensor,
    steps: Sequence[int],
    rows: Tensor | None = None,
    centre: Tensor | None = None,
) -> list[Tensor]:
    """The copies' ``[N, M, C]`` predictions after each of ``steps``.

    They are less any ``centre``, which has the same shape.
    """

    def results(copies: slice, columns: slice) -> Iterator[Tensor]:
        values = guess[:, copies, columns]
        if centre is not None:
            values = values - centre[:, copies, columns]
        return _iterate(step, values, steps, rows)

    return _by_fold(
        problem, results, 'predictions', (step, guess, steps, centre), rows
    )


def nearby_errors(
    problem: Problem,
    walk: Walk,
    guess: Tensor,
    steps: Sequence[int],
    floor: float,
    rows: Tensor | None = None,
) -> list[Tensor]:
    """The mean of label minus ``guess`` over the labelled nodes nearby.

    With the training mean as the guess, these are the label signals.
    """
    results = partial(_errors, problem, walk, guess, steps, floor, rows)
    inputs = walk, guess, steps, floor
    return _by_fold(
        problem, results, 'labels and errors', inputs, rows, extra=1
    )


def nearby_mass(problem: Problem, walk: Walk, steps: Sequence[int]) -> Tensor:
    """The share of labelled nodes nearby, over that of the whole graph."""

    def mass(copies: slice, _: slice) -> Iterator[Tensor]:
        visible = problem.visible(copies).float()
        visible /= problem.known_share(copies, by_cell=False).clamp(min=1e-12)
        return _iterate(walk, visible[..., None], steps)

    return torch.cat(
        _by_fold(problem, mass, 'known shares', (walk, steps), width=1), dim=1
    )


def error_statistics(
    problem: Problem, adjacency: Adjacency, guess: Tensor
) -> Tensor:
    """Five statistics of the labelled neighbours' label minus ``guess``.

    They are the minimum, the maximum, the standard deviation, the sum, and a
    mean weighted by inverse degree. Each informative column gets all five.
    """
    discount = inverse_out_degree(adjacency)[:, None]

    def statistics(copies: slice, _: slice) -> Iterator[Tensor]:
        labels = problem.link.targets(problem.labels)[:, None]
        kept = slice(-problem.link.num_informative, None)
        errors = labels[..., kept] - guess[:, copies, kept]
        size = errors.shape[:2]
        visible = problem.visible_cells(copies).expand_as(errors).flatten(1)
        mass = visible.float()
        errors = errors.flatten(1) * mass

        # Columns go side by side, as each pass over the edges has its cost.
        wide, weights = errors.double(), mass * discount
        moments = torch.cat([wide**2, wide], dim=1)
        moments = neighbour_sum(adjacency, moments)
        del wide
        total, count, weighted, weight = neighbour_sum(
            adjacency, torch.cat([errors, mass, errors * weights, weights], 1)
        ).chunk(4, dim=1)
        square, mean = (
            x / count.clamp(min=1e-30) for x in moments.chunk(2, 1)
        )
        extremes = neighbour_extremes(
            adjacency, errors.masked_fill(~visible, torch.nan)
        )
        columns = [
            *(each.nan_to_num(0, 0, 0) for each in extremes),
            (square - mean**2).clamp(min=0).sqrt().float(),
            total,
            weighted / weight.clamp(min=1e-30),
        ]
        yield torch.stack(columns, dim=2).view(*size, -1)

    width = 5 * problem.link.num_informative
    (values,) = _by_fold(
        problem, statistics, 'statistics', (adjacency, guess), width=width
    )
    return converted(values, torch.float32)


def correct_and_smooth(
    problem: Problem,
    correct: Operator,
    smooths: Sequence[Operator],
    guess: Tensor,
    num_steps: int,
    floor: float,
    rows: Tensor | None = None,
) -> list[Tensor]:
    """Correct and Smooth, with one result for each of ``smooths``."""

    def answers(copies: slice, columns: slice) -> Iterator[Tensor]:
        (errors,) = _errors(
            problem, correct, guess, [num_steps], floor, None, copies, columns
        )
        corrected = _floats(guess[:, copies, columns], copy=True).add_(errors)
        del errors
        known = nodes_of(problem.known)
        corrected[known] = torch.where(
            _at(problem.visible_cells(copies), columns)[known],
            _known_targets(problem)[:, None, columns],
            corrected[known],
        )
        walks = [_iterate(x, corrected, [num_steps], rows) for x in smooths]
        return chain.from_iterable(walks)

    inputs = correct, smooths, guess, num_steps, floor
    return _by_fold(
        problem, answers, 'corrected predictions', inputs, rows, extra=1
    )


def smooth_with_labels(
    problem: Problem,
    walk: Walk,
    guess: Tensor,
    prior: Tensor,
    steps: Sequence[int],
) -> Tensor:
    """Averages ``guess`` with its propagation, known labels substituted."""

    def answers(copies: slice, columns: slice) -> Iterator[Tensor]:
        start, mean = (
            guess[:, copies, columns].float(),
            prior[:, copies, columns],
        )
        informed, known = start.clone(), problem.known
        informed[known] = torch.where(
            _at(problem.visible_cells(copies), columns)[known],
            _known_targets(problem)[:, None, columns],
            start[known],
        )
        # Centred, so that a row with no links on the path gets the prior.
        walks = _iterate(walk, informed - mean, steps)
        yield (start + mean + sum(walks) / len(steps)) / 2

    inputs = walk, guess, prior, steps
    return _by_fold(problem, answers, 'smoothed predictions', inputs)[0]


def prior_of(problem: Problem) -> Tensor:
    """``[N, M, C]``: the mean of the labels that each copy may use."""
    return problem.overall(_prior).expand(len(problem.known), -1, -1)


def _prior(problem: Problem) -> Tensor:
    known = problem.known
    return mean_label(
        problem.link, problem.labels[known], problem.folds.held_out[known]
    )


def _errors(
    problem: Problem,
    walk: Walk,
    guess: Tensor,
    steps: Sequence[int],
    floor: float,
    rows: Tensor | None,
    copies: slice,
    columns: slice,
) -> Iterator[Tensor]:
    known, guess = nodes_of(problem.known), guess[:, copies, columns]
    mass, width = _at(problem.visible_cells(copies), columns), guess.shape[2]
    # The mass of the labels travels beside their errors, as further columns.
    size = *guess.shape[:2], width + mass.shape[2]
    start = scratch(size, guess.device).zero_()
    start[known] = torch.cat(
        [
            mass[known]
            * (_known_targets(problem)[:, None, columns] - guess[known]),
            mass[known].float(),
        ],
        dim=2,
    )
    least = floor * _at(problem.known_share(copies), columns) + 1e-12

    def mean(sums: Tensor) -> Tensor:
        return sums[..., :width].div_(sums[..., width:] + least)

    return map(mean, _iterate(walk, start, steps, rows))


def _at(by_cell: Tensor, columns: slice) -> Tensor:
    """Some columns, unless one stands for all."""
    return by_cell if by_cell.shape[-1] == 1 else by_cell[..., columns]


def _known_targets(problem: Problem) -> Tensor:
    return problem.link.targets(problem.labels[problem.known])


def _floats(values: Tensor, copy: bool = False) -> Tensor:
    if values.dtype == torch.float32 and values.is_contiguous() and not copy:
        return values
    return scratch(values.shape, values.device).copy_(values)


def _iterate(
    step: Walk,
    values: Tensor,
    steps: Sequence[int],
    rows: Tensor | None = None,
) -> Iterator[Tensor]:
    """Keeps no reference to ``values`` or a result, as each may be large."""
    # To the kernel, copies are only more columns.
    results = step.iterate(_floats(values).flatten(1), steps)
    results = map(methodcaller('view', values.shape), results)
    return results if rows is None else map(itemgetter(rows), results)


@reusing_scratch()
def _by_fold(
    problem: Problem,
    results_of: Callable[[slice, slice], Iterator[Tensor]],
    subject: str,
    inputs: tuple,
    rows: Tensor | None = None,
    extra: int = 0,
    width: int | None = None,
) -> list[Tensor]:
    """Gives each node its own fold's slice of each ``[n, m, c]`` result.

    Args:
        results_of: Takes the copies and the columns of a panel.
        subject: What is propagated, for the progress bar.
        inputs: All that ``results_of`` reads, besides ``problem``.
        extra: As :func:`list_panels` takes it.
        width: That of a result whose columns cannot be computed apart. By
            default they are the target's.
    """
    shares, columns = problem.folds.shares, width or problem.target.width
    size = len(shares), shares.shape[1], columns
    panels = list_panels(*size, extra)
    if width:
        panels = [(x, slice(width)) for x, part in panels if not part.start]
    dtype = storage_dtype(len(shares), columns)
    shares = shares if rows is None else shares[rows]

    def sum_panels() -> list[Tensor]:
        totals: list[Tensor] = []
        title = f'propagating {subject}'
        each = map_units(
            lambda x: results_of(*x), panels, title, is_long_propagation(*size)
        )
        for results, (copies, part) in zip(each, panels, strict=True):
            index = 0  # enumerate would hold a result while the next is made.
            for result in results:
                if index == len(totals):
                    shape = len(shares), columns
                    totals.append(allocate(shape, dtype, shares.device))
                add_weighted(totals[index][:, part], result, shares[:, copies])
                del result
                index += 1  # noqa: SIM113
        return totals

    inputs = subject, problem, rows, *inputs
    return checkpointed(
        inputs, sum_panels, shares.is_cpu and is_long_propagation(*size)
    )
