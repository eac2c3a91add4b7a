"""Everything that a fit leaves, and how it meets a later graph."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from bestow_pyg.data.blocks import Block
from bestow_pyg.data.features import Features
from bestow_pyg.data.graph import Graph
from bestow_pyg.data.masks import find_mask, no_nodes, read_mask
from bestow_pyg.data.problem import Problem
from bestow_pyg.data.schema import Schema
from bestow_pyg.data.split import deal_in_turn
from bestow_pyg.data.target import Target
from bestow_pyg.stacking.blending import HeldOut
from bestow_pyg.stacking.pretrained import with_learned_blocks
from bestow_pyg.stacking.roster import Match, Roster, read_hidden, read_ids
from bestow_pyg.stacking.stack import Answer, Stack
from bestow_pyg.stacking.structure import extend_positions
from bestow_pyg.storable import storable


@storable
@dataclass(frozen=True, eq=False)
class Record:
    """What the fit has to say for itself."""

    metric: str
    source: str
    leaderboard: list[dict[str, Any]]
    held_out: HeldOut
    notes: list[str]
    failures: dict[str, str]
    phase_seconds: dict[str, float]


@storable
@dataclass(frozen=True, eq=False)
class Fitted:
    """``answer`` is for the fitted graph."""

    schema: Schema
    target: Target
    directed: bool
    stack: Stack
    roster: Roster
    answer: Answer
    record: Record
    table_options: dict[str, Any] | None

    def visit(
        self,
        data: Data,
        known_mask: Any,
        hidden: Tensor | None,
        device: torch.device,
        cache: Path | None,
    ) -> 'Visit':
        """Prepares to answer for ``data``, without the ``hidden`` labels."""
        given, features = data, Features.of(data)
        num_rows = features.num_nodes
        if self.table_options:
            from bestow_pyg.tables import apply_links

            data = apply_links(data, self.table_options)
            features = Features.of(data)
        size = features.num_nodes
        blocks = self.schema.encode(features, device)
        work = self.stack.plan.work(
            self.target.width, self.roster.held_out.shape[1]
        )
        graph = Graph.of(data, size, self.directed, device, work)
        match = self.roster.match(read_ids(data), blocks, graph)
        stored = known_mask is None and match.same_graph
        known: Tensor | None
        if stored:
            known = match.carry(self.roster.known)
        elif known_mask is None:
            known = find_mask(given, None, num_rows, 'train_mask')
        else:
            known = read_mask(known_mask, num_rows, 'known_mask')
        known = _padded(known, size) & ~_padded(hidden, size)
        if stored or not known.any():
            labels = match.carry(self.roster.labels)
        else:
            labels = self.target.encode(data, known)
            known = self._of_fitted_classes(labels, known)
        links = read_hidden(data)
        num_real = size if links is None else int((~links).sum())
        return Visit(
            self,
            features,
            blocks,
            graph,
            match,
            labels,
            known,
            num_rows,
            num_real,
            cache,
        )

    def _of_fitted_classes(self, labels: Tensor, known: Tensor) -> Tensor:
        if not self.target.num_classes:
            return known
        strange = labels == self.target.num_classes
        if strange.any():
            warnings.warn(
                f'{strange.sum()} known labels are of classes that the fit '
                f'never saw, and are not used. Fit again to learn them.',
                stacklevel=2,
            )
        return known & ~strange


@dataclass(frozen=True, eq=False)
class Visit:
    """A graph to answer for, matched with the fitted one.

    Attributes:
        num_rows: The caller's nodes. Any after them were added as links.
        num_real: The nodes that are not hidden links, which come last.
    """

    fitted: Fitted
    features: Features
    blocks: list[Block]
    graph: Graph
    match: Match
    labels: Tensor
    known: Tensor
    num_rows: int
    num_real: int
    cache: Path | None

    def answer(self) -> Answer:
        roster = self.fitted.roster
        if (
            self.match.identical
            and torch.equal(self.known, roster.known)
            and torch.equal(self.labels * self.known, roster.labels)
        ):
            answer = self.fitted.answer
        else:
            answer = self.rerun(self.blocks, self.graph, self.positions())
        rows = slice(self.num_rows)
        clues = None if answer.clues is None else answer.clues[rows]
        return Answer(answer.prediction[rows], answer.blend, clues)

    def rerun(
        self, blocks: list[Block], graph: Graph, positions: Tensor | None
    ) -> Answer:
        fitted, roster = self.fitted, self.fitted.roster
        # A node that trained keeps the copy that did not see it.
        held_out = self.match.carry(roster.held_out)
        held_out[~self.match.carry(roster.trained) & ~self.known] = False
        newly_known = self.known & ~held_out.any(1)
        held_out = deal_in_turn(held_out, newly_known, roster.num_folds)
        blocks = with_learned_blocks(
            fitted.stack.plan, blocks, graph.device, self.cache
        )
        problem = Problem.of(
            blocks, graph, fitted.target, self.labels, self.known, held_out
        )
        return fitted.stack.answer(problem, positions)

    def positions(self) -> Tensor | None:
        positions, device = self.fitted.roster.positions, self.graph.device
        if positions is None or not self.match.related:
            return None
        return extend_positions(
            self.graph,
            self.match.carry(positions).to(device),
            self.match.found.to(device),
        )


def _padded(mask: Tensor | None, size: int) -> Tensor:
    padded = no_nodes(size)
    if mask is not None:
        padded[: len(mask)] = mask
    return padded
