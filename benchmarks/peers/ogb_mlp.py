"""An MLP under PyG's ``CorrectAndSmooth``, in batches that suit OGB's size."""

import copy
import warnings
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data
from torch_geometric.nn import MLP, CorrectAndSmooth

from bestow_pyg.sparse import Adjacency

NUM_EPOCHS = 20
NUM_STEPS = 50
CORRECT_WEIGHT = 0.9
SMOOTH_WEIGHTS = (0.1, 0.3, 0.8)
_BATCH_ROWS = 1024


def predict(
    data: Data, device: torch.device, lap: Callable[[str], None]
) -> Tensor:
    """Each node's class. ``lap`` is told the name of each phase that ends."""
    x, y, train, val = (
        data[key].to(device) for key in ('x', 'y', 'train_mask', 'val_mask')
    )
    matrix = _normalized(data, device)
    lap('preparing')
    with torch.random.fork_rng([device] if device.type == 'cuda' else []):
        torch.manual_seed(0)
        network = _train(x, y, train, val)
    lap('layers')
    chances = _chances(network, x)
    # Any weight tells PyG that the matrix is normalised already.
    given = y[train], train, matrix, matrix.values()
    posts = [
        CorrectAndSmooth(NUM_STEPS, CORRECT_WEIGHT, NUM_STEPS, weight)
        for weight in SMOOTH_WEIGHTS
    ]
    # PyG's automatic scale is 0 / 0 where no error arrives.
    corrected = posts[0].correct(chances, *given).nan_to_num()
    answers = [chances.argmax(1)]
    answers += [post.smooth(corrected, *given).argmax(1) for post in posts]
    best = max(answers, key=lambda answer: (answer == y)[val].sum()).cpu()
    lap('prediction')
    return best


def _normalized(data: Data, device: torch.device) -> Tensor:
    graph = Adjacency.simple(
        data.edge_index, None, data.num_nodes, directed=False, device=device
    )
    scale = graph.degree.rsqrt()
    values = scale.index_select(0, graph.col)
    values *= scale.index_select(0, graph.edges().target)
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Sparse CSR tensor support')
        return torch.sparse_csr_tensor(
            graph.rowptr,
            graph.col,
            values,
            (data.num_nodes,) * 2,
            check_invariants=False,
        )


def _train(x: Tensor, y: Tensor, train: Tensor, val: Tensor) -> MLP:
    """The network of the epoch with the best validation accuracy."""
    sizes = [x.shape[1], 200, 200, int(y[train].max()) + 1]
    network = MLP(sizes, dropout=0.5).to(x.device)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    nodes = train.nonzero().flatten()
    best, most_right = network, -1
    for _ in range(NUM_EPOCHS):
        network.train()
        order = nodes[torch.randperm(len(nodes), device=x.device)]
        for batch in order.tensor_split(len(nodes) // _BATCH_ROWS + 1):
            optimizer.zero_grad()
            cross_entropy(network(x[batch]), y[batch]).backward()
            optimizer.step()
        right = int((_chances(network, x[val]).argmax(1) == y[val]).sum())
        if right > most_right:
            best, most_right = copy.deepcopy(network), right
    return best


@torch.no_grad()
def _chances(network: MLP, x: Tensor) -> Tensor:
    network.eval()
    parts = x.split(16 * _BATCH_ROWS)
    return torch.cat([network(part).softmax(1) for part in parts])
