"""A plan, with what it is to be trained on."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from bestow_pyg.data.problem import Problem, Shape
from bestow_pyg.stacking.plan import Member, Plan
from bestow_pyg.stacking.training_data import TrainingData


@dataclass(frozen=True, eq=False)
class SizedPlan:
    """A plan that there is room for, on data of this ``shape``.

    Attributes:
        device: Where the graph and the blocks are.
        spare_bytes: What is left for fitting folds side by side.
        title: Names a member as it was first planned, so that the name stays
            if a namesake is left out.
    """

    plan: Plan
    shape: Shape
    device: torch.device
    spare_bytes: int
    title: Callable[[Member], str]


@dataclass(frozen=True, eq=False)
class Job:
    """All that the training stage reads."""

    data: TrainingData
    sized: SizedPlan
    problem: Problem

    @property
    def plan(self) -> Plan:
        return self.sized.plan
