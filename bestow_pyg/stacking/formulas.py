"""Closed-form candidates: the first layer's blend, smoothed or corrected."""

from collections.abc import Iterator

from torch import Tensor

from bestow_pyg.data.blocks import GRAPH, LABELS, Needs
from bestow_pyg.sparse import Operator
from bestow_pyg.stacking import signals
from bestow_pyg.stacking.plan import Plan
from bestow_pyg.stacking.relay import Relay

MEAN = 'mean'
_SMOOTHED = 'blend smoothed at {}'
_CORRECTED_AND_SMOOTHED = 'correct and smooth at {}'
_NEARBY = {
    'labels': 'nearby labels (t={})',
    'errors': 'blend + nearby errors (t={})',
}
_LAMS = (0.5, 0.8, 0.95)
_CORRECTING_LAM = 0.8
_NUM_STEPS = 10

Answers = Iterator[tuple[str, Needs, Tensor]]


def formula_names(plan: Plan, layer: int) -> list[str]:
    if layer > 1 or not plan.preset.closed_form_candidates:
        return []
    steps = plan.signal_steps
    if plan.large:
        return [
            _CORRECTED_AND_SMOOTHED.format(_CORRECTING_LAM),
            *(title.format(steps[-1]) for title in _NEARBY.values()),
        ]
    return [
        MEAN,
        *map(_SMOOTHED.format, _LAMS),
        *map(_CORRECTED_AND_SMOOTHED.format, _LAMS),
        *(title.format(t) for title in _NEARBY.values() for t in steps),
    ]


def formula_answers(relay: Relay, names: list[str], nodes: Tensor) -> Answers:
    """The candidates in ``names``, at ``nodes``."""
    for family in (_smoothed, _corrected_and_smoothed, _nearby):
        for name, needs, answer in family(relay, names, nodes):
            answer = answer.float()
            if relay.problem.target.num_classes:
                answer = answer.clamp(min=1e-6)
                answer /= answer.sum(1, keepdim=True)
            yield name, needs, answer
            del answer


def _smoothed(relay: Relay, names: list[str], nodes: Tensor) -> Answers:
    if MEAN in names:
        yield MEAN, LABELS - GRAPH, _mean(relay, nodes)
    for lam in _LAMS:
        if (name := _SMOOTHED.format(lam)) in names:
            step, guess = _smoother(relay, lam), relay.guess
            (answer,) = signals.propagate(
                relay.problem, step, guess.copies, [_NUM_STEPS]
            )
            yield name, guess.needs | GRAPH, answer[nodes]


def _corrected_and_smoothed(
    relay: Relay, names: list[str], nodes: Tensor
) -> Answers:
    lams = [x for x in _LAMS if _CORRECTED_AND_SMOOTHED.format(x) in names]
    if not lams:
        return
    answers = signals.correct_and_smooth(
        relay.problem,
        _smoother(relay, _CORRECTING_LAM),
        [_smoother(relay, lam) for lam in lams],
        relay.guess.copies,
        _NUM_STEPS // (2 if relay.plan.large else 1),
    )
    for lam in lams:
        name = _CORRECTED_AND_SMOOTHED.format(lam)
        yield name, LABELS, answers.pop(0)[nodes]


def _nearby(relay: Relay, names: list[str], nodes: Tensor) -> Answers:
    problem = relay.problem
    for kind, title in _NEARBY.items():
        titles = [title.format(count) for count in relay.plan.signal_steps]
        if set(titles).isdisjoint(names):
            continue
        nearby = relay.nearby(kind, problem.graph.adjacency)
        if kind == 'labels':
            base = _mean(relay, nodes)
        else:
            base = problem.folds.combine(relay.guess.copies)[nodes]
        for name, values in zip(titles, nearby, strict=True):
            if name in names:
                yield name, LABELS, base + values[nodes]


def _mean(relay: Relay, nodes: Tensor) -> Tensor:
    return relay.problem.folds.combine(relay.prior[: len(nodes)], nodes)


def _smoother(relay: Relay, lam: float) -> Operator:
    return Operator.energy(
        relay.problem.graph.adjacency,
        lam=lam,
        normalization='rw',
        add_self_loops=True,
    )
