"""The protocol that every learner follows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, get_args

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import GRAPH, Block, Needs
from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.data.targets.link import Link
from bestow_pyg.learners.common.timer import Timer
from bestow_pyg.utils.storable import storable

Scope = Literal['fold', 'bag', 'graph']
Cost = Literal['light', 'batched', 'heavy', 'unknown']
Screening = Literal['allowed', 'unless_named', 'never']

_CHOICES = {'scope': Scope, 'cost': Cost, 'screening': Screening}
# These describe one ``fit``, so a subclass with its own does not inherit them.
_TAGS_OF_FIT = 'fold_consistent', 'screening', 'joins_copies', 'thread_safe'


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """What one call of :meth:`Learner.fit` learns from.

    Attributes:
        labels: ``[n]`` float values or class columns. A learner that
            :meth:`~Learner.shares_targets` may get ``[n, T]``.
        held_out: ``[n, m]``, one column for each copy to fit. A copy may use
            the rows that it holds out only to decide when to stop. It may
            hold out none.
        num_classes: 0 for regression.
        report: A callback that takes the finished share of the work.
        weights: ``[n]`` sample weights, or ``None`` if the fit has none.
        only: The one copy to fit, which a learner that ``joins_copies`` may
            be asked for. It is the copy that a fit of all would give.
    """

    rows: Rows
    labels: Tensor
    held_out: Tensor
    num_classes: int
    seed: int = 0
    threads: int = 1
    timer: Timer = field(default_factory=Timer)
    report: Callable[[float], None] = lambda done: None
    weights: Tensor | None = None
    only: int | None = None

    @property
    def copies(self) -> slice:
        """The columns of ``held_out`` to fit."""
        if self.only is None:
            return slice(self.held_out.shape[1])
        return slice(self.only, self.only + 1)

    def in_turn(self) -> Iterator['TrainingSet']:
        """Each copy's own set, with its seed and its share of the time."""
        copies = range(self.held_out.shape[1])[self.copies]
        for done, copy in enumerate(copies):

            def report(share: float, done: int = done) -> None:
                self.report((done + share) / len(copies))

            seconds = self.timer.remaining() / (len(copies) - done)
            yield replace(
                self,
                held_out=self.held_out[:, copy, None],
                seed=self.seed + copy,
                timer=Timer(seconds, self.timer.cancelled),
                report=report,
                only=None,
            )
            report(1)

    @property
    def link(self) -> Link:
        if self.labels.ndim == 2:
            width = self.labels.shape[1]
            return Link('sigmoid' if self.num_classes else 'identity', width)
        return Link.of_width(max(self.num_classes, 1))

    @property
    def targets(self) -> Tensor:
        """``[n, C]``: the labels in the shape of a prediction."""
        return self.link.targets(self.labels)

    @property
    def prior(self) -> Tensor:
        """``[m, C]``: the mean of the labels that each copy may see."""
        return mean_label(self.link, self.labels, self.held_out)

    @property
    def train_mask(self) -> np.ndarray:
        """The mask of rows to learn from, where one copy is fitted."""
        return ~self.held_out[:, 0].cpu().numpy()

    def sample_weight(self, mask: np.ndarray) -> np.ndarray | None:
        """The weights of some rows, as scikit-learn takes them."""
        weights = self.weights
        return None if weights is None else weights.cpu().numpy()[mask]

    def weighted(self, losses: Tensor, rows: Any) -> Tensor:
        """The ``losses`` of those ``rows``, each times its row's weight."""
        return losses if self.weights is None else losses * self.weights[rows]


@dataclass(frozen=True, eq=False)
class Resources:
    """The device, cache and time that :meth:`Learner.features` may use.

    Attributes:
        cache: A folder in which to keep the results, if any.
    """

    device: torch.device
    cache: Path | None = None
    timer: Timer = field(default_factory=Timer)
    report: Callable[[float], None] = lambda done: None


class Model(Protocol):
    """Fitted copies. To save without pickle, be a ``storable`` dataclass."""

    def predict(self, rows: Rows) -> Tensor:
        """``[n, m, C]``: each copy's value, or its class probabilities."""


