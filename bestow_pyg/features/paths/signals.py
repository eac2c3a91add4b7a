"""Labels and predictions along the paths that return to the predicted type."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import (
    GRAPH,
    LABELS,
    Block,
    Needs,
    derived_block,
)
from bestow_pyg.data.graphs.steps import LABEL_TABLE, Path, name_steps
from bestow_pyg.data.problem import Problem
from bestow_pyg.features import signals
from bestow_pyg.features.histories.cutoffs import cutoffs_of
from bestow_pyg.features.histories.history import (
    Stream,
    join,
    read_history,
    row_queries,
)
from bestow_pyg.features.paths.columns import path_blocks
from bestow_pyg.features.paths.plan import HalfLives
from bestow_pyg.features.paths.walks import PathWalk
from bestow_pyg.features.plan import FeaturePlan

# The values, what they need, the steps that they took and what they are.
Signal = tuple[Tensor, Needs, tuple[str, ...], str]


def walked_signals(
    problem: Problem, plan: FeaturePlan, blend: Tensor
) -> Iterator[Signal]:
    """In an undated graph, propagates each fold's labels and ``blend``."""
    assert plan.paths is not None
    powers, floor = plan.paths.powers, plan.settings.mass_floor
    for path in plan.paths.signals:
        if path[0].relation in plan.paths.learned_by_id:
            continue
        walk, names = PathWalk(problem.graph, path), name_steps(path)
        is_crowded = plan.paths.joins_crowd(path)
        if not is_crowded:
            prior = signals.prior_of(problem)
            walked = signals.propagate(
                problem, walk, blend, powers[:2], centre=prior
            )
            for power, values in zip(powers, walked, strict=False):
                yield values, GRAPH, names * power, 'blend'
        if plan.label_signals and not (is_crowded and plan.residual_signals):
            walked = labels_along(problem, path, powers, floor)
            for power, values in zip(powers, walked, strict=True):
                yield values, LABELS, names * power, 'labels'
        if plan.residual_signals:
            (values,) = signals.nearby_errors(problem, walk, blend, [1], floor)
            yield values, LABELS, names, 'errors'


def known_shares(problem: Problem, plan: FeaturePlan) -> Iterator[Block]:
    assert plan.paths is not None
    for path in plan.paths.signals if plan.label_signals else ():
        if plan.paths.joins_crowd(path):
            continue
        mass = signals.nearby_mass(problem, PathWalk(problem.graph, path), [1])
        yield derived_block(mass, LABELS, name_steps(path), 'known share')


def labels_along(
    problem: Problem, path: Path, powers: Sequence[int], floor: float
) -> list[Tensor]:
    walk, prior = PathWalk(problem.graph, path), signals.prior_of(problem)
    return signals.nearby_errors(problem, walk, prior, powers, floor)


def dated_signals(
    problem: Problem, plan: FeaturePlan, blend: Tensor | None
) -> Iterator[Block]:
    """In a dated graph, the histories of labels, predictions and errors.

    A label is visible from its ``known_at``. A row reads the earlier rows'
    ``blend`` from the copy that was not trained on that row.
    """
    paths, link = plan.paths, problem.link
    assert paths is not None and paths.centre is not None
    labels = label_stream(problem, paths.centre)
    if plan.label_signals:
        yield from path_blocks(problem.graph, paths.label_histories, labels)
    if blend is None:
        return
    most = plan.settings.max_signal_width // 4
    centred = link.informative(blend.cpu().float() - paths.centre)[..., :most]
    typed = problem.graph.encoded.typed
    later = np.nextafter(typed.rows.times, np.inf)
    # A row with no time is before no other.
    later[typed.rows.times == -np.inf] = np.inf
    streams = {('blend', GRAPH): (centred, later)}
    if plan.residual_signals:
        errors = torch.from_numpy(labels.values)[:, None, :most] - centred
        streams['errors', LABELS] = errors, labels.visible
    for path, half_lives in paths.prediction_histories:
        for (summary, needs), (copies, visible) in streams.items():
            cutoffs = None
            if needs == LABELS:
                cutoffs = cutoffs_of(typed, path, LABEL_TABLE)
            values = _read_copies(
                problem, path, half_lives, copies, visible, cutoffs
            )
            yield derived_block(
                values, needs, name_steps(path), summary, 'number'
            )


def label_stream(problem: Problem, centre: Tensor) -> Stream:
    """The known labels less ``centre``, each visible from its ``known_at``."""
    link, known = problem.link, problem.known.cpu()
    labels = problem.labels.cpu()
    present = known[:, None] & link.present(labels)
    values = torch.where(present, link.targets(labels) - centre, torch.nan)
    return Stream(link.informative(values).numpy(), label_times(problem))


def label_times(problem: Problem) -> np.ndarray:
    """From when each row's label is visible: never, if it is not known."""
    known_at = problem.graph.encoded.typed.rows.known_at
    return np.where(problem.known.cpu().numpy(), known_at, np.inf)


def _read_copies(
    problem: Problem,
    path: Path,
    half_lives: HalfLives | None,
    copies: Tensor,
    visible: np.ndarray,
    cutoffs: np.ndarray | None,
) -> Tensor:
    graph, (_, num_copies, width) = problem.graph.encoded, copies.shape
    stream = Stream(copies.flatten(1).numpy(), visible)
    queries = row_queries(graph, cutoffs=cutoffs)
    if half_lives is None:
        found = join(graph, path, stream, queries)[:, None]
    else:
        half_lives = replace(half_lives, rows=half_lives.rows[:2], times=())
        history = read_history(graph, path, stream, queries, half_lives)
        found = history.means(half_lives.shrinkage)[..., : num_copies * width]
    values = (
        torch.from_numpy(found).nan_to_num().unflatten(2, (num_copies, width))
    )
    by_copy = values.transpose(1, 2).flatten(2).to(problem.graph.device)
    return problem.folds.combine(by_copy)
