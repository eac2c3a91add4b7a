"""The one trip through the stack, for fitting and for predicting alike."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial

from torch import Tensor

from bestow_pyg.data.blocks import POSITIONS, Block, Needs
from bestow_pyg.data.problem import Problem, Rows, needs_of
from bestow_pyg.stacking.formulas import formula_answers, formula_names
from bestow_pyg.stacking.plan import Member, Plan
from bestow_pyg.stacking.relay import Guess, Relay
from bestow_pyg.stacking.structure import (
    centrality_columns,
    neighbourhood_columns,
)
from bestow_pyg.storable import storable

_MAX_KEPT_CELLS = 2**22

# Gives a member's [n, M, C] predictions for some rows, or None if it has none.
Source = Callable[[Member, Rows], Tensor | None]


@storable
@dataclass(frozen=True)
class Candidate:
    """An answer that the selection may use.

    Attributes:
        derived: Whether it is a formula over its layer, and not a learner.
    """

    name: str
    layer: int
    needs: Needs = field(default=frozenset(), compare=False)
    derived: bool = False


def walk(
    problem: Problem,
    plan: Plan,
    positions: Tensor | None,
    source: Source,
    nodes: Tensor,
    wanted: Collection[Candidate] | None = None,
) -> Iterator[tuple[Candidate, Tensor]]:
    """Yields candidates with their ``[n, C]`` answers at ``nodes``.

    Each layer's bagged learners predict; their predictions are propagated;
    and the results join the inputs of the next layer. Work that no
    ``wanted`` candidate needs is skipped.
    """

    def offered(candidate: Candidate) -> bool:
        return wanted is None or candidate in wanted

    cells = problem.folds.held_out.numel() * problem.target.width
    small = cells <= _MAX_KEPT_CELLS
    top = plan.preset.num_layers
    if wanted is not None:
        top = max(candidate.layer for candidate in wanted)
    inputs = problem.features + _graph_columns(problem, plan)
    guess = None
    for layer in range(1, top + 1):
        relay = Relay(problem, plan, layer, feeds=layer < top)
        if layer == 1 and problem.target.width <= 2:
            guess = relay.prior
        formulas = [
            name
            for name in formula_names(plan, layer)
            if offered(Candidate(name, layer, derived=True))
        ]
        relayed = relay.feeds or bool(formulas)
        for member in plan.layer(layer):
            blocks = problem.features if member.own_features else inputs
            needs = needs_of(blocks) | member.learner.needs
            candidate = Candidate(member.name, layer, needs)
            if not relayed and not offered(candidate):
                continue
            at = problem.nodes if relayed else nodes
            ask = partial(source, member, Rows(blocks, at, problem, guess))
            if relayed and layer == 1 and 'labels' not in needs and small:
                # A second walk, with other labels known, would get the same.
                ask = partial(problem.graph.memo, candidate, ask)
            copies = ask()
            if copies is None:
                continue
            folded = problem.folds.combine(copies, at)
            if relayed:
                relay.add(member, Guess(copies, needs), folded)
                folded = folded[nodes]
            del ask, copies
            if offered(candidate):
                yield candidate, folded.float()
            del folded
        for name, needs, answer in formula_answers(relay, formulas, nodes):
            yield Candidate(name, layer, needs, derived=True), answer
            del answer
        if relay.feeds:
            inputs = inputs + relay.blocks()
            if layer == 1 and guess is not None:
                guess = relay.guess.copies
            if layer == 1 and positions is not None:
                inputs += [Block('positions', 'vector', positions, POSITIONS)]
        del relay


def _graph_columns(problem: Problem, plan: Plan) -> list[Block]:
    graph, blocks = problem.graph, []
    if plan.preset.neighbourhood_columns:
        blocks += graph.memo(
            'neighbourhood',
            lambda: neighbourhood_columns(graph, problem.features),
        )
    if plan.preset.structural_columns:
        blocks += graph.memo('centrality', lambda: centrality_columns(graph))
    return blocks
