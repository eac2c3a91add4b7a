"""Predictions, labels and errors, propagated without leaking.

Each copy's values are propagated apart, from the labels outside its fold.
A training node then takes its own fold's result, and any other the mean.
So nothing that a node receives depends on the labels of its fold.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor

from bestow_pyg.data.blocks import storage_dtype
from bestow_pyg.data.problem import Problem
from bestow_pyg.data.target import spread_labels
from bestow_pyg.sparse import Operator

# Scaled by the share of nodes that are labelled.
_MASS_FLOOR = 0.04


def propagate(
    problem: Problem, step: Operator, guess: Tensor, steps: Sequence[int]
) -> list[Tensor]:
    """The copies' ``[N, M, C]`` predictions after each of ``steps``."""
    return _by_fold(problem, lambda c: _iterate(step, guess[:, c], steps))


def nearby_errors(
    problem: Problem, walk: Operator, guess: Tensor, steps: Sequence[int]
) -> list[Tensor]:
    """The mean of label less ``guess`` over the known nodes that are near.

    With the training mean as the guess, these are the label signals.
    """
    return _by_fold(problem, lambda c: _errors(problem, walk, guess, c, steps))


def nearby_mass(
    problem: Problem, walk: Operator, steps: Sequence[int]
) -> Tensor:
    """How much is known nearby, relative to the whole graph."""

    def mass(copies: slice) -> Iterator[Tensor]:
        visible = problem.visible(copies).float()
        visible = visible / visible.mean(0).clamp(min=1e-12)
        return _iterate(walk, visible[..., None], steps)

    return torch.cat(_by_fold(problem, mass), dim=1)


def correct_and_smooth(
    problem: Problem,
    correct: Operator,
    smooths: Sequence[Operator],
    guess: Tensor,
    num_steps: int,
) -> list[Tensor]:
    """Adds nearby errors, puts the known labels in, and smooths each way."""

    def answers(copies: slice) -> Iterator[Tensor]:
        (corrected,) = _errors(problem, correct, guess, copies, [num_steps])
        corrected += guess[:, copies]
        known = problem.known
        corrected[known] = torch.where(
            problem.visible(copies)[known, :, None],
            _known_targets(problem)[:, None],
            corrected[known],
        )
        for smooth in smooths:
            yield from _iterate(smooth, corrected, [num_steps])

    return _by_fold(problem, answers)


def _errors(
    problem: Problem,
    walk: Operator,
    guess: Tensor,
    copies: slice,
    steps: Sequence[int],
) -> Iterator[Tensor]:
    known = problem.known
    mass = problem.visible(copies).float()[..., None]
    errors = mass.new_zeros(guess[:, copies].shape)
    errors[known] = mass[known] * (
        _known_targets(problem)[:, None] - guess[:, copies][known]
    )
    floor = _MASS_FLOOR * mass.mean(0) + 1e-12
    totals, masses = _iterate(walk, errors, steps), _iterate(walk, mass, steps)
    for total, reached in zip(totals, masses, strict=True):
        yield total.div_(reached + floor)


def _known_targets(problem: Problem) -> Tensor:
    labels = problem.labels[problem.known]
    return spread_labels(labels, problem.target.num_classes)


def _iterate(
    step: Operator, values: Tensor, steps: Sequence[int]
) -> Iterator[Tensor]:
    # To the kernel, copies are only more columns.
    for result in step.iterate(values.flatten(1).float().contiguous(), steps):
        yield result.view(values.shape)


def _by_fold(
    problem: Problem, results_of: Callable[[slice], Iterable[Tensor]]
) -> list[Tensor]:
    """Folds each ``[N, m, C]`` result, a run of copies at a time."""
    totals: list[Tensor] = []
    for copies in problem.folds.chunks(problem.target.width):
        for index, result in enumerate(results_of(copies)):
            part = problem.folds.combine(result, copies=copies)
            if index == len(totals):
                totals.append(part.to(storage_dtype(*part.shape)))
            else:
                totals[index] += part
    return totals
