"""The nodes at which a forward pass keeps what a layer hands up."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block, is_large_block
from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.problem import Problem
from bestow_pyg.stacking.plan import Plan
from bestow_pyg.utils.workspace import take_rows


@dataclass(frozen=True, eq=False)
class StoredRows:
    """All nodes or, on a large graph, those that are asked for or train.

    Attributes:
        asked: The nodes whose answers are wanted, or ``None`` for all.
        nodes: Those that are stored, ascending, or ``None`` for all.
        positions: Each node's place among them.
    """

    asked: Tensor | None
    nodes: Tensor | None = None
    positions: Tensor | None = None

    @classmethod
    def of(cls, problem: Problem, plan: Plan, asked: Tensor) -> 'StoredRows':
        size = problem.graph.num_nodes
        if len(asked) == size and asked.equal(problem.nodes):
            return cls(None)
        is_large = is_large_block(size, problem.target.width)
        if not (is_large and reads_own_rows(plan)):
            return cls(asked)
        nodes = nodes_of(problem.known.index_fill(0, asked, True))
        if not are_few(len(nodes), size):
            return cls(asked)
        positions = nodes.new_full([size], size)
        positions[nodes] = torch.arange(len(nodes), device=nodes.device)
        return cls(asked, nodes, positions)

    def answers(self, values: Tensor) -> Tensor:
        """The asked rows of ``values``, which has all nodes or the stored."""
        if self.asked is None:
            return values
        if self.positions is None or len(values) == len(self.positions):
            return take_rows(values, self.asked)
        return take_rows(values, self.positions[self.asked])

    def placed(self, block: Block) -> Block:
        """A block that has all nodes or the stored, and now says which."""
        if self.positions is None or len(block.values) == len(self.positions):
            return block
        return replace(block, positions=self.positions)


def reads_own_rows(plan: Plan) -> bool:
    """Whether above the first layer a node's answer needs only its own row."""
    upper = [member.learner for member in plan.members if member.layer > 1]
    return plan.preset.fold_consistent and all(x.is_detachable for x in upper)


def are_few(num_stored: int, num_nodes: int) -> bool:
    return 2 * num_stored <= num_nodes
