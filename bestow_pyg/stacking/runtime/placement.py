"""Deciding, before any work, what goes to a GPU, to files and to a cluster."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

import torch

from bestow_pyg.data.problem import Shape
from bestow_pyg.stacking.plan import Plan
from bestow_pyg.stacking.runtime import memory
from bestow_pyg.stacking.runtime.array_checkpoints import ArrayCheckpoints
from bestow_pyg.stacking.runtime.cluster import (
    UNITS_AHEAD,
    Cluster,
    blind_workers,
    dask_client,
)
from bestow_pyg.stacking.runtime.context import FitContext
from bestow_pyg.utils.warn import warn
from bestow_pyg.utils.workspace import WorkFolderError, Workspace, current
from bestow_pyg.utils.workspace.folder import (
    clear_abandoned,
    is_in_memory,
    spell,
)

_CPU = torch.device('cpu')
# Of the free memory. The rest caches the pages of the files.
_SHARE_BESIDE_FILES = 0.75

P = ParamSpec('P')
T = TypeVar('T')
Say = Callable[[str], None]


@dataclass(frozen=True)
class Placement:
    """The device that holds the graph, and the host's memory that is spare."""

    device: torch.device
    spare_bytes: int


def in_workspace(run: Callable[P, T]) -> Callable[P, T]:
    """Gives a fit, whose last argument is its context, its own workspace."""

    @wraps(run)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        context = cast(FitContext, args[-1])
        arguments = context.arguments
        space = Workspace(arguments.memory_limit, arguments.work_dir)
        clear_abandoned(space.folder.parent)
        cache = arguments.resources.cache
        arrays = ArrayCheckpoints(cache / 'arrays') if cache else None
        space.fetch = arrays.fetch if arrays else None
        with space.entered(context.reporter.bar):
            result = run(*args, **kwargs)
        if arrays:
            arrays.clear()
        return result

    return wrapped


def place(
    plan: Plan,
    shape: Shape,
    device: torch.device,
    say: Say,
    num_rows: int | None = None,
) -> Placement:
    """Sets the current workspace's budgets for a forward pass.

    Args:
        num_rows: The nodes that have labels or are asked for; by default all.

    Raises:
        MemoryError: If even what cannot go to files does not fit.
        WorkFolderError: If the disk is too small, or a worker cannot see it.
    """
    space = current()
    space.gpu = None
    if shape.on_gpu:
        needed = sum(memory.estimate_bytes(plan, shape, num_rows).values())
        if needed <= (free := memory.free_bytes(device)):
            on_host = memory.estimate_host_bytes(plan, shape)
            return Placement(device, memory.spare_of(on_host, space.limit))
        shape = replace(shape, on_gpu=False)
        space.gpu_cells = memory.streamed_cells(plan, shape, free)
        space.gpu = device if space.gpu_cells else None
        say(
            f'This needs about {spell(needed)} on {device}, where '
            f'{spell(free)} are free. So the arrays stay on the host, and '
            + (
                'panels stream through the GPU.'
                if space.gpu
                else 'the CPU does the work.'
            )
        )
    elif client := dask_client():
        _connect(space, client, plan.large, say)
    return Placement(_CPU, _set_budgets(space, plan, shape, num_rows, say))


def _set_budgets(
    space: Workspace, plan: Plan, shape: Shape, num_rows: int | None, say: Say
) -> int:
    """Returns the memory that is spare."""
    least = memory.least_bytes(plan, shape)
    limit = memory.spare_of(least, None) + sum(least.values())
    stored = sum(memory.stored_bytes(plan, shape, num_rows).values())
    wished = memory.working_bytes(plan, shape)
    needed = least[memory.NODES] + stored + wished
    if needed > limit:
        limit = int(_SHARE_BESIDE_FILES * limit)
    limit = min(limit, space.limit or limit)
    room = max(limit - least[memory.NODES], 0)
    space.working_bytes = max(room - stored, min(wished, room))
    space.stored_bytes = max(room - wished, 0)
    if space.workers:
        # What is born in a file need not be copied for the workers.
        space.stored_bytes = 0
        waiting = UNITS_AHEAD * space.workers.size
        stored += memory.sent_bytes(plan, shape, num_rows, waiting)
    space.disk_bytes = int(max(stored - space.stored_bytes, 0))
    if space.disk_bytes:
        space.folder.check_free(space.disk_bytes)
    if needed > limit:
        say(_describe(space, needed, limit, sum(least.values())))
    return max(limit - needed, 0)


def _describe(space: Workspace, needed: int, limit: int, least: int) -> str:
    parent = space.folder.parent
    text = (
        f'This needs about {spell(needed)}, and has {spell(limit)} of memory. '
        f'The rest goes to files under {parent}.'
    )
    if least > limit:
        text += f' About {spell(least)} must stay in memory even so.'
    if is_in_memory(parent):
        text += ' That folder is itself in memory: pass a work_dir on a disk.'
    return text


def _connect(space: Workspace, client: Any, is_large: bool, say: Say) -> None:
    """With no shared folder, only rows that are sent can be worked on."""
    if not (blind := blind_workers(client, space.folder)):
        space.workers = Cluster(client, space.folder)
        return
    problem = (
        f'{"The workers" if blind[1:] else "The worker"} {", ".join(blind)} '
        f'cannot see {space.folder.parent}. Pass a work_dir that every worker '
        f'has mounted at the same path, and may write to.'
    )
    if space.folder.is_given:
        raise WorkFolderError(problem)
    (warn if is_large else say)(
        f'{problem} Without one, propagation, the networks and prediction '
        f'stay on this machine.'
    )
