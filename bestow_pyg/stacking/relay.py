"""From one layer's predictions to the next layer's inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from bestow_pyg.data.blocks import GRAPH, LABELS, Block, Needs, storage_dtype
from bestow_pyg.data.graph import lazy_walk
from bestow_pyg.data.problem import Problem
from bestow_pyg.data.target import spread_labels
from bestow_pyg.learners import LabelAttention
from bestow_pyg.learners.base import mean_of_taught
from bestow_pyg.sparse import Adjacency, Operator
from bestow_pyg.stacking import signals
from bestow_pyg.stacking.affinity import affinity_graph
from bestow_pyg.stacking.plan import Member, Plan
from bestow_pyg.stacking.size_rules import MAX_SIGNAL_WIDTH

_AFFINITY_STEPS = (1, 2, 4)


@dataclass(eq=False)
class Guess:
    """The mean of ``count`` learners' ``[N, M, C]`` predictions."""

    copies: Tensor
    needs: Needs
    count: int = 1


class Relay:
    """Collects a layer's predictions, and propagates them.

    Under ``fold_consistent`` only the first layer's travel, as one blend:
    higher ones are made from neighbours' labels, and propagating them would
    hand each node its own label back.

    Args:
        feeds: Whether a layer above will ask for :meth:`blocks`.
    """

    def __init__(
        self, problem: Problem, plan: Plan, layer: int, feeds: bool
    ) -> None:
        self.problem, self.plan, self.layer = problem, plan, layer
        self.feeds = feeds
        self._predictions: list[Block] = []
        self._blend: Guess | None = None
        self._signals: dict[tuple[str, int], list[Tensor]] = {}
        self._blends = self._choose_blended()

    def add(self, member: Member, guess: Guess, folded: Tensor) -> None:
        if self.feeds:
            name = f'{member.name} in layer {self.layer}'
            self._predictions.append(self._block(name, folded, guess.needs))
        if member not in self._blends:
            return
        if self._blend is None:
            # The mean is taken in place, and a small guess may be kept.
            copies = guess.copies if self.plan.large else guess.copies.clone()
            self._blend = Guess(copies, guess.needs)
        else:
            self._blend.count += 1
            self._blend.needs |= guess.needs
            self._blend.copies.lerp_(guess.copies, 1 / self._blend.count)

    def blocks(self) -> list[Block]:
        """The columns that the next layer gains."""
        preset = self.plan.preset
        blocks = list(self._predictions) if 0 in preset.keep_steps else []
        for direction, adjacency in self.problem.graph.directions.items():
            for name, values, needs in self._propagated(adjacency):
                blocks.append(
                    Block(f'{direction}: {name}', 'vector', values, needs)
                )
            if self.layer == 1 and self.problem.target.width <= 2:
                for kind in self._kinds:
                    values = signals.error_statistics(
                        self.problem, adjacency, self._baseline(kind)
                    )
                    name = f'{direction}: statistics of {kind}'
                    blocks.append(Block(name, 'number', values, LABELS))
        return blocks + self._affinity_blocks()

    def _propagated(
        self, adjacency: Adjacency
    ) -> Iterator[tuple[str, Tensor, Needs]]:
        problem, preset = self.problem, self.plan.preset
        step = Operator.energy(
            adjacency,
            lam=preset.lam,
            normalization=(
                preset.normalization if problem.target.num_classes else 'rw'
            ),
        )
        steps = [count for count in preset.keep_steps if count]
        if not preset.fold_consistent:
            for block in self._predictions:
                for count, values in zip(
                    steps, step.iterate(block.values, steps), strict=True
                ):
                    name = f'{block.name} after {count} steps'
                    yield name, values, block.needs | GRAPH
        if self.layer > 1:
            return
        if preset.fold_consistent and self._blend:
            spread = signals.propagate(
                problem, step, self._blend.copies, steps
            )
            for count, values in zip(steps, spread, strict=True):
                needs = self._blend.needs | GRAPH
                yield f'blend after {count} steps', self._narrow(values), needs
        for kind in self._kinds:
            nearby = self.nearby(kind, adjacency)
            for count, values in zip(
                self.plan.signal_steps, nearby, strict=True
            ):
                yield (
                    f'nearby {kind} (t={count})',
                    self._narrow(values),
                    LABELS,
                )
        if self._kinds:
            mass = signals.nearby_mass(problem, lazy_walk(adjacency), (1, 2))
            yield 'known share', mass, LABELS

    def _affinity_blocks(self) -> list[Block]:
        """The same signals, weighted towards the neighbours most alike."""
        problem, graph = self.problem, self.problem.graph
        if self.layer > 1 or not self.plan.preset.affinity_signals:
            return []
        walk = graph.memo(
            'affinity',
            lambda: lazy_walk(affinity_graph(graph, problem.features)),
        )
        return [
            self._block(f'{kind} of alike nodes (t={count})', values, LABELS)
            for kind in self._kinds
            for count, values in zip(
                _AFFINITY_STEPS,
                signals.nearby_errors(
                    problem, walk, self._baseline(kind), _AFFINITY_STEPS
                ),
                strict=True,
            )
        ]

    @property
    def _kinds(self) -> list[str]:
        preset = self.plan.preset
        labels = ['labels'] * preset.label_signals
        return labels + ['errors'] * preset.residual_signals

    def _baseline(self, kind: str) -> Tensor:
        return self.prior if kind == 'labels' else self.guess.copies

    def nearby(self, kind: str, adjacency: Adjacency) -> list[Tensor]:
        key = kind, id(adjacency)
        if key not in self._signals:
            self._signals[key] = signals.nearby_errors(
                self.problem,
                lazy_walk(adjacency),
                self._baseline(kind),
                self.plan.signal_steps,
            )
        return self._signals[key]

    def _choose_blended(self) -> list[Member]:
        """Of a learner that comes twice, the one that sees the graph."""
        if self.layer > 1:
            return []
        # Attention reads labels by the row's fold, whichever copy is asked,
        # so propagating its copies would hand a node its own label back.
        members = [
            member
            for member in self.plan.layer(1)
            if not isinstance(member.learner, LabelAttention)
        ]
        label_free = [m for m in members if 'labels' not in m.learner.needs]
        informed = [m.learner for m in members if not m.own_features]
        return [
            member
            for member in label_free or members
            if not (member.own_features and member.learner in informed)
        ]

    @property
    def guess(self) -> Guess:
        return self._blend or Guess(self.prior, LABELS)

    @cached_property
    def prior(self) -> Tensor:
        """``[N, M, C]``: the mean of the labels that each copy may use."""
        problem, known = self.problem, self.problem.known
        targets = spread_labels(
            problem.labels[known], problem.target.num_classes
        )
        prior = mean_of_taught(targets, problem.folds.held_out[known])
        return prior.expand(len(known), -1, -1)

    def _block(self, name: str, values: Tensor, needs: Needs) -> Block:
        values = self._narrow(values).to(storage_dtype(*values.shape))
        return Block(name, 'vector', values, needs)

    def _narrow(self, values: Tensor) -> Tensor:
        """One column for two classes, and a projection for very many."""
        width = values.shape[1]
        if width == 2:
            return values[:, 1:].contiguous()
        if width <= MAX_SIGNAL_WIDTH:
            return values
        # A cosine basis is the same on every machine and in every release.
        angles = torch.outer(
            torch.arange(1, width + 1, device=values.device).double() ** 2,
            torch.arange(1, MAX_SIGNAL_WIDTH + 1, device=values.device),
        )
        return (values.float() @ angles.cos().float()).to(values.dtype)
