"""The steps as custom operators, so ``torch.compile`` has no graph break."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.typing import OptTensor

from bestow_pyg.nn.graph_cache import GraphCache
from bestow_pyg.sparse import Adjacency, Operator
from bestow_pyg.sparse.autograd import gradients
from bestow_pyg.sparse.edges import Edges


def _operator(
    x: Tensor,
    edge_index: Tensor,
    weight: OptTensor,
    scales: Sequence[Tensor],
    steps: Sequence[int],
    backend: Any,
    cache_key: int,
) -> Operator:
    edges = Edges(edge_index[0], edge_index[1], weight)
    if cache := GraphCache.find(cache_key):
        adjacency = cache.lookup(
            edge_index, weight, x
        ) or cache.store_or_check(edge_index, weight, edges, x, steps[-1])
    else:
        adjacency = Adjacency.from_edges(edges, len(x))
    p, q, r, s = scales
    return Operator(adjacency, p, q, r, s, backend)


@torch.library.custom_op('bestow_pyg::steps', mutates_args=())
def compiled_steps(
    x: Tensor,
    edge_index: Tensor,
    weight: Tensor | None,
    scales: list[Tensor],
    steps: list[int],
    backend: str,
    cache_key: int,
) -> list[Tensor]:
    """Y after each of ``steps``. A ``cache_key`` of 0 means no cache."""
    given = (edge_index, weight, scales, steps, backend, cache_key)
    return [y.contiguous() for y in _operator(x, *given).iterate(x, steps)]


@compiled_steps.register_fake
def _(x: Tensor, *given: Any) -> list[Tensor]:
    return [x.new_empty(x.shape) for _ in given[3]]


@torch.library.custom_op('bestow_pyg::steps_backward', mutates_args=())
def _steps_backward(
    grads: list[Tensor],
    wanted: list[bool],
    x: Tensor,
    edge_index: Tensor,
    weight: Tensor | None,
    scales: list[Tensor],
    steps: list[int],
    backend: str,
    cache_key: int,
) -> list[Tensor]:
    given = (edge_index, weight, scales, steps, backend, cache_key)
    edges = Edges(edge_index[0], edge_index[1], weight)
    saved = x if any(wanted) else None
    found = gradients(_operator(x, *given), edges, saved, steps, grads, wanted)
    return [grad.contiguous() for grad in found if grad is not None]


@_steps_backward.register_fake
def _(_grads: Any, wanted: list[bool], x: Tensor, *given: Any) -> list[Tensor]:
    _, weight, scales, *_ = given
    inputs = zip((x, weight, *scales), (True, *wanted), strict=True)
    return [like.new_empty(like.shape) for like, keep in inputs if keep]


def _save(ctx: Any, inputs: tuple, output: Any) -> None:
    x, edge_index, weight, scales, *ctx.settings = inputs
    ctx.save_for_backward(x, edge_index, weight, *scales)
    ctx.wanted = [t is not None and t.requires_grad for t in (weight, *scales)]


def _backward(ctx: Any, grads: list[Tensor]) -> tuple:
    x, edge_index, weight, *scales = ctx.saved_tensors
    given = (x, edge_index, weight, scales, *ctx.settings)
    found = iter(_steps_backward(grads, ctx.wanted, *given))
    grad_x = next(found)
    grad_weight, *rest = (next(found) if keep else None for keep in ctx.wanted)
    return grad_x, None, grad_weight, rest, None, None, None


compiled_steps.register_autograd(_backward, setup_context=_save)
