"""Closed-form candidates: the first layer's blend, smoothed or corrected."""

from collections.abc import Iterator

import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import GRAPH, LABELS, Needs
from bestow_pyg.features import signals
from bestow_pyg.features.paths.signals import labels_along
from bestow_pyg.features.paths.walks import PathWalk
from bestow_pyg.sparse import Operator
from bestow_pyg.stacking.layers.outputs import LayerOutputs
from bestow_pyg.stacking.plan import Candidate
from bestow_pyg.utils.workspace import converted, row_chunks

Answers = Iterator[tuple[Candidate, Needs, Tensor]]


def closed_forms(
    outputs: LayerOutputs, forms: list[Candidate], nodes: Tensor
) -> Answers:
    """Each of ``forms``, with what it needs and its answer at ``nodes``."""
    for kind, compute in _FORMULAS.items():
        if chosen := [form for form in forms if form.kind == kind]:
            for form, needs, answer in compute(outputs, chosen, nodes):
                link = outputs.problem.link
                answer = converted(answer, torch.float32)
                yield form, needs, link.normalise_(answer, 1e-6)
                del answer


def _mean(
    outputs: LayerOutputs, forms: list[Candidate], nodes: Tensor
) -> Answers:
    yield forms[0], LABELS - GRAPH, _prior(outputs, nodes)


def _smoothed(
    outputs: LayerOutputs, forms: list[Candidate], nodes: Tensor
) -> Answers:
    blend, steps = outputs.blend, [outputs.plan.settings.smoothing_steps]
    for form in forms:
        step = _smoother(outputs, *form.parameters)
        (answer,) = signals.propagate(
            outputs.problem, step, blend.copies, steps, outputs.stored.nodes
        )
        yield form, blend.needs | GRAPH, outputs.stored.answers(answer)


def _correct_and_smooth(
    outputs: LayerOutputs, forms: list[Candidate], nodes: Tensor
) -> Answers:
    settings = outputs.plan.settings
    answers = signals.correct_and_smooth(
        outputs.problem,
        _smoother(outputs, settings.correcting_lam),
        [_smoother(outputs, *form.parameters) for form in forms],
        outputs.blend.copies,
        settings.correcting_steps,
        settings.mass_floor,
        outputs.stored.nodes,
    )
    for form in forms:
        yield form, LABELS, outputs.stored.answers(answers.pop(0))


def _nearby(
    outputs: LayerOutputs, forms: list[Candidate], nodes: Tensor
) -> Answers:
    problem, kind = outputs.problem, forms[0].kind.removeprefix('nearby_')
    nearby = outputs.nearby(kind, problem.graph.adjacency)
    if kind == 'labels':
        base = _prior(outputs, nodes)
    else:
        copies = outputs.stored.answers(outputs.blend.copies)
        base = problem.folds.combine(copies, nodes)
        del copies
    for form in forms:
        values = nearby[
            outputs.plan.settings.signal_steps.index(*form.parameters)
        ]
        answer = converted(base, base.dtype, copy=form is not forms[-1])
        yield form, LABELS, _add_(answer, outputs.stored.answers(values))


def _along(
    outputs: LayerOutputs, forms: list[Candidate], nodes: Tensor
) -> Answers:
    problem, paths = outputs.problem, outputs.plan.paths
    assert paths is not None
    for form in forms:
        path = paths.signals[form.parameters[0]]
        if form.kind == 'labels_along':
            floor = outputs.plan.settings.mass_floor
            (values,) = labels_along(problem, path, [1], floor)
            yield (
                form,
                LABELS,
                _add_(_prior(outputs, nodes), outputs.stored.answers(values)),
            )
        else:
            walk, blend = PathWalk(problem.graph, path), outputs.blend.copies
            values = signals.smooth_with_labels(
                problem, walk, blend, outputs.prior, paths.powers
            )
            yield form, LABELS, outputs.stored.answers(values)


def _add_(total: Tensor, values: Tensor) -> Tensor:
    # Half precision is widened in a temporary.
    for rows in row_chunks(*total.shape):
        total[rows] += values[rows]
    return total


def _prior(outputs: LayerOutputs, nodes: Tensor) -> Tensor:
    return outputs.problem.folds.combine(outputs.prior[: len(nodes)], nodes)


def _smoother(outputs: LayerOutputs, lam: float) -> Operator:
    return Operator.energy(
        outputs.problem.graph.adjacency,
        lam=lam,
        normalization='rw',
        add_self_loops=True,
    )


_FORMULAS = {
    'mean': _mean,
    'smoothed': _smoothed,
    'correct_and_smooth': _correct_and_smooth,
    'nearby_labels': _nearby,
    'nearby_errors': _nearby,
    'labels_along': _along,
    'smoothed_along': _along,
}
