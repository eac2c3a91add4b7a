"""Several targets in one fit, and values beside one fit for each target."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from torch_geometric.data import Data

from benchmarks import databases
from benchmarks.output import RESULTS, write_table
from benchmarks.stopwatch import Stopwatch
from bestow_pyg import StackedEnsemble

METRICS = {'blogcatalog': 'f1_macro', 'county_multi': 'r2'}


def load(name: str) -> Data:
    """A database of one node type and one relation, as a plain graph."""
    typed = databases.load(name)
    (nodes,), (edges,) = typed.node_stores, typed.edge_stores
    return Data(edge_index=edges.edge_index, **nodes.to_dict())


def measure(data: Data, metric: str) -> dict[str, float]:
    stopwatch = Stopwatch()
    model = StackedEnsemble(metric=metric, verbose=False).fit(data)
    seconds = stopwatch.read()['cpu_seconds']
    scores = model.evaluate(data, data.test_mask)
    shown = {'r2', 'f1_macro', 'f1_micro'}
    return {
        'CPU seconds': seconds,
        'reported': model.score_,
        **{f'test {name}': x for name, x in scores.items() if name in shown},
    }


def measure_apart(data: Data, metric: str) -> dict[str, float]:
    """The total time and the mean scores of one fit for each target."""
    fits = pd.DataFrame(
        measure(data.clone().update({'y': y}), metric) for y in data.y.T
    )
    return {**fits.mean(), 'CPU seconds': fits['CPU seconds'].sum()}


def main(argv: Sequence[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        '--data', nargs='+', choices=list(METRICS), default=list(METRICS)
    )
    parser.add_argument('--out', type=Path, default=RESULTS)
    args = parser.parse_args(argv)

    rows = []
    for name in args.data:
        data, metric = load(name), METRICS[name]
        rows.append({'data': name, 'fits': 1, **measure(data, metric)})
        if metric == 'r2':
            apart = measure_apart(data, metric)
            rows.append({'data': name, 'fits': data.y.shape[1], **apart})
    table = pd.DataFrame(rows)
    write_table(table, args.out / 'several_targets.md')
    return table


if __name__ == '__main__':
    main()
