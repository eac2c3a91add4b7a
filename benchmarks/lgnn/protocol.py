"""How one model is trained and scored."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import torch
import torch.nn.functional as F
from sklearn.metrics import f1_score
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.datasets import KarateClub
from torch_geometric.utils import add_self_loops, cumsum, sort_edge_index

from benchmarks import graphs
from bestow_pyg.nn.localized import LGAT, LGCN, LGIN, LocalizedGNN

FAMILIES = {'GCN': LGCN, 'GAT': LGAT, 'GIN': LGIN}
VARIANTS = {
    'base': {'node_level': False, 'edge_level': False},
    'film': {'film': True},
    'node': {'edge_level': False},
    'edge': {'node_level': False},
    'local': {},
}
TINY = 'karate'
CAPPED = ('amazon', 'chameleon')
MAX_NEIGHBORS = 40
NUM_CHECKS = 25


@dataclass(frozen=True)
class Run:
    graph: str
    family: str
    variant: str
    seed: int
    epochs: int
    rate: float
    penalty_weight: float
    local_decay: float = 1.0


def plan(
    graph: str, family: str, variant: str, seed: int, **changes: float
) -> Run:
    """The paper's settings, on a schedule of fixed length."""
    short = family == 'GAT' and graph in ('cora', 'amazon')
    length, rate = (500 if short else 1000), 0.005
    if graph == 'chameleon':  # Its epochs cost several times as much.
        length, rate = (150 if family == 'GAT' else 300), 0.015
    weight = FAMILIES[family].penalty_weight
    run = Run(graph, family, variant, seed, length, rate, weight)
    return replace(run, **changes)


@cache
def load(graph: str) -> Data:
    """The graph, with the paper's feature scaling and neighbour cap."""
    data = _karate() if graph == TINY else graphs.load(graph)
    norm = 2 if graph == 'amazon' else 1
    data.x = F.normalize(data.x, p=norm).to_sparse_coo()
    if graph in CAPPED:
        data.edge_index = cap_neighbors(data.edge_index, data.num_nodes)
    return data


def _karate() -> Data:
    data = KarateClub()[0]
    data.val_mask = ~data.train_mask & (torch.arange(data.num_nodes) % 2 == 0)
    data.test_mask = ~data.train_mask & ~data.val_mask
    return data


def cap_neighbors(edge_index: Tensor, num_nodes: int) -> Tensor:
    """Keeps the edges from the lowest ids in each node's context."""
    edge_index, _ = add_self_loops(edge_index, num_nodes=num_nodes)
    edge_index = sort_edge_index(edge_index, sort_by_row=False)
    first = cumsum(edge_index[1].bincount())[edge_index[1]]
    rank = torch.arange(edge_index.size(1)) - first
    return edge_index[:, rank < MAX_NEIGHBORS]


def build(run: Run) -> LocalizedGNN:
    data = load(run.graph)
    options = {**VARIANTS[run.variant], 'penalty_weight': run.penalty_weight}
    if run.family == 'GCN' and run.graph in CAPPED:
        options['normalization'] = 'rw'
    if run.family == 'GAT' and run.graph == 'citeseer':
        options['dropout'] = 0.7
    torch.manual_seed(run.seed)
    num_classes = int(data.y.max()) + 1
    return FAMILIES[run.family](data.num_features, num_classes, **options)


def _logits(run: Run, out: Tensor) -> Tensor:
    return out if run.family == 'GAT' else F.elu(out)


def epoch_function(run: Run, model: LocalizedGNN) -> Callable[[], None]:
    data = load(run.graph)
    field = model.receptive_field(data.x, data.edge_index, data.train_mask)
    y = data.y[data.train_mask]
    groups = model.parameter_groups(local_decay=run.local_decay)
    optimizer = torch.optim.Adam(groups, lr=run.rate, fused=True)

    def epoch() -> None:
        optimizer.zero_grad()
        out, penalties = model.run(field)
        loss = F.cross_entropy(_logits(run, out), y)
        (loss + model.penalty_weight * penalties.sum()).backward()
        optimizer.step()

    return epoch


class Checkpoint:
    """Keeps the last output to match both validation records."""

    def __init__(self, nodes: Tensor, y: Tensor) -> None:
        self.nodes, self.y = nodes, y[nodes]
        self.accuracy, self.loss = 0.0, float('inf')

    def offer(self, epoch: int, logits: Tensor, penalties: Tensor) -> None:
        accuracy = _accuracy(logits[self.nodes], self.y)
        loss = float(F.cross_entropy(logits[self.nodes], self.y))
        if accuracy >= self.accuracy and loss <= self.loss:
            self.epoch, self.logits, self.penalties = epoch, logits, penalties
        self.accuracy = max(self.accuracy, accuracy)
        self.loss = min(self.loss, loss)


def train(run: Run) -> tuple[LocalizedGNN, dict[str, float]]:
    """The model after its last epoch, and the scores of its checkpoints."""
    start = time.process_time()
    data, model = load(run.graph), build(run)
    epoch = epoch_function(run, model)
    scored = data.val_mask | data.test_mask
    field = model.receptive_field(data.x, data.edge_index, scored)
    y, test = data.y[scored], data.test_mask[scored]
    validation = (~test).nonzero().squeeze(1)
    best, best_of_100 = (Checkpoint(validation[:n], y) for n in (None, 100))
    checks = torch.linspace(run.epochs / 2, run.epochs, NUM_CHECKS)
    checks = set(checks.round().tolist())
    for number in range(1, run.epochs + 1):
        epoch()
        if number in checks:
            with torch.no_grad():
                out, penalties = model.eval().run(field)
            for checkpoint in (best, best_of_100):
                checkpoint.offer(number, _logits(run, out), penalties)
            model.train()

    heads = torch.tensor([model.heads, 1]).view(2, 1, 1)
    spread = (best.penalties / heads).sqrt().amax(0)
    return model.eval(), {
        'accuracy': _accuracy(best.logits[test], y[test]),
        'micro_f': _micro_f(best.logits[test], data),
        'accuracy_100': _accuracy(best_of_100.logits[test], y[test]),
        'validation': _accuracy(best.logits[validation], y[validation]),
        'best_epoch': best.epoch,
        'node_scale': float(spread[0, 0]),
        'node_shift': float(spread[0, 1]),
        'edge_scale': float(spread[1, 0]),
        'edge_shift': float(spread[1, 1]),
        'seconds': time.process_time() - start,
    }


def _accuracy(logits: Tensor, y: Tensor) -> float:
    return 100 * int((logits.argmax(1) == y).sum()) / len(y)


def _micro_f(logits: Tensor, data: Data) -> float:
    """Micro-F1 without the largest class, as the authors' code has it."""
    labelled = data.train_mask | data.val_mask | data.test_mask
    counts = data.y[labelled].bincount()
    labels = [c for c in range(len(counts)) if c != counts.argmax()]
    y = data.y[data.test_mask]
    return 100 * f1_score(y, logits.argmax(1), labels=labels, average='micro')
