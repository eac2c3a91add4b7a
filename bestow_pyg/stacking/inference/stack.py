"""The fitted layers and their weights."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import Needs
from bestow_pyg.data.masks import as_tensor
from bestow_pyg.data.problem import Problem, Rows
from bestow_pyg.features.paths.leads import RowLeads
from bestow_pyg.stacking.bagging import AnyBag
from bestow_pyg.stacking.inference.reach import Reach
from bestow_pyg.stacking.inference.uncovered import Uncovered, find_uncovered
from bestow_pyg.stacking.layers.forward import RunMember, forward
from bestow_pyg.stacking.plan import Candidate, Member, Plan
from bestow_pyg.stacking.selection.calibration import contrasts_of
from bestow_pyg.stacking.selection.intervals import (
    error_features,
    with_columns,
)
from bestow_pyg.stacking.selection.selector import EVERYTHING, Blend
from bestow_pyg.stacking.timeline import timeline_of
from bestow_pyg.utils.storable import storable
from bestow_pyg.utils.workspace import allocate, row_chunks, take_rows


@storable('prediction')
@dataclass(frozen=True, eq=False)
class Prediction:
    """A blend's answer for every node, or for some.

    Attributes:
        values: ``[N, C]``, on the CPU.
        error_features: The inputs of the blend's model of its intervals.
            They are NaN for a row whose error is unknown.
        nodes: Those that it answers, ascending, or ``None`` for all.
    """

    values: Tensor
    blend: Blend
    error_features: np.ndarray | None
    nodes: Tensor | None = None

    def decided_by(self, class_weights: np.ndarray | None) -> 'Prediction':
        """The same values under another threshold, if one is given."""
        if class_weights is None:
            return self
        blend = replace(self.blend, class_weights=class_weights)
        return replace(self, blend=blend)

    def covers(self, nodes: Tensor | None) -> bool:
        """Whether it answers these nodes, where ``None`` is all."""
        if self.nodes is None or nodes is None:
            return self.nodes is None
        return bool(torch.isin(nodes, self.nodes).all())

    def at(self, nodes: Tensor | slice) -> 'Prediction':
        """The answers of some nodes that it :meth:`covers`, in their order.

        A slice is of the rows of ``values``.
        """
        rows: Any = nodes
        if self.nodes is not None and isinstance(nodes, Tensor):
            rows = torch.searchsorted(self.nodes, nodes)
        if isinstance(rows, Tensor):
            values, rows = take_rows(self.values, rows), rows.numpy()
        else:
            values = self.values[rows]
        features = self.error_features
        features = None if features is None else features[rows]
        return Prediction(values, self.blend, features)


@storable('stack')
@dataclass(frozen=True, eq=False)
class Stack:
    """The fitted members, and the ways to blend them.

    Attributes:
        bags: By member number. A member that was left out has none.
        blends: One for each set of inputs that a later graph may offer,
            richest first.
        reaches: How near a label the scored rows were.
    """

    plan: Plan
    bags: dict[int, AnyBag]
    blends: list[Blend]
    reaches: tuple[Reach, ...] = ()

    def blend_for(self, available: Needs) -> Blend | None:
        return next((b for b in self.blends if b.allowed <= available), None)

    def predict(
        self,
        problem: Problem,
        answers: dict[Candidate, Tensor] | None = None,
        blend: Blend | None = None,
        nodes: Tensor | None = None,
        run_member: RunMember | None = None,
    ) -> Prediction:
        """Runs the forward pass, unless its ``answers`` are at hand."""
        blend, run = (
            blend or self.richest_blend(problem),
            run_member or self.run,
        )
        nodes = problem.nodes if nodes is None else nodes
        shape = len(nodes), problem.target.width
        total = allocate(shape, torch.float32, nodes.device)
        parts: dict[Candidate, Tensor] = {}
        contrasts = contrasts_of(blend.calibration)
        contrasted = [] if contrasts is None else [torch.zeros_like(total)]

        def add(candidate: Candidate, answer: Tensor) -> None:
            weight = blend.weights[candidate]
            # Half precision is widened in a temporary.
            for rows in row_chunks(*shape):
                part = answer[rows].float()
                if isinstance(weight, np.ndarray):
                    total[rows].addcmul_(part, as_tensor(weight).to(total))
                else:
                    total[rows].add_(part, alpha=weight)
            if contrasts is not None:
                contrast = contrasts[[*blend.weights].index(candidate)]
                contrasted[0].add_(answer, alpha=float(contrast))
            if blend.conformal:
                parts[candidate] = answer.float()

        if answers:
            for candidate in blend.weights:
                add(candidate, answers[candidate])
        else:
            forward(problem, self.plan, nodes, run, add, blend.weights)
        features = None
        if parts:
            weights = as_tensor(np.array([blend.weights[x] for x in parts]))
            stacked = torch.stack(list(parts.values()))
            features = error_features(problem, nodes, stacked, weights)
            leads = RowLeads.of(problem, self.plan.paths, nodes)
            features = with_columns(features, leads.inputs)
            for each in find_uncovered(
                problem, nodes, blend.needs, leads, self.reaches
            ):
                features[each.rows] = np.nan
        problem.link.normalise_(total)
        if blend.calibration:
            blend.calibration.apply_(total, *contrasted)
        return Prediction(total.cpu(), blend, features)

    def uncovered(self, problem: Problem, nodes: Tensor) -> list[Uncovered]:
        """Those of ``nodes`` whose error is unknown, by cause."""
        leads = RowLeads.of(problem, self.plan.paths, nodes)
        needs = self.blends[0].needs
        return find_uncovered(problem, nodes, needs, leads, self.reaches)

    def run(self, member: Member, rows: Rows) -> Tensor | None:
        bag = self.bags.get(member.number)
        return None if bag is None else bag.predict(rows)

    def richest_blend(self, problem: Problem) -> Blend:
        available = EVERYTHING - timeline_of(self.plan.paths).lacking(problem)
        if (blend := self.blend_for(available)) is None:
            raise ValueError(
                'Every model in this stack needs known labels, and there are '
                'none. Pass known_mask or set data.train_mask, and score '
                'other nodes than those.'
            )
        return blend
