"""The fitted layers and their weights: what is saved."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.blocks import Needs
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.data.problem import Problem, Rows
from bestow_pyg.stacking.bagging import Bag
from bestow_pyg.stacking.calibration import Calibration
from bestow_pyg.stacking.intervals import Conformal, gather_clues
from bestow_pyg.stacking.plan import Member, Plan
from bestow_pyg.stacking.walk import Candidate, walk
from bestow_pyg.storable import storable

EVERYTHING: Needs = frozenset({'graph', 'labels', 'positions'})


@storable
@dataclass(frozen=True, eq=False)
class Blend:
    """Weights chosen among the candidates that need only ``allowed``.

    Attributes:
        tilt: Multiplies the probabilities before the likeliest is taken.
    """

    allowed: Needs
    weights: dict[Candidate, float]
    tilt: np.ndarray
    score: float
    conformal: Conformal | None
    calibration: Calibration | None = None


@storable
@dataclass(frozen=True, eq=False)
class Answer:
    """``[N, C]`` predictions on the CPU, and clues to their errors."""

    prediction: Tensor
    blend: Blend
    clues: np.ndarray | None


@storable
@dataclass(frozen=True, eq=False)
class Stack:
    """``blends`` run from the one that may use most to the one that least."""

    plan: Plan
    bags: dict[tuple[int, str], Bag]
    blends: list[Blend]

    def blend_for(self, available: Needs) -> Blend | None:
        return next((b for b in self.blends if b.allowed <= available), None)

    def answer(
        self,
        problem: Problem,
        positions: Tensor | None,
        heard: dict[Candidate, Tensor] | None = None,
    ) -> Answer:
        """``heard``, each candidate's answers at all nodes, spares a walk."""
        available = EVERYTHING
        if positions is None:
            available -= {'positions'}
        if not problem.known.any():
            available -= {'labels'}
        if (blend := self.blend_for(available)) is None:
            raise ValueError(
                'Every model in this stack needs known labels, and there are '
                'none. Pass known_mask or set data.train_mask, and score '
                'other nodes than those.'
            )
        nodes, width = problem.nodes, problem.target.width
        total = nodes.new_zeros(len(nodes), width, dtype=torch.float32)
        kept = {}

        def source(member: Member, rows: Rows) -> Tensor | None:
            bag = self.bags.get((member.layer, member.name))
            return None if bag is None else bag.predict(rows)

        for candidate, values in (
            ((each, heard[each].float()) for each in blend.weights)
            if heard
            else walk(
                problem, self.plan, positions, source, nodes, blend.weights
            )
        ):
            total.add_(values, alpha=blend.weights[candidate])
            if blend.conformal:
                kept[candidate] = values[:, 0]
            del values
        clues = None
        if kept:
            weights = as_tensor([blend.weights[c] for c in kept])
            answers = torch.stack(list(kept.values()))
            clues = gather_clues(problem, nodes, answers, weights)
        if width > 1:
            total /= total.clamp_(min=0).sum(1, keepdim=True)
        if blend.calibration:
            blend.calibration.apply_(total)
        return Answer(total.cpu(), blend, clues)
