"""A stacker with attention over the closest labelled nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from bestow_pyg.data.columns.blocks import LABELS, is_large_block, to_tensor
from bestow_pyg.data.columns.ranks import ranked_columns
from bestow_pyg.data.graphs.closest import Closest, find_closest
from bestow_pyg.data.problem import Problem, Rows, Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.learners.base import Learner, TrainingSet
from bestow_pyg.learners.common.batched import (
    BatchedCopies,
    BatchedNetwork,
    gather_rows,
    joined_weights,
    muon_pays,
    perceptron,
)
from bestow_pyg.learners.common.encoder import Encoder, level_budget
from bestow_pyg.utils.storable import storable

_CHUNK_ROWS = 512
_MAX_COMPARED_COLUMNS = 32
_NUM_HEADS = 4
_PAIR_WIDTH = 32
_MAX_SCORE = 10.0
# A node's many own columns would drown the few that describe a pair.
_QUERY_SCALE = 0.2


class _View(NamedTuple):
    """The inputs of n nodes: their own, and those of k labelled nodes.

    Attributes:
        pairs: ``[n, k, F]``, ending with the known node's C errors.
        present: ``[n, k]``, 0 for an empty place or a label that is hidden.
        start: ``[n, C]``, the output that the network corrects.
    """

    own: Tensor
    pairs: Tensor
    present: Tensor
    start: Tensor


@storable('learner.label_attention')
@dataclass(frozen=True)
class LabelAttention(BatchedNetwork):
    """Corrects the first layer's blend by attention over known labels.

    A node compares itself with each of the closest known nodes outside its
    fold, by their features and their shared neighbours, and so weighs their
    errors. An MLP takes the result, and the node's own columns. It predicts
    values or two classes, and belongs in the top layer. Its other settings
    are :class:`MLP`'s.

    Args:
        patience: For classes, which overfit sooner. On values it trains to
            the end, as one fold's errors are too noisy to stop by.
        num_closest: How many known nodes, within two hops, a node attends to.
    """

    hidden: tuple[int, ...] = (96, 96)
    dropout: float = 0.3
    learning_rate: float = 8e-3
    weight_decay: float = 0.15
    num_epochs: int = 12
    max_steps: int = 1000
    patience: int | None = 3
    num_closest: int = 16

    name: ClassVar = 'label_attention'
    thread_safe: ClassVar = True
    screening: ClassVar = 'allowed'
    scope: ClassVar = 'graph'
    needs: ClassVar = LABELS
    joins_copies: ClassVar = True
    # It hides labels by the row's fold, whichever copy is asked.
    fold_consistent: ClassVar = False

    @property
    def learns_affinity(self) -> bool:
        return self != QUICK_ATTENTION

    def suits(self, shape: Shape) -> bool:
        if self == QUICK_ATTENTION and shape.num_classes:
            return False
        return (
            SIZES.min_attended_labels
            <= shape.num_train
            <= SIZES.max_attended_labels
            and shape.num_targets <= SIZES.max_attended_targets
            and shape.num_entries <= SIZES.max_affinity_entries
            and not is_large_block(shape.num_nodes, shape.outputs)
        )

    def resized(self, shape: Shape, layer: int) -> Learner:
        if self != LabelAttention() or not muon_pays(shape):
            return self
        return LabelAttention(num_epochs=9, max_steps=350, optimizer='muon')

    def lacks(self, shape: Shape) -> str | None:
        if shape.num_classes > 2:
            return 'a target of values or of two classes'
        return None

    def shares_targets(self, has_gaps: bool) -> bool:
        return True

    def fit(self, training_set: TrainingSet) -> 'LabelAttentionModel':
        rows, labels, unit = training_set.rows, training_set.labels, 1.0
        if not training_set.num_classes:
            errors = (
                training_set.targets
                - _guesses(rows, rows.index[:, None])[:, 0]
            )
            errors *= training_set.link.present(labels)
            unit = float(errors.double().square().mean().sqrt()) or 1.0
            labels = labels / unit
        viewer = AttentionInputs(
            Encoder.fit(rows, max_levels=level_budget(len(training_set.rows))),
            unit,
            self.num_closest,
        )
        view = _View(*map(torch.cat, zip(*viewer(rows), strict=True)))
        copies = BatchedCopies(
            self if training_set.num_classes else replace(self, patience=None),
            training_set,
            lambda weights, batch, masks: _forward(
                weights,
                _View(*(gather_rows(part, batch) for part in view)),
                masks,
            ),
            labels.expand(training_set.held_out.shape[1], *labels.shape),
        )
        own, pairs, present = (x.to(copies.dtype) for x in view[:-1])
        view = _View(own, pairs, present, view.start)
        weights = copies.run(self._initial(copies, view))
        return LabelAttentionModel(viewer, weights)

    def join(
        self, models: list['LabelAttentionModel']
    ) -> 'LabelAttentionModel':
        weights = joined_weights(model.weights for model in models)
        return replace(models[0], weights=weights)

    def _initial(self, copies: BatchedCopies, view: _View) -> list[Tensor]:
        own, outputs = view.own.shape[1], view.start.shape[1]
        joined = own + _NUM_HEADS * (_PAIR_WIDTH + outputs + 1)
        query, _ = copies.layers([own, _PAIR_WIDTH])
        pair = copies.layers([view.pairs.shape[2], _PAIR_WIDTH])
        score, _ = copies.layers([_PAIR_WIDTH, _NUM_HEADS])
        head = copies.layers([joined, *self.hidden, outputs])
        gains = query.new_ones(len(query), 1, own)
        shortcut = query.new_zeros(len(query), joined, outputs)
        return [gains, query, *pair, score, shortcut, *head]

    def seconds(self, shape: Shape) -> float:
        rows = shape.num_train * self.count_epochs(shape.num_train)
        cost = 5e-7 * self.num_closest + 4e-8 * shape.width
        return cost * shape.num_copies * (rows + shape.num_nodes / 3)

    def bytes(self, shape: Shape) -> int:
        columns = 2 * min(shape.width, _MAX_COMPARED_COLUMNS) + 16
        pairs = 8 * shape.num_train * columns + 32 * shape.num_nodes
        return super().bytes(shape) + self.num_closest * pairs


# The small version that the preset 'fast' uses, for regression only.
QUICK_ATTENTION = LabelAttention(
    hidden=(48,),
    dropout=0.15,
    learning_rate=0.012,
    max_steps=300,
    num_closest=10,
)


@storable('model.label_attention')
@dataclass(frozen=True, eq=False)
class LabelAttentionModel:
    viewer: 'AttentionInputs'
    weights: list[Tensor]

    def predict(self, rows: Rows) -> Tensor:
        weights = [each.to(rows.whole.graph.device) for each in self.weights]
        parts = []
        for view in self.viewer(rows):
            shared = (x.expand(len(weights[0]), *x.shape) for x in view)
            parts.append(_forward(weights, _View(*shared)).transpose(0, 1))
        return rows.whole.link.activate(torch.cat(parts)) * self.viewer.unit


@storable('model.label_attention.inputs')
@dataclass(frozen=True, eq=False)
class AttentionInputs:
    """Makes the network's inputs, with values divided by ``unit``."""

    encoder: Encoder
    unit: float
    num_closest: int

    def __call__(self, rows: Rows) -> Iterator[_View]:
        problem, graph = rows.whole, rows.whole.graph
        ranks, codes = graph.memo('traits', lambda: _compared_columns(problem))
        closest = find_closest(
            graph.adjacency,
            rows.index,
            problem.known,
            self.num_closest,
            torch.cat([ranks, codes], dim=1),
        )
        labels = problem.link.targets(problem.labels)
        visible = problem.visible()
        cells = problem.link.present(problem.labels)
        encoder = self.encoder.to(graph.device)
        for begin in range(0, len(rows), _CHUNK_ROWS):
            chunk = slice(begin, begin + _CHUNK_ROWS)
            part, near = rows.at(chunk), Closest(*(x[chunk] for x in closest))
            answering = problem.folds.shares[part.index, None] > 0
            present = (visible[near.nodes] & answering).any(2)
            present &= near.overlap > 0
            own_guess = _guesses(part, part.index[:, None]) / self.unit
            other_guesses = _guesses(part, near.nodes) / self.unit
            read = present[..., None] & cells[near.nodes]
            label = labels[near.nodes] / self.unit * read
            error = (label - other_guesses) * read
            difference = (other_guesses - own_guess) / 2
            pairs = _compare(problem, part.index, near, ranks, codes)
            pairs += [
                0.4 * label,
                difference,
                difference.abs(),
                difference + error / 2,
            ]
            start = problem.link.scores(own_guess)
            yield _View(
                encoder(part),
                torch.cat([*pairs, error], 2),
                present.float(),
                start[:, 0],
            )


