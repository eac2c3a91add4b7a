"""The CPU time of a training epoch, beside two base models."""

import statistics
import time
from collections.abc import Callable
from itertools import product

import pandas as pd
import torch
import torch.nn.functional as F
from torch_geometric.nn import GATConv, GCNConv, GINConv

from benchmarks.lgnn import published
from benchmarks.lgnn.protocol import Run, build, epoch_function, load, plan
from benchmarks.lgnn.studies import Scope, Tables

EPOCHS = 100
TURN = 5


def cost(scope: Scope) -> Tables:
    rows = []
    for graph, family in product(scope.graphs, scope.families):
        base, local = (plan(graph, family, v, 0) for v in ('base', 'local'))
        ms = _median_ms(
            {
                'PyG ms': _pyg_epoch(base),
                'base ms': epoch_function(base, build(base)),
                'localized ms': epoch_function(local, build(local)),
            },
            scope.schedule.get('epochs', EPOCHS),
        )
        rows.append(
            {
                'graph': graph,
                'model': f'L{family}',
                **{name: round(value, 1) for name, value in ms.items()},
                'over PyG': round(ms['localized ms'] / ms['PyG ms'], 1),
                'over base': round(ms['localized ms'] / ms['base ms'], 1),
                'published': published.COST.get(graph, {}).get(family),
            }
        )
    yield 'cost', pd.DataFrame(rows)


def _median_ms(epochs: dict[str, Callable], count: int) -> dict[str, float]:
    """The models take turns, so that other load weighs on all alike."""
    times = {name: [] for name in epochs}
    for epoch in epochs.values():
        epoch()
    for _, (name, epoch) in product(range(0, count, TURN), epochs.items()):
        for _ in range(TURN):
            start = time.process_time()
            epoch()
            times[name].append(1000 * (time.process_time() - start))
    return {name: statistics.median(ms) for name, ms in times.items()}


def _pyg_layer(family: str, size: int, out: int, heads: int, p: float):
    """A module, and how to call it on features, edges and edge weights."""
    if family == 'GCN':
        conv = GCNConv(size, out, normalize=False)
        return conv, conv
    if family == 'GAT':
        conv = GATConv(size, out, heads, dropout=p, add_self_loops=False)
        return conv, lambda x, edges, _: conv(x, edges)
    # Projecting before the sum gives the same, and keeps the input sparse.
    linear, conv = torch.nn.Linear(size, out), GINConv(torch.nn.Identity())
    return linear, lambda x, edges, _: conv(linear(x), edges)


def _pyg_epoch(run: Run) -> Callable[[], None]:
    """PyG's own layers, on the same edges and the same sparse features."""
    data, ours = load(run.graph), build(run)
    field = ours.receptive_field(data.x, data.edge_index, data.train_mask)
    y, p, x = data.y[data.train_mask], ours.dropout, field.x
    modules, layers = torch.nn.ModuleList(), []
    for conv, hop in (ours.first, field.first), (ours.second, field.second):
        module, call = _pyg_layer(
            run.family, conv.in_channels, conv.out_channels, conv.heads, p
        )
        modules.append(module)
        edges = torch.stack([hop.source, hop.target])
        layers.append((call, edges, hop.symmetric_weight, hop.num_targets))
    optimizer = torch.optim.Adam(
        modules.parameters(), lr=run.rate, weight_decay=5e-4, fused=True
    )

    def epoch() -> None:
        optimizer.zero_grad()
        kept = x.dropout(p)
        h = torch.sparse_csr_tensor(
            *kept.parts, kept.shape, check_invariants=False
        )
        for number, (call, edges, weight, num_targets) in enumerate(layers):
            h = F.dropout(F.elu(h), p) if number else h
            h = call(h, edges, weight)[:num_targets]
        F.cross_entropy(h, y).backward()
        optimizer.step()

    return epoch
