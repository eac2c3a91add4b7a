"""Refusing a job that cannot fit, before it starts."""

import torch

from bestow_pyg.data.blocks import storage_dtype
from bestow_pyg.data.problem import Shape
from bestow_pyg.free_memory import free_host_bytes
from bestow_pyg.stacking.plan import Plan

_GIB = 2**30
_LARGE_FORMULAS = 3


def estimate_bytes(plan: Plan, shape: Shape) -> dict[str, int]:
    """The memory that a fit adds to its input at the peak, by use."""
    nodes, outputs = shape.num_nodes, shape.outputs
    cell = storage_dtype(nodes, outputs).itemsize
    shapes = [plan.input_shape(member, shape) for member in plan.members]
    widest = max(each.width for each in shapes)
    # A large graph gets one forward pass, which keeps all the answers.
    kept = plan.large * (len(plan.members) + _LARGE_FORMULAS)
    matrices = 1 + 2 * shape.directed
    return {
        'the graph': 8 * shape.num_entries * matrices + 100 * nodes,
        'input columns': cell * nodes * (widest - shape.width),
        "the folds' predictions": cell * nodes * outputs * shape.num_copies,
        "the candidates' answers": cell * nodes * outputs * kept,
        'working space': max(
            24 * nodes * outputs,
            *(
                member.learner.bytes(each)
                for member, each in zip(plan.members, shapes, strict=True)
            ),
        ),
    }


def free_bytes(device: torch.device) -> int:
    if device.type == 'cuda':
        cached = torch.cuda.memory_reserved(device)
        cached -= torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return free_host_bytes()


def spare_bytes(plan: Plan, shape: Shape, device: torch.device) -> int:
    """The memory left over for fitting folds side by side.

    Raises:
        MemoryError: If there is none.
    """
    uses = estimate_bytes(plan, shape)
    needed, free = sum(uses.values()), free_bytes(device)
    if needed <= free:
        return free - needed
    parts = ', '.join(
        f'{n / _GIB:.1f} for {use}' for use, n in uses.items() if n
    )
    raise MemoryError(
        f'This fit needs about {needed / _GIB:.1f} GiB ({parts}), but '
        f'{free / _GIB:.1f} GiB are free on {device}. Lower num_folds, list '
        f'fewer keep_steps or learners, pass num_layers=1, or use a device '
        f'with more memory.'
    )
