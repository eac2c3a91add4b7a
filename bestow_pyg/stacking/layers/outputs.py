"""From one layer's predictions to the next layer's inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from bestow_pyg.data.columns.blocks import (
    GRAPH,
    LABELS,
    POSITIONS,
    PREDICTION,
    Block,
    Needs,
    derived_block,
    storage_dtype,
)
from bestow_pyg.data.graphs.graph import discounted_mean, lazy_walk
from bestow_pyg.data.problem import Problem
from bestow_pyg.features import signals
from bestow_pyg.features.affinity import affinity_graph
from bestow_pyg.features.panels import spread_columns
from bestow_pyg.sparse import Adjacency, Operator
from bestow_pyg.stacking.layers.stored_rows import StoredRows
from bestow_pyg.stacking.plan import Member, Plan
from bestow_pyg.stacking.timeline import timeline_of
from bestow_pyg.utils.workspace import by_rows, converted, take_rows


@dataclass(eq=False)
class FoldPredictions:
    """The mean of ``count`` learners' ``[N, M, C]`` predictions."""

    copies: Tensor
    needs: Needs
    count: int = 1


class LayerOutputs:
    """Collects a layer's predictions, and propagates them.

    Under ``fold_consistent`` only the first layer's are, as one blend:
    higher ones are made from neighbours' labels, and propagating them would
    hand each node its own label back.

    Args:
        feeds: Whether a layer above will ask for :meth:`blocks`.
        stored: The nodes at which those will be read.
    """

    def __init__(
        self,
        problem: Problem,
        plan: Plan,
        layer: int,
        feeds: bool,
        stored: StoredRows,
    ) -> None:
        self.problem, self.plan, self.layer = problem, plan, layer
        self.feeds, self.stored = feeds, stored
        self._predictions: list[Block] = []
        self._blend: FoldPredictions | None = None
        self._signals: dict[tuple[str, int], list[Tensor]] = {}
        self._spread: dict[str, list[Block]] = {}
        self._blended = self._choose_blended()

    def rows_of(self, member: Member) -> Tensor:
        """Where a member predicts: everywhere, if that is propagated."""
        if self.stored.nodes is None or member in self._blended:
            return self.problem.nodes
        return self.stored.nodes

    def combine(self, copies: Tensor) -> Tensor:
        """The answer at the stored nodes, of copies at :meth:`rows_of`."""
        if (nodes := self.stored.nodes) is None:
            return self.problem.folds.combine(copies)
        if len(copies) > len(nodes):
            copies = take_rows(copies, nodes)
        return self.problem.folds.combine(copies, nodes)

    def add(
        self, member: Member, copies: Tensor, answer: Tensor, needs: Needs
    ) -> None:
        """Takes a member's ``[n, M, C]`` copies, and their :meth:`combine`."""
        if self.feeds:
            summary = f'{PREDICTION} {member.number}'
            self._predictions.append(self._block(answer, needs, (), summary))
        if member not in self._blended:
            return
        if self._blend is None:
            # The mean is taken in place, and small copies may be reused.
            copies = converted(copies, copies.dtype, copy=not self.plan.large)
            self._blend = FoldPredictions(copies, needs)
        else:
            self._blend.count += 1
            self._blend.needs |= needs
            self._blend.copies.lerp_(copies, 1 / self._blend.count)

    @property
    def blend(self) -> FoldPredictions:
        """The mean of the members added so far, or else the prior."""
        return self._blend or FoldPredictions(self.prior, LABELS)

    @cached_property
    def prior(self) -> Tensor:
        """``[N, M, C]``: the mean of the labels that each copy may use."""
        return signals.prior_of(self.problem)

    def guess(self) -> Tensor | None:
        """The blend for ``Rows.guess``, unless many classes make it large."""
        return (
            self.blend.copies if self.problem.target.num_classes <= 2 else None
        )

    def blocks(self) -> list[Block]:
        """The columns that the next layer gains."""
        return [*map(self.stored.placed, self._blocks())]

    def _blocks(self) -> list[Block]:
        problem, preset = self.problem, self.plan.preset
        blocks = list(self._predictions) if 0 in preset.keep_steps else []
        if self.layer == 1 and self.plan.paths:
            blocks += self._along_paths()
        if not self.plan.uses_adjacency:
            return blocks
        for direction, adjacency in problem.graph.directions.items():
            blocks += self.propagated()[direction]
            if self.layer == 1:
                blocks += self._label_signals(adjacency, (direction,))
        if self.layer == 1 and preset.affinity_signals:
            blocks += self._affinity_signals()
        if self.layer == 1 and (embedding := problem.embedding) is not None:
            blocks.append(derived_block(embedding, POSITIONS, (), 'embedding'))
        return blocks

    def propagated(self) -> dict[str, list[Block]]:
        """The predictions after each number of steps, by direction."""
        if not self._spread and self.plan.uses_adjacency:
            for name, adjacency in self.problem.graph.directions.items():
                self._spread[name] = [*self._propagated(adjacency, (name,))]
        return self._spread

    def nearby(self, kind: str, adjacency: Adjacency) -> list[Tensor]:
        """The nearby ``'labels'`` or ``'errors'``, at each signal step."""
        key, settings = (kind, id(adjacency)), self.plan.settings
        if key not in self._signals:
            self._signals[key] = signals.nearby_errors(
                self.problem,
                lazy_walk(adjacency),
                self._baseline(kind),
                settings.signal_steps,
                settings.mass_floor,
                self.stored.nodes,
            )
        return self._signals[key]

    def _along_paths(self) -> Iterator[Block]:
        def as_block(
            values: Tensor, needs: Needs, path: tuple[str, ...], summary: str
        ) -> Block:
            return self._block(values, needs | self.blend.needs, path, summary)

        copies = self._blend.copies if self._blend else None
        return timeline_of(self.plan.paths).path_signals(
            self.problem, self.plan.features, copies, as_block
        )

    def _propagated(
        self, adjacency: Adjacency, path: tuple[str, ...]
    ) -> Iterator[Block]:
        problem, preset = self.problem, self.plan.preset
        # Only the random walk keeps a constant value constant.
        normalization = (
            preset.normalization if problem.link.gives_probabilities else 'rw'
        )
        step = Operator.energy(
            adjacency, lam=preset.lam, normalization=normalization
        )
        steps = [count for count in preset.keep_steps if count]
        if self.plan.settings.has_hubs and preset.fold_consistent:
            return
        if not preset.fold_consistent:
            for block in self._predictions:
                spread = spread_columns(
                    step, block.values, steps, 'predictions'
                )
                for count, values in zip(steps, spread, strict=True):
                    summary = f'{block.name} after {count} steps'
                    yield self._marked(
                        values, block.needs | GRAPH, path, summary
                    )
        elif self.layer == 1 and (blend := self._blend):
            results = signals.propagate(
                problem, step, blend.copies, steps, self.stored.nodes
            )
            for count, values in zip(steps, results, strict=True):
                summary = f'blend after {count} steps'
                yield self._marked(
                    self._narrow(values), blend.needs | GRAPH, path, summary
                )

    def _label_signals(
        self, adjacency: Adjacency, path: tuple[str, ...]
    ) -> Iterator[Block]:
        problem, settings = self.problem, self.plan.settings
        for kind in self._kinds:
            nearby = self.nearby(kind, adjacency)
            for count, values in zip(
                settings.signal_steps, nearby, strict=True
            ):
                summary = f'{kind} within {count} steps'
                yield self._marked(self._narrow(values), LABELS, path, summary)
        for kind in self._kinds if settings.discounts_hubs else []:
            (values,) = signals.nearby_errors(
                problem,
                discounted_mean(adjacency),
                self._baseline(kind),
                (1,),
                settings.mass_floor,
            )
            yield self._block(values, LABELS, path, f'{kind} by degree')
        if self._kinds and not settings.has_hubs:
            mass = signals.nearby_mass(
                problem, lazy_walk(adjacency), settings.known_share_steps
            )
            yield derived_block(mass, LABELS, path, 'known share')
        summarised = (
            problem.target.num_classes <= 2
            and problem.target.num_targets <= settings.max_summarised_targets
        )
        for kind in self._kinds if summarised else []:
            baseline, summary = self._baseline(kind), f'statistics of {kind}'
            values = signals.error_statistics(problem, adjacency, baseline)
            yield derived_block(values, LABELS, path, summary, 'number')

    def _affinity_signals(self) -> Iterator[Block]:
        """The same signals, weighted towards the neighbours most alike."""
        problem, graph = self.problem, self.problem.graph
        settings, steps = self.plan.settings, self.plan.settings.affinity_steps
        walk = graph.memo(
            'affinity',
            lambda: lazy_walk(affinity_graph(problem, settings.narrow_width)),
        )
        for kind in self._kinds:
            nearby = signals.nearby_errors(
                problem, walk, self._baseline(kind), steps, settings.mass_floor
            )
            for count, values in zip(steps, nearby, strict=True):
                summary = f'{kind} within {count} steps'
                yield self._block(values, LABELS, ('alike',), summary)

    @property
    def _kinds(self) -> list[str]:
        preset = self.plan.preset
        if self.plan.settings.has_hubs and preset.residual_signals:
            return ['errors']
        labels = ['labels'] * preset.label_signals
        return labels + ['errors'] * preset.residual_signals

    def _baseline(self, kind: str) -> Tensor:
        return self.prior if kind == 'labels' else self.blend.copies

    def _choose_blended(self) -> list[Member]:
        """The members whose mean is propagated.

        Of a learner that comes twice, only the one with graph columns counts.
        """
        if self.layer > 1:
            return []
        members = [m for m in self.plan.layer(1) if m.blendable]
        label_free = [m for m in members if 'labels' not in m.learner.needs]
        informed = [m.learner for m in members if not m.own_features]
        return [
            member
            for member in label_free or members
            if not (member.own_features and member.learner in informed)
        ]

    def _block(
        self, values: Tensor, needs: Needs, path: tuple[str, ...], summary: str
    ) -> Block:
        dtype = storage_dtype(self.problem.graph.num_nodes, values.shape[1])
        values = converted(self._narrow(values), dtype)
        return self._marked(values, needs, path, summary)

    def _marked(
        self, values: Tensor, needs: Needs, path: tuple[str, ...], summary: str
    ) -> Block:
        by_class = values.shape[1] == self.problem.target.num_classes > 2
        block = derived_block(values, needs, path, summary)
        return replace(block, by_class=by_class)

    def _narrow(self, values: Tensor) -> Tensor:
        """One column for two classes, and a projection for very many."""
        width, most = values.shape[1], self.plan.settings.max_signal_width
        if width <= most:
            return self.problem.link.informative(values)
        # A cosine basis is the same on every machine and in every release.
        angles = torch.outer(
            torch.arange(1, width + 1, device=values.device).double() ** 2,
            torch.arange(1, most + 1, device=values.device),
        )
        basis = angles.cos().float()
        return by_rows(
            lambda i: (values[i].float() @ basis).to(values.dtype),
            *values.shape,
        )