class Learner(ABC):
    """A recipe for a model. Subclasses are frozen dataclasses of settings.

    The attributes below are its tags. The trainer knows a learner only by
    them and by its methods. A subclass declares a tag as a class attribute,
    or as a property where it depends on the settings.

    Attributes:
        name: Its key, and by default its label on the leaderboard.
        scope: What one :meth:`fit` covers. ``'fold'``: one copy, from detached
            rows, in any thread or on any machine. ``'bag'``: all copies, on
            the trainer's device. ``'graph'``: all copies, with the whole graph
            in ``rows.whole``, and all nodes are predicted in one call.
        cost: How a preset treats it on large data. ``'heavy'`` learners, such
            as trees, run on the CPU and are replaced with a ``'batched'`` one,
            an MLP by default. On the largest graphs ``'light'`` ones, such as
            ridge regression, give way to a ``'batched'`` one too.
        general: Whether it gains from any dense columns. If not, the first
            layer fits it once, on the nodes' own features, and it is in a
            higher layer only if that layer's list names it.
        own_features_only: Whether it gets only the nodes' own features in the
            higher layers too, and so no predictions from below.
        reads_edge_features: Whether it reads ``rows.whole.graph.edge_blocks``.
        scales_labels: Whether it puts the labels on a scale of its own, so
            that the trainer must not take their logarithm.
        screening: Whether useless columns may be dropped before it sees them:
            ``'allowed'``, ``'never'``, or ``'unless_named'`` by the user.
        pretrained: Whether it starts from a stored model. If so,
            :meth:`pinned` and :meth:`features` run before any training.
        joins_copies: Whether it heeds ``training_set.only``, and has
            :meth:`join`. Its copies may then train apart. Under the scope
            ``'bag'`` it must read only its rows, unless it is ``pretrained``.
        thread_safe: Whether it may train while other members do. One that
            draws from a global random generator may not.
    """

    name: ClassVar[str]
    scope: ClassVar[Scope] = 'fold'
    cost: ClassVar[Cost] = 'unknown'
    general: ClassVar[bool] = True
    own_features_only: ClassVar[bool] = False
    reads_edge_features: ClassVar[bool] = False
    scales_labels: ClassVar[bool] = False
    screening: ClassVar[Screening] = 'never'
    pretrained: ClassVar[bool] = False
    joins_copies: ClassVar[bool] = False
    thread_safe: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        declared = vars(cls)
        for tag, choices in _CHOICES.items():
            value = declared.get(tag)
            if isinstance(value, str) and value not in get_args(choices):
                raise ValueError(
                    f'{cls.__name__} declares {tag} = {value!r}. Expected '
                    f'one of {list(get_args(choices))}.'
                )
        for tag in _TAGS_OF_FIT:
            if 'fit' in declared and tag not in declared:
                setattr(cls, tag, vars(Learner)[tag])

    @property
    def needs(self) -> Needs:
        """What its predictions read besides its input blocks.

        That is ``GRAPH`` for the edges, ``LABELS`` for those and the known
        labels, or ``POSITIONS`` for those and the spectral embedding.
        """
        return GRAPH if self.scope == 'graph' else frozenset()

    @property
    def reads_graph(self) -> bool:
        """Whether it reads beyond its own rows, and so would see the future.

        This follows from ``scope`` and ``needs``. A dated fit leaves such a
        learner out.
        """
        return self.scope == 'graph' or bool(self.needs)

    @property
    def is_detachable(self) -> bool:
        """Whether it needs only the rows that it trains on or predicts."""
        alone = self.joins_copies and not self.pretrained
        return (self.scope == 'fold' or alone) and not self.reads_graph

    @property
    def fold_consistent(self) -> bool:
        """Whether each copy ignores its held-out labels, at every node.

        Only then are its predictions propagated. Otherwise a node's label
        could reach a neighbour's prediction, and come back from there. A
        learner that reads the graph has to declare this.
        """
        return not self.reads_graph

    @property
    def weak(self) -> bool:
        """Whether it would only dilute the mean that is propagated."""
        return False

    @property
    def learns_affinity(self) -> bool:
        """Whether it learns which neighbours' labels to trust.

        With many labels, it then replaces the affinity signals.
        """
        return False

    @abstractmethod
    def fit(self, training_set: TrainingSet, /) -> Model: ...

    def trains_apart(self, shape: Shape, on_cluster: bool) -> bool:
        """Whether each copy is to be a unit of work, with its own ``fit``."""
        return self.joins_copies and on_cluster

    def join(self, models: list[Any], /) -> Model:
        """One model, of copies that were fitted apart on the same rows.

        By default a model is a dataclass with a list of ``copies``.
        """
        copies = [copy for model in models for copy in model.copies]
        return replace(models[0], copies=copies)

    def label(self) -> str:
        """Its name on the leaderboard."""
        return self.name

    def takes_weights(self) -> bool:
        """Whether :meth:`fit` uses ``training_set.weights``."""
        return False

    def shares_targets(self, has_gaps: bool) -> bool:
        """Whether one ``fit`` takes ``[n, T]`` labels, with NaN in any gaps.

        If not, it is fitted once for each target, on the rows that have it.
        """
        return False

    def lacks(self, shape: Shape) -> str | None:
        """What the data lacks for this learner to apply, if anything."""
        return None

    def suits(self, shape: Shape) -> bool:
        """Whether a preset should spend time on it, for data of this size."""
        return True

    def suits_dated(self, shape: Shape, own_features: bool) -> bool:
        """Whether a preset should keep it in the first layer of a dated fit.

        Args:
            own_features: Whether it would see only the rows' own features.
        """
        return True

    def resized(self, shape: Shape, layer: int) -> 'Learner':
        """The version that a preset uses in ``layer``, for this data."""
        return self

    def reduced(self, shape: Shape) -> 'Learner':
        """The version that a preset fits without the graph's columns.

        That one serves ``score_without_graph_`` and rows with no edges. It is
        seldom in the blend, so it may be cheaper than the one beside it.
        """
        return self

    def trials(self) -> list[tuple['Learner', float]]:
        """Cheap versions to fit first, each with how far it may trail.

        If one trails the best candidate so far by more, the learner is given
        up. See ``EnsembleSelector.shortfall`` for the unit.
        """
        return []

    def check(self) -> None:  # noqa: B027
        """Raises before any training if it cannot run, as with no extra."""

    def pinned(self) -> 'Learner':
        """A copy that is tied to the present version of its stored model."""
        return self

    def features(
        self, blocks: list[Block], resources: Resources, /
    ) -> list[Block]:
        """Further blocks for every learner, made without labels.

        It is called repeatedly with the same blocks, so it should cache.
        """
        return []

    def seconds(self, shape: Shape) -> float:
        """Rough time for all copies on one core, to share out a time limit."""
        cells = shape.num_train * (shape.width + 10) * shape.num_copies
        return 2e-6 * cells * shape.outputs

    def bytes(self, shape: Shape) -> int:
        """Rough peak memory of one ``fit``."""
        return 12 * shape.num_train * (shape.width + shape.outputs)


@storable('model.constant')
@dataclass(frozen=True, eq=False)
class Constant:
    """The same ``[m, C]`` answer for every node."""

    answer: Tensor

    def predict(self, rows: Rows) -> Tensor:
        return self.answer.expand(len(rows), -1, -1)


def training_mean(targets: Tensor, held_out: Tensor) -> Tensor:
    """``[m, C]``: the mean of ``[n, C]`` targets that each copy may see.

    A copy that holds out every row gets the mean of all rows.
    """
    train = (~held_out | held_out.all(0)).float()
    return train.T @ targets / train.sum(0).clamp(min=1)[:, None]


def mean_label(link: Link, labels: Tensor, held_out: Tensor) -> Tensor:
    """:func:`training_mean` of the cells that exist, and 0 if none does."""
    targets = link.targets(labels)
    if not link.has_several_targets:
        return training_mean(targets, held_out)
    train = (~held_out).float().T
    return train @ targets / (train @ link.present(labels).float()).clamp(1)


def as_prediction(values: np.ndarray) -> Tensor:
    """One copy's ``[n]`` or ``[n, C]`` answers as ``[n, 1, C]``."""
    values = np.array(values, dtype=np.float32, order='C')
    return torch.from_numpy(values.reshape(len(values), 1, -1))
