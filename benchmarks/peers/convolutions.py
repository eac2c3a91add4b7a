"""GraphSAGE, GCN and GAT layers as products with one CSR matrix.

They compute what PyG's ``SAGEConv``, ``GCNConv`` and ``GATConv`` do, with no
message an edge and no transpose a step, so that a search fits on a CPU.
"""

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor, nn

MANY_HEADS_UP_TO = 50_000  # Entries. Each head is one more product.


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

    def matrix(self, values: Tensor) -> Tensor:
        size = (len(self.degrees),) * 2
        return torch.sparse_csr_tensor(
            self.pointers, self.columns, values, size, check_invariants=False
        )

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
            grad_values = torch.sparse.sampled_addmm(
                graph.matrix(values), grad, x.contiguous().T, beta=0
            ).values()
        transposed = values.index_select(0, graph.twins)
        return None, grad_values, graph.product(transposed, grad)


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
        graph = self.graph
        logits = (x @ source).index_select(0, graph.columns)
        logits = logits + (x @ target).index_select(0, graph.rows)
        logits = F.leaky_relu(logits, 0.2)
        top = torch.segment_reduce(
            logits.detach(), 'max', offsets=graph.pointers
        )
        scores = (logits - top.index_select(0, graph.rows)).exp()
        # A column of ones sums the scores, which is the softmax's divisor.
        sums = _Product.apply(graph, scores, F.pad(x, (0, 1), value=1))
        return sums[:, :-1] / sums[:, -1:]


CONVOLUTIONS = {'sage': Sage, 'gcn': Gcn, 'gat': Gat}
