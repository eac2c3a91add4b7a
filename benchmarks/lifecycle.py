"""Whether a fit keeps its time limit, and intervals their coverage."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import torch
from torch_geometric.data import Data

from benchmarks import graphs
from benchmarks.output import RESULTS, write_table
from bestow_pyg import StackedEnsemble

COVERAGE = 0.9


def measure(data: Data, **options: object) -> dict[str, object]:
    start = time.perf_counter()
    model = StackedEnsemble(verbose=False, **options).fit(data)
    seconds = time.perf_counter() - start
    y = data.y[data.test_mask]
    lower, upper = model.predict_interval(coverage=COVERAGE)[data.test_mask].T
    widths = (upper - lower).float()
    return {
        'preset': model.preset,
        'time limit': model.time_limit,
        'seconds': seconds,
        'left out': len(model.failures_),
        'test RMSE': model.evaluate(data, data.test_mask)['rmse'],
        'coverage': float(((lower <= y) & (y <= upper)).float().mean()),
        'width, 10th percentile': float(widths.quantile(0.1)),
        'width, 90th percentile': float(widths.quantile(0.9)),
    }


def noisy_ring(size: int = 800) -> Data:
    nodes, generator = torch.arange(size), torch.Generator().manual_seed(0)
    x, noise = torch.randn(2, size, generator=generator)
    return Data(
        x[:, None],
        torch.stack([nodes, nodes.roll(1)]),
        y=x + (nodes / 20).sin() + 0.3 * noise,
        train_mask=nodes % 2 == 0,
        val_mask=nodes % 4 == 1,
        test_mask=nodes % 4 == 3,
    )


def main(argv: Sequence[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--graph', default='house')
    parser.add_argument('--time-limit', type=float, default=20)
    parser.add_argument('--tiny', action='store_true')
    parser.add_argument('--out', type=Path, default=RESULTS)
    args = parser.parse_args(argv)

    data = noisy_ring() if args.tiny else graphs.load(args.graph)
    quick = {'learners': ['linear']} if args.tiny else {}
    # The limited fit goes first, so that it pays for the late imports.
    table = pd.DataFrame(
        [
            measure(data, preset='best', time_limit=args.time_limit, **quick),
            measure(data, preset='default', **quick),
        ]
    )
    write_table(table, args.out / 'lifecycle.md')
    return table


if __name__ == '__main__':
    main()
