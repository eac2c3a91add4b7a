"""A deep residual GNN that takes the known labels as input."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from bestow_pyg.data.columns.blocks import (
    GRAPH,
    LABELS,
    derived_block,
    is_large_block,
)
from bestow_pyg.data.problem import Problem, Rows, Shape
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.data.targets.link import Link
from bestow_pyg.learners.base import Learner, TrainingSet, mean_label
from bestow_pyg.learners.common.encoder import FEW_LEVELS, Encoder
from bestow_pyg.learners.common.muon import Optimizer
from bestow_pyg.learners.common.precision import training_dtype
from bestow_pyg.nn.energy_propagation import EnergyPropagation
from bestow_pyg.utils.storable import storable

Mean = Callable[[Tensor], Tensor]

_LEAST_SHOWN, _MOST_SHOWN = 0.5, 0.9
_WARM_UP = 0.15
_CHECK_EVERY = 20
_MOMENTUM = 0.2
# How much further the shorter trial may trail.
_SLACK = 0.2
# Its products are narrow, so half precision pays only with far more rows.
_NARROWNESS = 16
_FEW_OUTPUTS = 4
_FEW_COLUMNS = 32
_LEAST_WIDE_DROPOUT = 0.2


@storable('learner.deep_gnn')
@dataclass(frozen=True)
class DeepGNN(Learner):
    """Residual blocks over each node's state and its neighbours' mean.

    Each epoch it is shown a random part of the training labels, and learns to
    predict the rest. It reads the nodes' own features and no other learner's
    predictions, and belongs in the top layer.

    Args:
        num_blocks: How many hops it sees.
        stops_early: Keep each copy's best epoch on the fold that it holds out.
        tolerance: If set, short runs come first, and it is given up if they
            trail the best candidate by more: a share of its squared error.
    """

    num_blocks: int = 10
    width: int = 32
    dropout: float = 0.0
    learning_rate: float = 0.02
    weight_decay: float = 0.01
    num_epochs: int = 200
    stops_early: bool = True
    tolerance: float | None = None

    name: ClassVar = 'deep_gnn'
    thread_safe: ClassVar = True
    screening: ClassVar = 'allowed'
    own_features_only: ClassVar = True
    scope: ClassVar = 'graph'
    needs: ClassVar = LABELS
    general: ClassVar = False
    joins_copies: ClassVar = True
    # It hides labels by the row's fold, whichever copy is asked.
    fold_consistent: ClassVar = False

    def suits(self, shape: Shape) -> bool:
        return (
            shape.num_train >= SIZES.min_deep_labels
            and shape.num_nodes <= SIZES.max_deep_nodes
            and shape.num_entries <= SIZES.max_deep_entries
            and shape.outputs <= SIZES.max_deep_outputs
            and not is_large_block(shape.num_nodes, shape.width)
        )

    def resized(self, shape: Shape, layer: int) -> Learner:
        """Many classes or columns get twice the width, with dropout."""
        wide = shape.outputs > _FEW_OUTPUTS or shape.width > _FEW_COLUMNS
        if layer == 1 or not wide or self not in _PRESET_GNNS:
            return self
        dropout = max(self.dropout, _LEAST_WIDE_DROPOUT)
        return replace(self, width=2 * self.width, dropout=dropout)

    def lacks(self, shape: Shape) -> str | None:
        return None if shape.num_entries or shape.is_dated else 'edges'

    def shares_targets(self, has_gaps: bool) -> bool:
        return True

    def takes_weights(self) -> bool:
        return True

    def trials(self) -> list[tuple[Learner, float]]:
        if self.tolerance is None:
            return []
        rate = max(self.learning_rate, min(1.5 * self.learning_rate, 0.03))
        brief = replace(self, learning_rate=rate, tolerance=None)
        first = replace(
            brief,
            num_blocks=min(self.num_blocks, 6),
            width=self.width // 2,
            num_epochs=30,
        )
        second = replace(brief, num_epochs=60)
        return [(first, self.tolerance + _SLACK), (second, self.tolerance)]

    def fit(self, training_set: TrainingSet) -> 'DeepGNNModel':
        problem = training_set.rows.whole
        all_rows = _feature_rows(problem)
        encoder = Encoder.fit(
            all_rows.at(training_set.rows.index), max_levels=FEW_LEVELS
        )
        x, means = encoder(all_rows), _neighbour_means(problem)
        copies = [
            self._fit_copy(own, x, means) for own in training_set.in_turn()
        ]
        return DeepGNNModel(encoder, copies)

    def _fit_copy(
        self, training_set: TrainingSet, x: Tensor, means: list[Mean]
    ) -> 'ResidualNetwork':
        """Trains one copy, without waiting for the device between steps."""
        nodes, held, link = (
            training_set.rows.index,
            training_set.held_out[:, 0],
            training_set.link,
        )
        generator = torch.Generator(x.device).manual_seed(training_set.seed)
        network = self._initial(training_set, x, len(means), generator)
        labels, label_inputs = (
            training_set.labels,
            network.label_columns(training_set.labels, link),
        )
        if not link.gives_probabilities:
            labels = (labels - network.centre) / network.scale
        optimizer = Optimizer(
            'adamw', network.weights, self.weight_decay, (0.9, 0.95)
        )
        x = x.to(training_dtype(x.device, len(x) // _NARROWNESS))
        label_inputs = label_inputs.to(x.dtype)

        def loss(shown: Tensor, asked: Tensor, masks: Tensor | None) -> Tensor:
            known = label_inputs.new_zeros(len(x), label_inputs.shape[1])
            known.index_copy_(0, nodes, label_inputs * shown[:, None])
            scores = network(x, known, means, masks).index_select(0, nodes)
            losses = training_set.weighted(
                link.loss(scores.float(), labels), slice(None)
            )
            return (losses * asked).sum() / asked.sum().clamp(min=1)

        stops = self.stops_early and bool(held.any())
        best, least, timer = (
            network.copy(),
            network.centre.new_full((), torch.inf),
            training_set.timer,
        )
        for epoch in range(1, self.num_epochs + 1):
            # Under a time limit the whole schedule is run, in fewer steps.
            spent = timer.elapsed() / max(timer.seconds, 1e-9)
            done = min(max((epoch - 0.5) / self.num_epochs, spent), 1)
            rate = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
            draws = least.new_empty(len(nodes) + 1)
            draws.uniform_(generator=generator)
            share = _LEAST_SHOWN + (_MOST_SHOWN - _LEAST_SHOWN) * draws[0]
            shown = ~held & (draws[1:] < share)
            with torch.enable_grad():
                masks = self._masks(x, generator)
                loss(shown, ~held & ~shown, masks).backward()
            optimizer.step(rate * self.learning_rate)
            is_last = epoch == self.num_epochs or timer.expired()
            if stops and (is_last or epoch % _CHECK_EVERY == 0):
                with torch.no_grad():
                    found = loss(~held, held, None)
                best.take_(network, found < least)
                least = least.fmin(found)
            if is_last:
                break
        return (best if stops else network).copy('cpu')

    def _initial(
        self,
        training_set: TrainingSet,
        x: Tensor,
        num_directions: int,
        generator: torch.Generator,
    ) -> 'ResidualNetwork':
        link, width = training_set.link, self.width
        centre = mean_label(link, training_set.labels, training_set.held_out)[
            0
        ]
        squares = (training_set.targets - centre).double().square()
        seen = ~training_set.held_out & link.present(training_set.labels)
        scale = ((squares * seen).sum(0) / seen.sum(0).clamp(1)).sqrt().float()
        flags = link.width if link.has_several_targets else 1
        sizes = [x.shape[1] + link.width + flags, *[width] * self.num_blocks]
        sizes += [width, link.width]
        weights = []
        for depth, (inputs, outputs) in enumerate(pairwise(sizes)):
            if 0 < depth <= self.num_blocks:
                inputs *= 1 + num_directions
            for shape in (inputs, outputs), (outputs,):
                weight, bound = x.new_empty(shape), inputs**-0.5
                weights.append(
                    weight.uniform_(-bound, bound, generator=generator)
                )
        if link.gives_probabilities:
            weights[-1] += link.scores(centre)
            scale = scale.clamp(min=0.2)
        moments = x.new_zeros(self.num_blocks + 1, width)
        scale = torch.where(scale > 0, scale, 1)
        return ResidualNetwork(weights, moments, moments + 1, centre, scale)

    def _masks(self, x: Tensor, generator: torch.Generator) -> Tensor:
        """One dropout mask, which each block reads at a different offset."""
        if not self.dropout:
            return x.new_empty(0)
        noise = x.new_empty(len(x) + self.num_blocks + 1, self.width)
        noise.uniform_(generator=generator)
        return noise.ge_(self.dropout).div_(1 - self.dropout)

    def seconds(self, shape: Shape) -> float:
        if trials := self.trials():
            # It is usually given up after this trial. If not, it gets all the
            # time that is left.
            return trials[0][0].seconds(replace(shape, num_copies=1))
        cells = self.width * (shape.num_nodes + shape.num_entries / 50)
        steps = self.num_blocks * self.num_epochs * shape.num_copies
        return 1.3e-8 * cells * steps

    def bytes(self, shape: Shape) -> int:
        states = 4 * self.width * (self.num_blocks + 2)
        columns = states + 2 * shape.width
        return 4 * shape.num_nodes * columns + 40 * shape.num_entries


# The presets' versions. No other is resized, as the user chose its settings.
DEFAULT_GNN = DeepGNN(learning_rate=0.03, num_epochs=170, tolerance=0.0)
LONG_GNN = DeepGNN(num_epochs=300, tolerance=0.0)
# Its errors are unlike the stack's, so it helps even if it trails a little.
SHALLOW_GNN = DeepGNN(
    num_blocks=4,
    width=48,
    dropout=0.3,
    learning_rate=0.016,
    num_epochs=120,
    tolerance=0.15,
)
_PRESET_GNNS = DEFAULT_GNN, LONG_GNN, SHALLOW_GNN


@storable('model.deep_gnn.copy')
@dataclass(frozen=True, eq=False)
class ResidualNetwork:
    """The weights and statistics of one copy of :class:`DeepGNN`.

    Attributes:
        weights: A matrix and a bias for the input, each block and the output.
        means: With ``variances``, of the batch norms. They are fixed outside
            training, so an answer depends only on the nodes within reach.
        centre: With ``scale``, of the labels that it was trained on.
    """

    weights: list[Tensor]
    means: Tensor
    variances: Tensor
    centre: Tensor
    scale: Tensor

    def __call__(
        self,
        x: Tensor,
        known: Tensor,
        neighbours: list[Mean],
        masks: Tensor | None = None,
    ) -> Tensor:
        """Every node's scores. Only training passes ``masks``."""
        weights = [weight.to(x.dtype) for weight in self.weights]
        (first, bias), *blocks, (last, last_bias) = zip(
            weights[::2], weights[1::2], strict=True
        )

        def normalised(state: Tensor, depth: int) -> Tensor:
            state = functional.batch_norm(
                state,
                self.means[depth],
                self.variances[depth],
                training=masks is not None,
                momentum=_MOMENTUM,
            )
            if masks is not None and len(masks):
                return state * masks[depth : depth + len(state)]
            return state

        state = torch.addmm(bias, x, first[: x.shape[1]])
        state.addmm_(known, first[x.shape[1] :])
        for depth, (weight, bias) in enumerate(blocks):
            own = normalised(state, depth)
            for_own, *for_others = weight.split(own.shape[1])
            update = torch.addmm(bias, own, for_own)
            for mean, part in zip(neighbours, for_others, strict=True):
                # The kernel is slow in half precision.
                update.addmm_(mean(own.float()).to(own.dtype), part)
            state = state + update.relu_()
        return torch.addmm(last_bias, normalised(state, len(blocks)), last)

    def label_columns(self, labels: Tensor, link: Link) -> Tensor:
        """Each label in standard units, and a flag for each cell it has."""
        values = (link.targets(labels) - self.centre) / self.scale
        flags = link.present(labels).float()
        if link.has_several_targets:
            flags = flags.expand_as(values)
        return torch.cat([values * flags, flags], dim=1)

    def copy(
        self, device: torch.device | str | None = None
    ) -> 'ResidualNetwork':
        *weights, means, variances, centre, scale = (
            each.detach().to(device, copy=True) for each in self._tensors()
        )
        return ResidualNetwork(weights, means, variances, centre, scale)

    def take_(self, other: 'ResidualNetwork', condition: Tensor) -> None:
        for old, new in zip(self._tensors(), other._tensors(), strict=True):
            old.copy_(torch.where(condition, new.detach(), old))

    def _tensors(self) -> list[Tensor]:
        rest = self.means, self.variances, self.centre, self.scale
        return [*self.weights, *rest]


