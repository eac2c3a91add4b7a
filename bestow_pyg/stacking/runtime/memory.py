"""Estimates of the bytes that a job needs, from its plan and its shape."""

from collections.abc import Sequence

import torch

from bestow_pyg.data.columns.blocks import is_large_block, storage_dtype
from bestow_pyg.data.problem import Shape
from bestow_pyg.data.sizes import SIZES, cells_at_once
from bestow_pyg.features.panels import PANEL_CELL_BYTES, WIDTHS
from bestow_pyg.sparse.edges import MAX_SIZE
from bestow_pyg.sparse.stepper import free_device_bytes
from bestow_pyg.stacking.bagging import streams
from bestow_pyg.stacking.layers.stored_rows import are_few, reads_own_rows
from bestow_pyg.stacking.plan import Member, Plan
from bestow_pyg.utils.free_memory import free_host_bytes
from bestow_pyg.utils.workspace.folder import spell

NODES = 'the nodes'

# Degrees, folds, labels and the scales of a step, and more for each copy.
_NODE_BYTES, _NODE_COPY_BYTES = 200, 8
# A GPU's product has two more temporaries than the CPU's kernel.
_GPU_CELL_BYTES = 24
_LARGE_FORMULAS = 3
# Bytes an entry while a GPU builds a graph, without weights and with them.
# Of these, 16 allow for the buffers inside its sort.
_SORTING = {False: 48, True: 72}
_CPU = torch.device('cpu')


def estimate_bytes(
    plan: Plan, shape: Shape, num_rows: int | None = None
) -> dict[str, int]:
    """The memory that a fit adds on its device at the peak, by use.

    Args:
        num_rows: The nodes that have labels or are asked for; by default all.
    """
    uses = stored_bytes(plan, shape, num_rows)
    if shape.on_gpu:
        return _on_gpu(uses | {NODES: 100 * shape.num_nodes}, plan, shape)
    working = {'working space': working_bytes(plan, shape)}
    return uses | least_bytes(plan, shape) | working


def stored_bytes(
    plan: Plan, shape: Shape, num_rows: int | None
) -> dict[str, int]:
    """The arrays that may be in files."""
    nodes, outputs = shape.num_nodes, shape.outputs
    rows = _count_stored(plan, shape, num_rows)
    cell = storage_dtype(nodes, outputs).itemsize
    first = _widest(plan, shape, plan.layer(1))
    handed_up = _widest(plan, shape, plan.members) - first
    # A large graph gets one forward pass, which keeps all the answers.
    # Those of the lower layers are among the input columns.
    top = plan.layer(plan.preset.num_layers)
    kept = plan.large * (len(top) + _LARGE_FORMULAS)
    if outputs > plan.settings.max_signal_width:
        # The columns are projections, so what they came from is held too.
        kept += len(plan.layer(1)) + 2 * len(plan.settings.signal_steps)
    matrices = 1 + 2 * shape.directed
    # Each has a renumbered copy, and room for every edge both ways.
    entries = matrices * (shape.num_stored + 2 * shape.num_entries)
    return {
        'the graph': 4 * (1 + shape.weighted) * entries,
        'input columns': cell
        * (nodes * (first - shape.width) + rows * handed_up),
        "the folds' predictions": cell * nodes * outputs * shape.num_copies,
        "the candidates' answers": (cell * kept + 8) * rows * outputs,
    }


def working_bytes(plan: Plan, shape: Shape) -> int:
    """The most that one unit of work is of use for."""
    nodes, width = shape.num_nodes, max(shape.outputs + 1, WIDTHS[1])
    width = width if width <= WIDTHS[0] else WIDTHS[1]
    widest = max((shape.outputs + 1) * shape.num_copies, shape.width)
    cells = max(
        min(SIZES.propagated_cells, nodes * widest), nodes * min(width, widest)
    )
    return max([PANEL_CELL_BYTES * cells, *_learners(plan, shape)])


def least_bytes(plan: Plan, shape: Shape) -> dict[str, int]:
    """What must be in the host's memory, however much goes to files."""
    nodes = shape.num_nodes
    panel = PANEL_CELL_BYTES * nodes * WIDTHS[-1]
    return {
        NODES: nodes * (_NODE_BYTES + _NODE_COPY_BYTES * shape.num_copies),
        'working space': max([panel, *_learners(plan, shape)]),
    }


def sent_bytes(
    plan: Plan, shape: Shape, num_rows: int | None, num_waiting: int
) -> int:
    """The files that a cluster adds: of the input, and of waiting results."""
    nodes, copies = shape.num_nodes, shape.num_copies
    cells = min(num_waiting * WIDTHS[0], copies * shape.outputs)
    rows = _count_stored(plan, shape, num_rows) * len(plan.preset.keep_steps)
    given = 4 * nodes * shape.width + 20 * shape.num_entries
    return given + _NODE_BYTES * nodes + 4 * rows * cells


