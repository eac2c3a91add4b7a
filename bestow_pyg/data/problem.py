"""The checked and encoded input, as learners and signals read it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import Block, Kind, Needs
from bestow_pyg.data.graphs.graph import Graph
from bestow_pyg.data.splits.folds import Folds
from bestow_pyg.data.targets.link import Link
from bestow_pyg.data.targets.target import Target

T = TypeVar('T')


@dataclass(frozen=True)
class Shape:
    """The sizes that settings may depend on.

    Attributes:
        width: Dense columns of a node's own features.
        num_classes: Of each target, and 0 for regression.
        num_copies: Folds times repeats.
        has_vectors: Whether there are wide features, such as an embedding.
        has_amounts: Whether the sizes in a sparse ``x`` may matter.
        directed: Whether signals travel along the edges and against them.
        path_width: The most columns that paths to other tables may add.
        one_way: Whether the edges are listed without their reverses.
        labels_reach: Whether any edge leads from a label to a row to predict.
        has_hubs: Whether hidden nodes each link many labelled rows.
    """

    num_nodes: int
    num_entries: int
    num_train: int
    width: int
    num_classes: int
    num_copies: int
    has_text: bool = False
    has_sparse: bool = False
    has_vectors: bool = False
    directed: bool = False
    num_targets: int = 1
    path_width: int = 0
    is_dated: bool = False
    has_amounts: bool = False
    one_way: bool = False
    weighted: bool = False
    on_gpu: bool = False
    labels_reach: bool = True
    has_hubs: bool = False

    @property
    def num_stored(self) -> int:
        """An estimate of the entries of the undirected graph."""
        return self.num_entries * (1 + self.one_way)

    @property
    def outputs(self) -> int:
        if self.num_targets > 1:
            return self.num_targets
        return max(self.num_classes, 1)


@dataclass(frozen=True, eq=False)
class Problem:
    """A graph to predict on. Its tensors are on the graph's device.

    Attributes:
        labels: As :class:`Link` describes them, and 0 wherever not ``known``.
        known: The nodes whose labels may become inputs. Each is in a fold.
        embedding: The nodes' spectral embedding, if the model uses one.
        outer: The whole graph, if this is a neighbourhood cut from it.
        outer_nodes: Each node's number there, or beyond if it came later.
    """

    features: list[Block]
    graph: Graph
    target: Target
    labels: Tensor
    known: Tensor
    folds: Folds
    embedding: Tensor | None = None
    outer: 'Problem | None' = None
    outer_nodes: Tensor | None = None

    @classmethod
    def of(
        cls,
        features: list[Block],
        graph: Graph,
        target: Target,
        labels: Tensor,
        known: Tensor,
        held_out: Tensor,
        embedding: Tensor | None = None,
    ) -> 'Problem':
        """Drops every label outside ``known``, so that none can be read."""
        labels, known, held_out = (
            tensor.to(graph.device)
            for tensor in (only_known(labels, known), known, held_out)
        )
        folds = Folds(held_out)
        return cls(features, graph, target, labels, known, folds, embedding)

    @property
    def nodes(self) -> Tensor:
        return torch.arange(self.graph.num_nodes, device=self.graph.device)

    @property
    def link(self) -> Link:
        return self.target.link

    def visible(self, copies: slice = slice(None)) -> Tensor:
        """``[N, m]``: the labels that each copy may use."""
        return self.known[:, None] & ~self.folds.held_out[:, copies]

    def visible_cells(self, copies: slice = slice(None)) -> Tensor:
        """The same as ``[N, m, 1]``, or ``[N, m, T]`` if cells are missing."""
        present = self.link.present(self.labels)
        return self.visible(copies)[..., None] & present[:, None]

    def overall(self, compute: Callable[..., T], *args: Hashable) -> T:
        """``compute(problem, *args)`` on the whole graph.

        Every mean, share or scale over all nodes is taken through this, so
        that a neighbourhood gives the answers that the whole graph would.
        """
        if (outer := self.outer) is None:
            return compute(self, *args)
        return outer.graph.memo(
            (compute, *args), lambda: compute(outer, *args)
        )

    def known_share(self, copies: slice, by_cell: bool = True) -> Tensor:
        """The whole graph's mean of :meth:`visible_cells` or `visible`."""
        return self.overall(_known_share, copies.start, copies.stop, by_cell)

    def of_target(self, column: int) -> 'Problem':
        """The problem of one of several targets."""
        labels = self.labels[:, column]
        known, labels = self.known & ~labels.isnan(), labels.nan_to_num()
        if self.link.gives_probabilities:
            labels = labels.long()
        return replace(
            self,
            target=self.target.single,
            labels=labels,
            known=known,
            outer=self.outer and self.overall(_of_target, column),
        )


