"""GraphSAGE, GCN and GAT layers as products with one CSR matrix.

They compute what PyG's ``SAGEConv``, ``GCNConv`` and ``GATConv`` do, with no
message an edge and no transpose a step, so that a search fits on a CPU.
"""

import numba
import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor, nn

MANY_HEADS_UP_TO = 50_000  # Entries. Each head is one more product.
_SLOPE = 0.2


class Graph:
    """A symmetric pattern of entries, to which a layer gives values."""

    def __init__(self, adjacency: scipy.sparse.csr_array, loops: bool) -> None:
        if loops:
            adjacency = adjacency + scipy.sparse.eye_array(adjacency.shape[0])
        adjacency = adjacency.tocsr().sorted_indices()
        self.pointers = torch.from_numpy(adjacency.indptr).int()
        self.columns = torch.from_numpy(adjacency.indices).int()
        self.degrees = self.pointers.diff()
        self.rows = torch.repeat_interleave(self.degrees)
        # Where each entry (i, j) finds its twin (j, i).
        self.twins = torch.from_numpy(
            np.argsort(adjacency.indices, kind='stable')
        )

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """``left[i] @ right[j]`` for each entry (i, j)."""
        parts = self.rows, self.columns, left, right
        arrays = (each.detach().contiguous().numpy() for each in parts)
        return torch.from_numpy(_dots(*arrays))

    def product(self, values: Tensor, x: Tensor) -> Tensor:
        # On a CPU, this is twice as fast as the product with a CSR tensor.
        return F.embedding_bag(
            self.columns,
            x.detach().contiguous(),
            self.pointers,
            mode='sum',
            per_sample_weights=values.detach(),
            include_last_offset=True,
        )


# Torch's sampled_addmm does this without vector instructions.
@numba.njit(fastmath=True)
def _dots(
    rows: np.ndarray, columns: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    out = np.zeros(len(rows), left.dtype)
    for entry in range(len(rows)):
        a, b, total = left[rows[entry]], right[columns[entry]], out[entry]
        for k in range(len(a)):
            total += a[k] * b[k]
        out[entry] = total
    return out


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, graph: Graph, values: Tensor, x: Tensor) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(values, x)
        return graph.product(values, x)

    @staticmethod
    def backward(ctx, grad: Tensor) -> tuple[None, Tensor | None, Tensor]:
        graph, (values, x) = ctx.graph, ctx.saved_tensors
        grad, grad_values = grad.contiguous(), None
        if ctx.needs_input_grad[1]:
            grad_values = graph.dots(grad, x)
        transposed = values.index_select(0, graph.twins)
        return None, grad_values, graph.product(transposed, grad)


class _Attention(torch.autograd.Function):
    """Each row's softmax of ``leaky_relu(source[j] + target[i])``."""

    @staticmethod
    def forward(ctx, graph: Graph, source: Tensor, target: Tensor) -> Tensor:
        parts = graph.pointers, graph.columns, source, target
        ctx.arrays = [each.detach().numpy() for each in parts]
        shares = torch.from_numpy(_shifted_logits(*ctx.arrays)).exp_()
        _normalise_rows(ctx.arrays[0], shares.numpy())
        ctx.save_for_backward(shares)
        return shares

    @staticmethod
    def backward(ctx, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        shares = ctx.saved_tensors[0].detach().numpy()
        grads = _attention_gradients(*ctx.arrays, shares, grad.numpy())
        return None, *map(torch.from_numpy, grads)


@numba.njit(fastmath=True)
def _shifted_logits(
    pointers: np.ndarray,
    columns: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
) -> np.ndarray:
    """The largest of each row is 0."""
    logits = np.empty(len(columns), source.dtype)
    for row in range(len(target)):
        start, end = pointers[row], pointers[row + 1]
        for entry in range(start, end):
            total = source[columns[entry]] + target[row]
            logits[entry] = max(total, _SLOPE * total)
        logits[start:end] -= logits[start:end].max()
    return logits


@numba.njit(fastmath=True)
def _normalise_rows(pointers: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(pointers) - 1):
        part = values[pointers[row] : pointers[row + 1]]
        part /= part.sum()


@numba.njit(fastmath=True)
def _attention_gradients(
    pointers: np.ndarray,
    columns: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    shares: np.ndarray,
    grad: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    of_source, of_target = np.zeros_like(source), np.zeros_like(target)
    for row in range(len(target)):
        entries, mean = range(pointers[row], pointers[row + 1]), 0.0
        for entry in entries:
            mean += shares[entry] * grad[entry]
        for entry in entries:
            column = columns[entry]
            slope = 1.0 if source[column] + target[row] > 0 else _SLOPE
            change = slope * shares[entry] * (grad[entry] - mean)
            of_source[column] += change
            of_target[row] += change
    return of_source, of_target


def _convolve(
    graph: Graph, values: Tensor, x: Tensor, linear: nn.Linear
) -> Tensor:
    """The sparse product is taken on the narrower side of ``linear``."""
    if linear.in_features < linear.out_features and not x.is_sparse_csr:
        return linear(_Product.apply(graph, values, x))
    return _Product.apply(graph, values, linear(x))


class Sage(nn.Module):
    loops = False

    def __init__(self, graph: Graph, inputs: int, outputs: int) -> None:
        super().__init__()
        self.graph, self.values = graph, 1 / graph.degrees[graph.rows]
        self.own = nn.Linear(inputs, outputs)
        self.neighbours = nn.Linear(inputs, outputs, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        mean = _convolve(self.graph, self.values, x, self.neighbours)
        return mean + self.own(x)


class Gcn(nn.Module):
    loops = True

    def __init__(self, graph: Graph, inputs: int, outputs: int) -> None:
        super().__init__()
        scale = graph.degrees**-0.5
        self.graph = graph
        self.values = scale[graph.rows] * scale[graph.columns]
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))
        nn.init.xavier_uniform_(self.linear.weight)

    def forward(self, x: Tensor) -> Tensor:
        return _convolve(self.graph, self.values, x, self.linear) + self.bias


class Gat(nn.Module):
    loops = True

    def __init__(self, graph: Graph, inputs: int, outputs: int) -> None:
        super().__init__()
        small = len(graph.columns) <= MANY_HEADS_UP_TO
        heads = 4 if small and outputs % 4 == 0 else 1
        self.graph = graph
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.source = nn.Parameter(torch.empty(heads, outputs // heads))
        self.target = nn.Parameter(torch.empty(heads, outputs // heads))
        self.bias = nn.Parameter(torch.zeros(outputs))
        for weight in (self.linear.weight, self.source, self.target):
            nn.init.xavier_uniform_(weight)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.linear(x).chunk(len(self.source), dim=1)
        heads = map(self._attend, parts, self.source, self.target)
        return torch.cat(list(heads), dim=1) + self.bias

    def _attend(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        shares = _Attention.apply(self.graph, x @ source, x @ target)
        return _Product.apply(self.graph, shares, x)


CONVOLUTIONS = {'sage': Sage, 'gcn': Gcn, 'gat': Gat}