def streamed_cells(plan: Plan, shape: Shape, free: int) -> int:
    """The largest panel for a GPU that holds only the graph, or 0 if none."""
    matrices, nodes = 1 + 2 * shape.directed, shape.num_nodes
    # cuSPARSE needs a weight for each entry.
    room = free - matrices * (8 * shape.num_stored + 4 * nodes) - 100 * nodes
    batched = [x for x in plan.members if streams(x.learner)]
    least = max(
        _GPU_CELL_BYTES * nodes * WIDTHS[-1],
        _predicting_bytes(plan, shape),
        *(2 * x.learner.bytes(plan.input_shape(x, shape)) for x in batched),
    )
    fits = least <= room and shape.num_stored <= MAX_SIZE
    return room // _GPU_CELL_BYTES if fits else 0


def estimate_host_bytes(plan: Plan, shape: Shape) -> dict[str, int]:
    """What a fit on a GPU adds to the host's memory at the peak, by use."""
    nodes, weighs_edges = shape.num_nodes, plan.preset.affinity_signals
    return {
        'the graph': (8 + 48 * weighs_edges) * shape.num_stored + 100 * nodes,
        'the answer': 4 * nodes * shape.outputs,
        'learners on the CPU': max([0, *_learners(plan, shape, 'fold')]),
    }


def _on_gpu(uses: dict[str, int], plan: Plan, shape: Shape) -> dict[str, int]:
    """A GPU also holds the input, and builds the graph by sorting."""
    nodes, outputs, copies = shape.num_nodes, shape.outputs, shape.num_copies
    side_by_side = max(SIZES.propagated_cells // (nodes * outputs), 1)
    propagating = (
        _GPU_CELL_BYTES * nodes * max(outputs * min(side_by_side, copies), 32)
    )
    # cuSPARSE needs a weight for each entry, in float64 for the nodes' hash.
    propagating += 8 * shape.num_stored
    predicting = _predicting_bytes(plan, shape)
    learning = max([predicting, *_learners(plan, shape, 'bag', 'graph')])
    # One member's predictions lie beside the blend of the earlier ones.
    learning += uses["the folds' predictions"]
    weighing = _SORTING[True] * shape.num_stored * plan.preset.affinity_signals
    uses = uses | {'working space': max(propagating, learning, weighing)}
    sorting = (
        _SORTING[shape.weighted] + 8 * shape.directed
    ) * shape.num_stored
    if sorting > sum(uses.values()):
        uses = {'building the graph': sorting}
    return {'the features': 4 * nodes * shape.width} | uses


def _predicting_bytes(plan: Plan, shape: Shape) -> int:
    cells = shape.num_nodes * _widest(plan, shape, plan.members)
    return 16 * min(cells_at_once(on_gpu=True), cells)


def _widest(plan: Plan, shape: Shape, members: Sequence[Member]) -> int:
    widths = [plan.input_shape(member, shape).width for member in members]
    return max([shape.width, *widths])


def _count_stored(plan: Plan, shape: Shape, num_rows: int | None) -> int:
    nodes = shape.num_nodes
    keeps_few = is_large_block(nodes, shape.outputs) and reads_own_rows(plan)
    return (
        num_rows
        if num_rows and keeps_few and are_few(num_rows, nodes)
        else nodes
    )


def _learners(plan: Plan, shape: Shape, *scopes: str) -> list[int]:
    """What each member needs to train. A later graph trains none."""
    return [
        member.learner.bytes(plan.input_shape(member, shape))
        for member in plan.members
        if shape.num_train and (member.learner.scope in scopes or not scopes)
    ]


def free_bytes(device: torch.device) -> int:
    on_gpu = device.type == 'cuda'
    return free_device_bytes(device) if on_gpu else free_host_bytes()


def spare_of(uses: dict[str, int], limit: int | None) -> int:
    """The host's memory that is left over beside ``uses``.

    Raises:
        MemoryError: If they need more than is free.
    """
    needed, free = sum(uses.values()), free_bytes(_CPU)
    if needed <= free:
        return max(min(free, limit or free) - needed, 0)
    parts = ', '.join(f'{spell(n)} for {use}' for use, n in uses.items() if n)
    raise MemoryError(
        f'This fit needs about {spell(needed)} that cannot go to files '
        f'({parts}), but {spell(free)} are free on cpu. Lower num_folds, list '
        f'fewer keep_steps or learners, pass num_layers=1, or use a machine '
        f'with more memory.'
    )