class Revisable(ABC):
    """A result of :meth:`Problem.overall` that must follow each label."""

    @abstractmethod
    def revised(self, part: Problem, nodes: Tensor) -> 'Revisable | None':
        """With the labels and cells that ``nodes`` of a subgraph now have.

        ``None`` says that it must be computed again on the whole graph.
        """


def _known_share(
    problem: Problem, start: int, stop: int, by_cell: bool
) -> Tensor:
    visible = problem.visible_cells if by_cell else problem.visible
    return visible(slice(start, stop)).float().mean(0)


def _of_target(problem: Problem, column: int) -> Problem:
    return replace(problem.of_target(column), graph=problem.graph.afresh())


@dataclass(frozen=True, eq=False)
class Rows:
    """Some nodes' inputs, as a learner gets them.

    Attributes:
        problem: The whole graph, for the learners that propagate over it.
        guess: Each copy's ``[N, M, C]`` prediction so far, unless there are
            over two classes. In the first layer that is its training mean,
            and above it the first layer's blend.
    """

    blocks: list[Block]
    index: Tensor
    problem: Problem | None = None
    guess: Tensor | None = None

    def __len__(self) -> int:
        return len(self.index)

    @property
    def dense_blocks(self) -> list[Block]:
        return [block for block in self.blocks if block.is_dense]

    @property
    def whole(self) -> Problem:
        assert self.problem is not None, 'only graph learners get the graph'
        return self.problem

    def blocks_of(self, kind: Kind) -> list[Block]:
        return [block for block in self.blocks if block.kind == kind]

    def at(self, positions: Tensor | slice) -> 'Rows':
        return replace(self, index=self.index[positions])

    def of_target(self, column: int) -> 'Rows':
        """These rows, in the problem of one of several targets."""
        problem, guess = self.whole.of_target(column), self.guess
        if guess is not None:
            guess = guess[..., column, None]
            if problem.link.gives_probabilities:
                guess = torch.cat([1 - guess, guess], dim=2)
        return replace(self, problem=problem, guess=guess)

    def matrix(self) -> np.ndarray:
        """The dense blocks side by side as they are, with gaps and codes."""
        parts = [block.take(self.index) for block in self.dense_blocks]
        return torch.cat(parts, dim=1).cpu().numpy()

    @cached_property
    def shared_matrix(self) -> np.ndarray:
        """:meth:`matrix`, once for all the copies that only read it."""
        return self.matrix()

    def category_columns(self) -> list[int]:
        """Where :meth:`matrix` holds codes."""
        kinds = [b.kind for b in self.dense_blocks for _ in range(b.width)]
        return [i for i, kind in enumerate(kinds) if kind == 'category']

    def detached(self, device: torch.device | str = 'cpu') -> 'Rows':
        """These rows alone, small enough to send to a worker or a GPU."""
        blocks = [block.subset(self.index, device) for block in self.blocks]
        return Rows(blocks, torch.arange(len(self), device=device))

    @property
    def is_detached(self) -> bool:
        """Whether :meth:`detached` would give the same rows."""
        every = torch.arange(len(self), device='cpu')
        return (
            self.problem is None
            and self.index.is_cpu
            and torch.equal(self.index, every)
            and all(
                x.positions is None and x.values.shape[0] == len(self)
                for x in self.blocks
            )
        )

    def __sizeof__(self) -> int:
        # Dask sends an argument once, not once a task, if it looks large.
        return 4 * len(self) * sum(block.width for block in self.blocks)


def only_known(labels: Tensor, known: Tensor) -> Tensor:
    """``labels``, with 0 in every row outside ``known``."""
    return labels.masked_fill(~known.view(-1, *[1] * (labels.ndim - 1)), 0)


def needs_of(blocks: Iterable[Block]) -> Needs:
    return frozenset().union(*(block.needs for block in blocks))
