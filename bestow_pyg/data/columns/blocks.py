"""A layer's input: named groups of columns, and rows taken from them."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from bestow_pyg.data.sizes import SIZES

Kind = Literal['number', 'vector', 'category', 'sparse', 'amounts', 'text']
Need = Literal['graph', 'labels', 'positions']
Needs = frozenset[Need]

GRAPH: Needs = frozenset({'graph'})
LABELS: Needs = frozenset({'graph', 'labels'})
POSITIONS: Needs = frozenset({'graph', 'positions'})

PREDICTION = 'prediction of member'


@dataclass(frozen=True)
class Origin:
    """Where a column of a block came from.

    Attributes:
        column: The user's column, or ``None`` for what is made from links,
            labels or predictions.
        table: The node type or relation that holds it, if there are several.
        path: The relations that lead from the predicted row to that table.
        summary: What was computed from it, first step first.
    """

    column: str | None = None
    table: str | None = None
    path: tuple[str, ...] = ()
    summary: tuple[str, ...] = ()

    def through(self, path: tuple[str, ...], summary: str) -> 'Origin':
        """The origin of a summary of this column along ``path``."""
        return Origin(
            self.column,
            self.table,
            (*path, *self.path),
            (*self.summary, summary),
        )


@dataclass(frozen=True, eq=False)
class Block:
    """Columns of one kind, with one row a node.

    ======== ===============================================================
    number   a tensor whose columns each have their own unit; NaN is a gap
    vector   a tensor whose columns share a unit, as in an embedding
    category a tensor of codes below ``levels``; NaN is a gap
    sparse   a SciPy CSR array with rows of length 1
    amounts  a SciPy CSR array of the user's own numbers
    text     a NumPy array of strings
    ======== ===============================================================

    Attributes:
        name: A key, by which fitted models find it. It is never shown.
        needs: What went into it besides the node's own features: the graph,
            known labels, or positions in the fitted graph.
        origins: One for each column, or one that all columns share.
        positions: Each node's row in ``values``, if those hold only the nodes
            that will be read. Other nodes have one that is out of range.
        by_class: Whether it is a prediction or a signal, with a column for
            each of three or more classes.
    """

    name: str
    kind: Kind
    values: Any
    needs: Needs = frozenset()
    levels: tuple[int, ...] = ()
    origins: tuple[Origin, ...] = (Origin(),)
    positions: Tensor | None = None
    by_class: bool = False

    def origin(self, column: int) -> Origin:
        return self.origins[column if len(self.origins) > 1 else 0]

    @property
    def is_prediction(self) -> bool:
        """Whether it holds a member's predictions, as they were made."""
        return self.name.startswith(PREDICTION)

    @property
    def is_svd(self) -> bool:
        """Whether it holds a sparse block's components, strongest first."""
        return self.origins[0].summary[-1:] == ('svd',)

    @property
    def is_dense(self) -> bool:
        return isinstance(self.values, Tensor)

    @property
    def is_sparse(self) -> bool:
        return self.kind in ('sparse', 'amounts')

    @property
    def width(self) -> int:
        return 1 if self.kind == 'text' else self.values.shape[1]

    def take(self, rows: Tensor) -> Any:
        """The values at ``rows``; tensors come as float32."""
        if self.positions is not None:
            rows = self.positions[rows.to(self.positions.device)]
        if self.is_dense:
            rows = rows.to(self.values.device)
            if rows.ndim == 1 and rows.dtype == torch.long:
                # By whole rows, which is several times as fast.
                return self.values.index_select(0, rows).float()
            return self.values[rows].float()
        return self.values[rows.cpu().numpy()]

    def subset(
        self, rows: Tensor, device: torch.device | str = 'cpu'
    ) -> 'Block':
        """A block of these rows alone."""
        values = self.take(rows)
        values = values.to(device) if self.is_dense else values
        return replace(self, values=values, positions=None)


def join_texts(blocks: list[Block]) -> np.ndarray:
    """Each node's texts as one, with a line for each text block."""
    columns = [block.values for block in blocks if block.kind == 'text']
    joined = ['\n'.join(row).strip() for row in zip(*columns, strict=True)]
    return np.array(joined, dtype=object)


def is_large_block(num_nodes: int, width: int) -> bool:
    return num_nodes * width > SIZES.large_cells


def storage_dtype(num_nodes: int, width: int) -> torch.dtype:
    """Half precision for large blocks. Only for values near 1 in size."""
    large = width > 1 and is_large_block(num_nodes, width)
    return torch.float16 if large else torch.float32


def to_tensor(values: np.ndarray, device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=device)


def derived_block(
    values: Tensor,
    needs: Needs,
    path: tuple[str, ...],
    summary: str,
    kind: Kind = 'vector',
) -> Block:
    """Columns made from links, labels or predictions along ``path``."""
    origin = Origin(path=path, summary=(summary,))
    return Block(
        ': '.join([*path, summary]), kind, values, needs, (), (origin,)
    )