@storable('model.deep_gnn')
@dataclass(frozen=True, eq=False)
class DeepGNNModel:
    encoder: Encoder
    copies: list[ResidualNetwork]

    def predict(self, rows: Rows) -> Tensor:
        """Predicts each fold's nodes with that fold's labels hidden.

        Any other node is predicted from all known labels.
        """
        problem, link, answers = rows.whole, rows.whole.link, []
        x, means = (
            self.encoder(_feature_rows(problem)),
            _neighbour_means(problem),
        )
        for copy, held in zip(
            self.copies, problem.folds.held_out.T, strict=False
        ):
            network = copy.copy(x.device)
            label_inputs = network.label_columns(problem.labels, link)
            label_inputs *= problem.known[:, None]
            scores = network(x, label_inputs, means)[rows.index]
            if (asked := held[rows.index, None]).any():
                without_fold = network(
                    x, label_inputs * ~held[:, None], means
                )[rows.index]
                scores = torch.where(asked, without_fold, scores)
            if not link.gives_probabilities:
                scores = scores * network.scale + network.centre
            answers.append(link.activate(scores))
        return torch.stack(answers, dim=1)


def _feature_rows(problem: Problem) -> Rows:
    """Every node's features, and the degrees that a mean would hide."""
    directions = problem.graph.directions.values()
    degrees = torch.stack([each.degree for each in directions], 1).log1p()
    block = derived_block(degrees, GRAPH, (), 'degree', 'number')
    return Rows([*problem.features, block], problem.nodes)


def _neighbour_means(problem: Problem) -> list[Mean]:
    means: list[Mean] = []
    for adjacency in problem.graph.directions.values():
        source, target, weight = adjacency.edges()
        layer: Any = EnergyPropagation(
            1, lam=1.0, normalization='rw', cached=True
        )
        edge_index = torch.stack([source, target]).long()
        means.append(partial(layer, edge_index=edge_index, edge_weight=weight))
    return means
