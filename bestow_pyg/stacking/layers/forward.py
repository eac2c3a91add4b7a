"""The forward pass, which fitting and predicting share."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

from torch import Tensor

from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.problem import Problem, Rows, needs_of
from bestow_pyg.data.sizes import SIZES
from bestow_pyg.features.series.baselines import baseline_answer
from bestow_pyg.features.structure import graph_columns
from bestow_pyg.stacking.layers.closed_forms import closed_forms
from bestow_pyg.stacking.layers.outputs import LayerOutputs
from bestow_pyg.stacking.layers.stored_rows import StoredRows
from bestow_pyg.stacking.plan import Candidate, Member, Plan

_WIDE_VECTOR = 64

# Gives a member's [n, M, C] predictions for some rows, or None if it has none.
RunMember = Callable[[Member, Rows], Tensor | None]
Ahead = Callable[[list[tuple[Member, Rows]]], AbstractContextManager]


def forward(
    problem: Problem,
    plan: Plan,
    nodes: Tensor,
    run_member: RunMember,
    collect: Callable[[Candidate, Tensor], Tensor | None],
    wanted: Collection[Candidate] | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    take_outputs: Callable[[list[Block]], None] | None = None,
    ahead: Ahead = nullcontext,
) -> None:
    """Runs the layers of Algorithm 1.

    Args:
        run_member: Predicts with a member's bag. In a fit it trains it first.
        collect: Takes each candidate, with its ``[n, C]`` answer at ``nodes``.
            If it keeps that, and ``nodes`` ascend, it may return its copy for
            the next layer to share.
        wanted: The candidates to compute; by default all. Work that none of
            them needs is skipped.
        should_stop: Called after each candidate.
        take_outputs: Takes the columns that the last layer to run would pass
            to a next one. With nothing ``wanted``, that is the first layer.
        ahead: Is told of a layer's calls of ``run_member`` before the first.
    """
    top, formulas = plan.preset.num_layers, plan.closed_forms()
    if wanted is not None:
        top = max((candidate.layer for candidate in wanted), default=1)
        formulas = [each for each in wanted if each.is_closed_form]
    stored = StoredRows.of(problem, plan, nodes)
    inputs = problem.features + graph_columns(problem, plan.features)
    for candidate, baseline in plan.baselines().items():
        if wanted is None or candidate in wanted:
            answer = baseline_answer(problem, plan.paths, baseline)
            collect(candidate, stored.answers(answer))
    guess = None
    for layer in range(1, top + 1):
        feeds = layer < top or take_outputs is not None
        outputs = LayerOutputs(problem, plan, layer, feeds, stored)
        if layer == 1:
            guess = outputs.guess()
        propagated = outputs.feeds or (layer == 1 and bool(formulas))

        turns = []
        for member in plan.layer(layer):
            blocks = problem.features if member.own_features else inputs
            if propagated or wanted is None or member.candidate() in wanted:
                at = outputs.rows_of(member) if propagated else nodes
                turns.append((member, Rows(blocks, at, problem, guess)))

        # Each copy of each member predicts, and a node takes its fold's.
        with ahead(turns):
            for member, rows in turns:
                needs = needs_of(rows.blocks) | member.learner.needs
                candidate, at = member.candidate(needs), rows.index
                run = partial(run_member, member, rows)
                if propagated and _is_reusable(candidate, problem, at):
                    run = partial(problem.graph.memo, candidate, run)
                if (copies := run()) is None:
                    continue
                # On a large graph, any tensor that is kept adds to the peak.
                del run
                if propagated:
                    answer, kept = outputs.combine(copies), None
                    if wanted is None or candidate in wanted:
                        kept = collect(candidate, stored.answers(answer))
                    if kept is not None and len(kept) == len(answer):
                        answer = kept
                    outputs.add(member, copies, answer, needs)
                else:
                    answer = problem.folds.combine(copies, at)
                del copies
                if not propagated:
                    collect(candidate, answer)
                del answer
                if should_stop():
                    return

        if plan.large and outputs.feeds:
            # It needs the most memory, so it runs while the least is held.
            outputs.propagated()
        if layer == 1:
            for form, needs, answer in closed_forms(outputs, formulas, nodes):
                collect(replace(form, needs=needs), answer)
                del answer
                if should_stop():
                    return

        # The predictions are propagated, and join the next layer's inputs.
        if take_outputs and layer == top:
            take_outputs(outputs.blocks())
        elif outputs.feeds:
            width = plan.settings.stacked_width
            inputs = [_shortened(x, width) for x in inputs] + outputs.blocks()
            if layer == 1:
                guess = outputs.guess()
        del outputs


def _shortened(block: Block, width: int | None) -> Block:
    """A wide vector of features, cut to its first ``width`` columns."""
    is_wide = block.kind == 'vector' and block.width >= _WIDE_VECTOR
    if width is None or not is_wide or block.origin(0).column is None:
        return block
    values, origins = block.values[:, :width], block.origins[:width]
    return replace(block, values=values, origins=origins)


def _is_reusable(candidate: Candidate, problem: Problem, at: Tensor) -> bool:
    """Whether to keep its predictions for a pass with other labels known."""
    cells = problem.folds.held_out.numel() * problem.target.width
    label_free = candidate.layer == 1 and 'labels' not in candidate.needs
    is_whole = len(at) == problem.graph.num_nodes
    return label_free and is_whole and cells <= SIZES.remembered_cells
