"""Extra trees on how much the neighbours use each common term."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import GRAPH, Block, to_tensor
from bestow_pyg.data.graphs.graph import neighbour_mean
from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.learners.base import Learner, TrainingSet
from bestow_pyg.learners.trees.forests import ExtraTrees, ForestModel
from bestow_pyg.utils.storable import storable

_CHUNK_TERMS = 128


@storable('learner.term_forest')
@dataclass(frozen=True)
class TermForest(Learner):
    """Extra trees on each sparse column's mean over one and two hops.

    Other learners get these columns as their SVD, which blurs the single
    terms that a tree would split on.

    Args:
        num_terms: How many of the commonest columns it reads.
    """

    num_trees: int = 40
    num_terms: int = 1024

    name: ClassVar = 'term_forest'
    thread_safe: ClassVar = True
    fold_consistent: ClassVar = True
    scope: ClassVar = 'graph'
    needs: ClassVar = GRAPH
    general: ClassVar = False

    def lacks(self, shape: Shape) -> str | None:
        if shape.has_sparse or shape.has_text:
            return None
        return 'text or a wide, sparse data.x'

    def shares_targets(self, has_gaps: bool) -> bool:
        return not has_gaps

    def takes_weights(self) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> 'TermForestModel':
        uses = [
            (b.values != 0).sum(0)
            for b in training_set.rows.blocks_of('sparse')
        ]
        terms = [np.argsort(-n, kind='stable')[: self.num_terms] for n in uses]
        forest = ExtraTrees(self.num_trees, min_leaf=1)
        rows = _means(training_set.rows, terms)
        training_set = replace(
            training_set, rows=rows, labels=training_set.labels.cpu()
        )
        copies = [
            forest.fit(
                replace(
                    training_set, held_out=held, seed=training_set.seed + copy
                )
            )
            for copy, held in enumerate(
                training_set.held_out.cpu().split(1, dim=1)
            )
        ]
        return TermForestModel(terms, copies)

    def seconds(self, shape: Shape) -> float:
        trees = 2e-5 * self.num_trees * shape.num_train
        means = 1e-8 * self.num_terms * shape.num_nodes
        return shape.num_copies * (trees + means)

    def bytes(self, shape: Shape) -> int:
        return 32 * self.num_terms * shape.num_nodes


@storable('model.term_forest')
@dataclass(frozen=True, eq=False)
class TermForestModel:
    terms: list[np.ndarray]
    copies: list[ForestModel]

    def predict(self, rows: Rows) -> Tensor:
        means = _means(rows, self.terms)
        return torch.cat([copy.predict(means) for copy in self.copies], dim=1)


def _means(rows: Rows, terms: list[np.ndarray]) -> Rows:
    """The forest's inputs at ``rows``, on the CPU."""
    graph, parts = rows.whole.graph, []
    step = neighbour_mean(graph.adjacency)
    for block, kept in zip(rows.blocks_of('sparse'), terms, strict=True):
        used = (block.values[:, kept] != 0).tocsc()
        for start in range(0, len(kept), _CHUNK_TERMS):
            x = used[:, start : start + _CHUNK_TERMS].toarray(order='C')
            hops = step.iterate(to_tensor(x, graph.device), (1, 2))
            parts += [hop[rows.index].cpu() for hop in hops]
    block = Block('terms', 'vector', torch.cat(parts, dim=1))
    return Rows([block], torch.arange(len(rows), device='cpu'))
