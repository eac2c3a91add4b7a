"""Reading and checking masks and node indices."""

from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor


def read_mask(
    mask: Any, num_nodes: int, name: str, noun: str = 'node'
) -> Tensor:
    """A boolean mask or node indices, as a boolean ``[N]`` on the CPU."""
    if not isinstance(mask, Tensor) and np.asarray(mask).dtype.kind in 'OU':
        raise TypeError(
            f'{name} holds {np.ravel(mask)[:3].tolist()}, but must hold one '
            f'boolean a {noun}, or {noun} indices. For ids, pass a mask such '
            f"as nodes['id'].isin(ids)."
        )
    mask = as_tensor(mask)
    if mask.shape[1:] == (1,):
        mask = mask[:, 0]
    if mask.dim() != 1:
        raise ValueError(
            f'{name} has shape {list(mask.shape)}, but must have one '
            f'dimension. To use one of several splits, pass {name}[:, 0], or '
            f'split=0 to fit.'
        )
    if mask.dtype == torch.bool:
        if len(mask) != num_nodes:
            raise ValueError(
                f'{name} has {len(mask)} entries, but the graph has '
                f'{num_nodes} {noun}s. Pass one boolean a {noun}, or '
                f'{noun} indices.'
            )
        return mask.clone()
    if len(mask) == num_nodes > 2 and ((mask == 0) | (mask == 1)).all():
        raise ValueError(
            f'{name} holds a 0 or 1 for each node as {mask.dtype}, which '
            f'would be read as node indices. Pass {name}.bool().'
        )
    index = mask.long()
    if len(mask) and mask.is_floating_point():
        raise ValueError(
            f'{name} has dtype {mask.dtype}. Pass booleans or node indices.'
        )
    if len(mask) and not 0 <= index.min() <= index.max() < num_nodes:
        raise ValueError(
            f'{name} holds indices from {index.min()} to {index.max()}, but '
            f'the {noun}s are numbered 0 to {num_nodes - 1}.'
        )
    return no_nodes(num_nodes).index_fill_(0, index, True)


def mask_column(mask: Any, column: Any) -> Any:
    """One split of a 2-D mask. A 1-D mask serves all splits.

    The splits lie along the shorter axis, so they may be columns or rows.
    """
    if mask is None or column is None or np.ndim(mask) != 2:
        return mask
    mask = as_tensor(mask)
    if len(mask) < mask.shape[1]:
        mask = mask.T
    count = mask.shape[1]
    if not isinstance(column, Integral) or column not in range(count):
        raise ValueError(
            f'Expected split from 0 to {count - 1}, as a mask has {count} '
            f'columns, but got {column!r}.'
        )
    return mask[:, column]


def check_disjoint(masks: dict[str, Tensor]) -> None:
    seen: dict[str, Tensor] = {}
    for name, mask in masks.items():
        for other_name, other in seen.items():
            if shared := nodes_of(mask & other).tolist():
                raise ValueError(
                    f'{other_name} and {name} overlap in {len(shared)} nodes, '
                    f'such as node {shared[0]}. Pass masks that are disjoint, '
                    f'for example {name} & ~{other_name}.'
                )
        seen[name] = mask


def no_nodes(*shape: int) -> Tensor:
    """An empty mask on the CPU, whatever torch's default device is."""
    return torch.zeros(shape, dtype=torch.bool, device='cpu')


def nodes_of(mask: Tensor) -> Tensor:
    return mask.nonzero().flatten()


def as_tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().cpu()
    return torch.from_numpy(np.array(values))
