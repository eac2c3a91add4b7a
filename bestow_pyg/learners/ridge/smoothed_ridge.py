"""Ridge regression on features smoothed over the graph: for few labels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import normalize

from bestow_pyg.data.columns.blocks import GRAPH, Block
from bestow_pyg.data.problem import Problem, Rows, Shape
from bestow_pyg.data.targets.sample_weight import weights_at
from bestow_pyg.learners.base import Learner, TrainingSet
from bestow_pyg.learners.common.dual_ridge import fit_copies
from bestow_pyg.learners.common.ridge import Affine, fit_ridge
from bestow_pyg.sparse import Operator
from bestow_pyg.utils.ranges import sample_evenly
from bestow_pyg.utils.storable import storable

_MAX_LANDMARKS = 512
_PSEUDO_LABEL_WEIGHT = 3.0
_OWN_WEIGHT = 0.6


@storable('learner.smoothed_ridge')
@dataclass(frozen=True)
class SmoothedRidge(Learner):
    """Propagates wide features, scales rows to length 1, and fits ridge.

    Args:
        lam: How far features travel, as in :class:`EnergyPropagation`.
            ``None`` leaves that view out.
        hops: Further views beside it: the features at exactly so many hops,
            which tell where neighbours differ from the node itself.
        gamma: If above 0, the ridge is on the kernel
            ``exp(gamma * (cosine - 1))``, and so not linear.
        num_rounds: Rounds of self-training for one target's classes: each
            refits on all nodes, with smoothed pseudo-labels for the
            unlabelled.
    """

    lam: float | None = 0.8
    num_steps: int = 10
    hops: tuple[int, ...] = ()
    gamma: float = 0.0
    num_rounds: int = 0

    name: ClassVar = 'smoothed_ridge'
    thread_safe: ClassVar = True
    fold_consistent: ClassVar = True
    scope: ClassVar = 'graph'
    needs: ClassVar = GRAPH
    general: ClassVar = False

    def label(self) -> str:
        kind = 'self-trained ' * bool(self.num_rounds)
        kind += 'kernel ' * bool(self.gamma)
        views = [f'lam {self.lam}'] * (self.lam is not None)
        views += [f'hop {hop}' for hop in self.hops]
        return f'{kind}ridge ({", ".join(views)})'

    def lacks(self, shape: Shape) -> str | None:
        return None if shape.has_vectors else 'wide features or text'

    def shares_targets(self, has_gaps: bool) -> bool:
        return True

    def takes_weights(self) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> 'SmoothedRidgeModel':
        problem, nodes = training_set.rows.whole, training_set.rows.index
        centres = [
            b.values.mean(0).nan_to_num().cpu()
            for b in _vectors(training_set.rows)
        ]
        x = self.smoothed(training_set.rows, centres)
        landmarks = whitening = None
        if self.gamma:
            landmarks = x[sample_evenly(nodes, _MAX_LANDMARKS)]
            whitening = _inverse_root(self.kernel(landmarks, landmarks))
            x = self.kernel(x, landmarks) @ whitening
        link, copies = training_set.link, []
        fitted = fit_copies(
            x[nodes],
            training_set.labels,
            training_set.held_out,
            link,
            weights=training_set.weights,
        )
        for copy, held_out in zip(
            fitted, training_set.held_out.T, strict=True
        ):
            train, targets = nodes[~held_out], training_set.targets[~held_out]
            weights = weights_at(training_set.weights, ~held_out)
            for _ in range(self.num_rounds if link.kind == 'softmax' else 0):
                if not training_set.timer.expired():
                    copy = _self_train(
                        problem, x, copy(x), train, targets, weights
                    )
            if whitening is not None:
                copy = replace(copy, weight=whitening.cpu() @ copy.weight)
            copies.append(copy)
        landmarks = None if landmarks is None else landmarks.cpu()
        return SmoothedRidgeModel(self, centres, landmarks, copies)

    def smoothed(self, rows: Rows, centres: list[Tensor]) -> Tensor:
        graph = rows.whole.graph
        energy = partial(Operator.energy, graph.adjacency, normalization='sym')
        views = []
        for block, centre in zip(_vectors(rows), centres, strict=True):
            x = (block.values - centre.to(graph.device)).nan_to_num()
            if self.lam is not None:
                step = energy(lam=self.lam, add_self_loops=True)
                views.append(normalize(step.run(x, self.num_steps)))
            hops = sorted(self.hops)
            reached = energy(lam=1.0).iterate(x, hops)
            for hop, view in zip(hops, reached, strict=True):
                views.append(normalize(view) * (1 if hop else _OWN_WEIGHT))
        return normalize(torch.cat(views, dim=1))

    def kernel(self, x: Tensor, landmarks: Tensor) -> Tensor:
        return (self.gamma * (x @ landmarks.to(x.device).T - 1)).exp()

    def seconds(self, shape: Shape) -> float:
        refits = shape.num_copies * self.num_rounds * shape.num_nodes
        steps = shape.num_entries * self.num_steps
        return 2e-10 * shape.width * (steps + refits * shape.width)

    def bytes(self, shape: Shape) -> int:
        return 12 * shape.num_nodes * max(shape.width, _MAX_LANDMARKS)


@storable('model.smoothed_ridge')
@dataclass(frozen=True, eq=False)
class SmoothedRidgeModel:
    settings: SmoothedRidge
    centres: list[Tensor]
    landmarks: Tensor | None
    copies: list[Affine]

    def predict(self, rows: Rows) -> Tensor:
        x = self.settings.smoothed(rows, self.centres)[rows.index]
        if self.landmarks is not None:
            x = self.settings.kernel(x, self.landmarks)
        return torch.stack([copy(x) for copy in self.copies], dim=1)


def _vectors(rows: Rows) -> list[Block]:
    return [block for block in rows.blocks_of('vector') if not block.needs]


def _inverse_root(kernel: Tensor) -> Tensor:
    spectrum, basis = torch.linalg.eigh(kernel.double())
    return (basis * spectrum.clamp(min=1e-4).rsqrt()).float()


def _self_train(
    problem: Problem,
    x: Tensor,
    guess: Tensor,
    train: Tensor,
    targets: Tensor,
    given_weights: Tensor | None,
) -> Affine:
    step = Operator.energy(
        problem.graph.adjacency,
        lam=0.8,
        normalization='rw',
        add_self_loops=True,
    )
    guess[train] = targets
    guess = normalize(step.run(guess, 10) ** 3, p=1)
    guess[train] = targets
    confidence, classes = guess.max(1)
    # Each class keeps its share of the labels, or the pseudo-labels would
    # drift to the large classes.
    weights = confidence**2
    weights *= (targets.sum(0) / (weights @ guess).clamp(min=1e-6))[classes]
    weights *= _PSEUDO_LABEL_WEIGHT
    weights[train] = 1 if given_weights is None else given_weights
    return fit_ridge(x, guess, 1.0, weights)
