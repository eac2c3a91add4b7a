"""Time and memory of missing links on generated graphs, as they grow.

    python -m benchmarks.links.growth [--links 100000 1000000]

Degrees follow a power law, and four links in five stay in a community.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from benchmarks import output
from benchmarks.stopwatch import Stopwatch, peak_memory
from bestow_pyg import LinkEnsemble

LINKS_A_NODE = 5
COMMUNITY = 200


def generate(num_links: int) -> Data:
    generator = np.random.default_rng(0)
    size = num_links // LINKS_A_NODE
    weights = generator.pareto(1.5, size) + 1
    source, far = generator.choice(
        size, (2, num_links), p=weights / weights.sum()
    )
    near = (
        source
        - source % COMMUNITY
        + generator.integers(COMMUNITY, size=num_links)
    )
    target = np.where(generator.random(num_links) < 0.8, near % size, far)
    edge_index = to_undirected(torch.from_numpy(np.stack([source, target])))
    return Data(edge_index=edge_index, num_nodes=size)


def measure(num_links: int, preset: str, num_sources: int) -> dict:
    data, model = generate(num_links), LinkEnsemble(preset, verbose=False)
    row = {
        'links': data.num_edges // 2,
        'largest degree': int(data.edge_index[0].bincount().max()),
    }
    steps = {
        'fit': lambda: model.fit(data),
        'score 100,000 pairs': lambda: model.score_pairs(
            np.random.default_rng(0).integers(
                data.num_nodes, size=(2, 100_000)
            )
        ),
        f'recommend for {num_sources:,}': lambda: model.recommend(
            sources=range(num_sources)
        ),
    }
    with peak_memory(row, torch.device('cpu')):
        for name, step in steps.items():
            watch = Stopwatch()
            step()
            row[f'{name}, CPU s'] = watch.read()['cpu_seconds']
    rule = model.baselines_['Adamic-Adar']
    return row | {'ROC AUC': model.score_, 'Adamic-Adar': rule}


def main(argv: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--links', nargs='+', type=int, default=[100_000, 1_000_000])
    add('--sources', type=int, default=2000, help='to recommend for')
    add('--preset', default='default')
    add('--out', type=Path, default=output.RESULTS)
    args = parser.parse_args(argv)
    rows = [measure(x, args.preset, args.sources) for x in args.links]
    table = pd.DataFrame(rows).astype(object)
    output.write_table(table, args.out / 'missing_links_growth.md')
    return table


if __name__ == '__main__':
    main()