def _guesses(rows: Rows, nodes: Tensor) -> Tensor:
    """The blend at ``[n, k]`` nodes, from the copies that predict each row."""
    assert rows.guess is not None
    shares = rows.whole.folds.shares[rows.index]
    return torch.einsum('nkmc,nm->nkc', rows.guess[nodes].float(), shares)


def _compared_columns(problem: Problem) -> tuple[Tensor, Tensor]:
    """The ``[N, _]`` ranks and category codes by which nodes are compared."""
    empty = problem.graph.adjacency.degree.new_empty(len(problem.known), 0)
    ranks = [
        to_tensor(column, empty.device)
        for column in ranked_columns(problem, _MAX_COMPARED_COLUMNS)
    ]
    codes = [
        block.values[:, :_MAX_COMPARED_COLUMNS].nan_to_num(-1)
        for block in problem.features
        if block.kind == 'category'
    ]
    return (
        torch.column_stack([empty, *ranks]).float(),
        torch.column_stack([empty, *codes]).float(),
    )


def _compare(
    problem: Problem,
    nodes: Tensor,
    near: Closest,
    ranks: Tensor,
    codes: Tensor,
) -> list[Tensor]:
    """``[n, k, _]`` label-free features of each pair, of about unit size."""
    nodes, others = nodes[:, None], near.nodes
    degree, gap = problem.graph.adjacency.degree, ranks[others] - ranks[nodes]
    structure = [
        3 * near.overlap - 1.5,
        3 * near.link - 1.5,
        degree[others].log1p() - degree[nodes].log1p(),
    ]
    pairs = [torch.stack(structure, 2).float(), gap, gap.abs()]
    pairs.append((codes[others] == codes[nodes]).float())
    for block in problem.features:
        if block.kind == 'vector':
            a, b = (block.take(end).nan_to_num() for end in (others, nodes))
            cosine = functional.cosine_similarity(a, b, dim=2)
            pairs.append(3 * cosine[..., None])
    return pairs


def _forward(
    weights: list[Tensor], view: _View, masks: list[Tensor] | None = None
) -> Tensor:
    """Each part of ``view`` has a leading axis of copies."""
    gains, query, pair, pair_bias, score, shortcut, *head = weights
    own, places = view.own * gains, view.present.shape[1:]
    queries = _QUERY_SCALE * (own @ query) + pair_bias
    hidden = (view.pairs.flatten(1, 2) @ pair).unflatten(1, places)
    hidden = functional.silu(hidden + queries[:, :, None])
    scores = (hidden.flatten(1, 2) @ score).unflatten(1, places).mT
    attention = scores.clamp(max=_MAX_SCORE).exp() * view.present[:, :, None]
    # The 1 in the denominator lets a node attend to none of them.
    attention = attention / (1 + attention.sum(3, keepdim=True))
    errors = attention @ view.pairs[..., -view.start.shape[2] :]
    attended = (
        (attention @ hidden).flatten(2),
        errors.flatten(2),
        attention.sum(3),
    )
    joined = torch.cat([own, *attended], dim=2)
    correction = perceptron(head, joined, masks) + joined @ shortcut
    return view.start + errors.mean(2) + correction
