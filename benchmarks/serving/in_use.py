"""A model in use: speed and accuracy of ``Predictor``, ``explain`` and more.

python -m benchmarks.serving.in_use [--cases one_row replay ...]
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from benchmarks import databases, events, graphs
from benchmarks.output import RESULTS, write_table
from bestow_pyg import (
    Predictor,
    ShiftWarning,
    StackedEnsemble,
    read_database,
    read_tables,
)

Lines = Iterator[tuple[str, Any]]
LATE_SHARE, BATCH_ROWS, EXPLAINED_ROWS = 0.03, 100, 20


def timed(work: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """The result, and the CPU seconds that it took."""
    start = time.process_time()
    return work(*args), time.process_time() - start


def rmse(first: Any, second: Any) -> float:
    return float(
        np.sqrt(np.mean((np.asarray(first) - np.asarray(second)) ** 2))
    )


class LateRows:
    """A graph of which some test rows, ``rows``, arrive after the others."""

    def __init__(self, name: str, most: int = 700) -> None:
        nodes, self.edges, splits = (
            pd.read_csv(graphs.ROOT / name / f'{part}.csv')
            for part in ('nodes', 'edges', 'splits')
        )
        split = splits.set_index('id')['split0'][nodes['id']].to_numpy()
        count = min(int(LATE_SHARE * len(nodes)), most)
        rng = np.random.default_rng(0)
        self.rows = nodes[split == 'test'].sample(count, random_state=rng)
        self.nodes = nodes.assign(split=split)
        self.target = graphs.describe(name)['target']
        ends = self.edges[['source', 'target']]
        late_ends = ends.isin(self.rows['id'].tolist()).sum(axis=1)
        self.early = self.nodes.drop(self.rows.index)
        self.early_edges = self.edges[late_ends == 0]
        self._late_edges = self.edges[late_ends == 1]

    def read(self) -> Data:
        return read_tables(
            self.early, self.early_edges, target=self.target, split='split'
        )

    def one(self, place: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A late row without its label, and its edges to the early rows."""
        row, edges = self.rows[place : place + 1], self._late_edges
        is_own = edges[['source', 'target']] == row['id'].item()
        return row.drop(columns=self.target), edges[is_own.any(axis=1)]


def one_row(
    model: StackedEnsemble,
    name: str = 'house',
    copies: int = 10,
    most: int = 700,
) -> Lines:
    """Some test rows arrive later, each with its edges to the earlier rows.

    For a target of 0 and 1, the RMSE is that of the probabilities.
    """
    graph = LateRows(name, most)
    nodes, edges, early = graph.nodes, graph.edges, graph.early
    late, target, count = graph.rows, graph.target, len(graph.rows)
    model.fit(data := graph.read())
    like = {'like': model.table_options_, 'split': 'split'}
    whole = read_tables(nodes, edges, **like)
    column = 'prediction' if model.task_ == 'regression' else 'probability_1'
    table, seconds = timed(model.predict_table, whole)
    answers = table[column]
    yield 'predict on the whole graph, s', seconds

    def one_by_one(predictor: Predictor, rows: pd.DataFrame) -> tuple:
        calls = map(graph.one, range(len(rows)))
        found = [timed(predictor.predict, *each) for each in calls]
        tables, seconds = zip(*found, strict=True)
        return pd.concat(tables)[column], 1000 * np.median(seconds)

    predictor, seconds = timed(Predictor, model, data)
    local, median = one_by_one(predictor, late)
    yield 'building the Predictor, s', seconds
    yield 'one row, median ms', median
    yield 'RMSE on the whole graph', rmse(answers[late.index], late[target])
    yield 'RMSE one row at a time', rmse(local, late[target])
    yield 'RMS difference between the two', rmse(local, answers[late.index])
    # A row that comes alone also lacks the other late rows. Here it has them.
    complete = Predictor(model, whole)
    held = [complete.predict(late[['id']][i : i + 1]) for i in range(count)]
    held = pd.concat(held)[column]
    yield 'RMSE locally, with all rows held', rmse(held, late[target])
    yield 'its RMS difference', rmse(held, answers[late.index])
    if copies > 1:
        step, links = nodes['id'].max() + 1, graph.early_edges
        large = read_tables(
            pd.concat(
                [
                    early.assign(id=early['id'] + i * step)
                    for i in range(copies)
                ]
            ),
            pd.concat([links + i * step for i in range(copies)]),
            **like,
        )
        small = one_by_one(predictor, late[:100])[1]
        ratio = one_by_one(Predictor(model, large), late[:100])[1] / small
        yield f'one row, on {copies} times the graph, as a ratio', ratio


def replay(model: StackedEnsemble, name: str = 'nycflights13') -> Lines:
    """The last week's rows are answered, then taken in, batch after batch."""
    tables, task = databases.tables(name), databases.describe_task(name)
    table = tables[task['predicted']]
    rows = table.source.sort_values(table.time, kind='stable')
    times = rows[table.time]
    is_late = times > times.max() - pd.Timedelta('7D')
    model.fit(whole := databases.load(name))
    expected = model.predict_table(whole).set_index('id')
    earlier = tables | {
        task['predicted']: replace(table, source=rows[~is_late])
    }
    data = read_database(earlier, like=model.table_options_)
    predictor, seconds = timed(Predictor, model, data)
    yield 'building the Predictor, s', seconds
    # Rows of one time see each other, so they go in one batch.
    batches = times[is_late].rank(method='min') // BATCH_ROWS
    answers, asking, updating = [], 0.0, 0.0
    for _, batch in rows[is_late].groupby(batches):
        answer, seconds = timed(predictor.predict, batch)
        answers.append(answer)
        asking += seconds
        updating += timed(predictor.update, batch)[1]
    found = pd.concat(answers).set_index('id').select_dtypes('float')
    apart = (found - expected.loc[found.index, found.columns]).abs()
    yield 'rows', len(found)
    yield 'largest difference from predict on the whole', apart.max().max()
    yield 'update, rows a second', len(found) / updating
    yield 'predict, rows a second', len(found) / asking
    yield (
        'predict and then update, rows a second',
        len(found) / (asking + updating),
    )


def linked_updates(model: StackedEnsemble, size: int = 5000) -> Lines:
    """100 rows join a town, and one of ten times its area and streets."""

    def homes(count: int, scale: int, batch: int = 0) -> pd.DataFrame:
        rng = np.random.default_rng(batch)
        east, north = rng.random((2, count)) * scale**0.5
        street, x = (
            rng.integers(size * scale // 50, size=count),
            rng.normal(size=count),
        )
        y = x + np.sin(9 * east) + np.sin(street) + rng.normal(0, 0.2, count)
        ids = np.arange(count) + batch * 10**7
        columns = {'east': east, 'north': north, 'x': x, 'y': y}
        return pd.DataFrame(
            {'id': ids, 'street': [*map('s{}'.format, street)]} | columns
        )

    for links in {'link_nearest': ['east', 'north']}, {'link_by': 'street'}:
        model.fit(read_tables(homes(size, 1), target='y', **links))
        medians = []
        for scale in 1, 10:
            data = read_tables(
                homes(size * scale, scale), like=model.table_options_
            )
            update = Predictor(model, data).update
            batches = (homes(BATCH_ROWS, scale, x) for x in range(1, 6))
            medians.append(np.median([timed(update, x)[1] for x in batches]))
        (name,) = links
        yield f'{name}: 100 rows, median ms', 1000 * medians[0]
        yield (
            f'{name}: on ten times the graph, as a ratio',
            medians[1] / medians[0],
        )


def event_reasons(model: StackedEnsemble) -> Lines:
    """Why a household of complete_journey will spend what it will."""
    labels = events.TASKS['spend'].labels()
    data = read_database(
        events.read_files(), labels=labels, as_of=events.AS_OF
    )
    asked = model.fit(data).predict_table().sample(9, random_state=0)
    row = torch.tensor(asked.index[:1])
    yield 'model.predict, s', timed(model.predict, data)[1]
    yield (
        'model.explain of one row, s',
        timed(partial(model.explain, describe=True), data, row)[1],
    )
    explain = partial(Predictor(model, data).explain, describe=True)
    first, *later = (timed(explain, asked.iloc[[x], :2])[1] for x in range(9))
    yield 'predictor.explain of one row: the first, s', first
    yield 'later ones, median s', np.median(later)


def planted(size: int, in_neighbour: bool) -> tuple[Data, torch.Tensor, list]:
    """A graph, the rows in which the cause is at work, and each one's cause.

    The target follows the first column, or that of the few marked neighbours.
    """
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(size, 6, generator=generator)
    edges = torch.randint(size, (2, 4 * size), generator=generator)
    edges = torch.cat([edges, edges.flip(0)], 1).unique(dim=1)
    edges = edges[:, edges[0] != edges[1]]
    y = 0.2 * torch.randn(size, generator=generator) + 0.2 * x[:, 1]
    test = torch.arange(size) % 4 == 0
    if in_neighbour:
        marked = torch.rand(size, generator=generator) < 0.04
        x[:, 0] += 8 * marked
        counts, named = torch.zeros(2, size, dtype=torch.long)
        counts.index_add_(0, edges[1], marked[edges[0]].long())
        named.index_add_(0, edges[1], edges[0] * marked[edges[0]])
        y += 3 * (counts > 0)
        rows = (test & (counts == 1)).nonzero()[:EXPLAINED_ROWS, 0]
        causes = named[rows].tolist()
    else:
        y += 3 * x[:, 0]
        rows = test.nonzero()[:EXPLAINED_ROWS, 0]
        causes = ['x[0]'] * len(rows)
    return Data(x, edges, y=y, train_mask=~test), rows, causes


def reasons(model: StackedEnsemble, size: int = 4000) -> Lines:
    for subject in 'column', 'neighbour':
        data, rows, causes = planted(size, subject == 'neighbour')
        table, seconds = timed(model.fit(data).explain, data, rows)
        named = table[table['kind'].isin(['column', 'neighbour'])]
        leading = named.groupby('id')['cause'].first()[rows.tolist()]
        sums = table.groupby('id')['contribution'].sum()[rows.tolist()]
        gap = np.abs(sums - model.predict()[rows].numpy()).max()
        yield (
            f'planted {subject} leads, share of rows',
            (leading == causes).mean(),
        )
        yield f'planted {subject}: largest error of a sum', gap
        yield f'planted {subject}: {len(rows)} rows, s', seconds


def shift(model: StackedEnsemble, name: str = 'county') -> Lines:
    def warned(work: Callable[..., Any], data: Data) -> str:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter('always', ShiftWarning)
            work(data)
        if not any(each.category is ShiftWarning for each in caught):
            return 'no warning'
        return 'warns of ' + ', '.join(model.check(data)['subject'].unique())

    from scipy.sparse.csgraph import breadth_first_order
    from torch_geometric.utils import to_scipy_sparse_matrix

    data = graphs.load(name)
    links = to_scipy_sparse_matrix(data.edge_index, num_nodes=data.num_nodes)
    order = breadth_first_order(links, 0, directed=False)[0]
    region = data.clone()
    region.val_mask = region.test_mask = None
    region.train_mask[:] = False
    region.train_mask[order[: data.num_nodes // 2].copy()] = True
    yield 'labelled in one region', warned(model.fit, region)
    yield 'labelled at random', warned(model.fit, data)
    column = data.table.columns[0]
    for title, factor in ('times 10.76', 10.76), ('emptied', np.nan):
        later = data.clone()
        later.table.loc[data.test_mask.numpy(), column] *= factor
        yield (
            f'{column} {title} in the test rows',
            warned(model.predict, later),
        )


def refit(model: StackedEnsemble, name: str = 'county') -> Lines:
    """Three quarters of the training labels move to the validation mask."""
    data = graphs.load(name)
    train = data.train_mask.nonzero()[:, 0]
    order = torch.randperm(
        len(train), generator=torch.Generator().manual_seed(0)
    )
    moved = train[order[len(train) // 4 :]]
    data.train_mask[moved], data.val_mask[moved] = False, True
    before = model.fit(data).evaluate(data, data.test_mask)['rmse']
    after = model.refit(data).evaluate(data, data.test_mask)['rmse']
    yield 'test RMSE after fit', before
    yield 'test RMSE after refit', after


CASES = {
    case.__name__: case
    for case in (
        one_row,
        replay,
        linked_updates,
        event_reasons,
        reasons,
        shift,
        refit,
    )
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--cases', nargs='+', choices=CASES, default=[*CASES])
    parser.add_argument('--preset', default='default')
    parser.add_argument('--graph', help="in place of each case's own")
    parser.add_argument('--out', type=Path, default=RESULTS / 'in_use.md')
    args, lines = parser.parse_args(argv), []
    warnings.simplefilter('ignore')
    for case in args.cases:
        model = StackedEnsemble(preset=args.preset, verbose=False)
        options = {'name': args.graph} if args.graph else {}
        lines += [(case, *line) for line in CASES[case](model, **options)]
    write_table(
        pd.DataFrame(lines, columns=['case', 'figure', 'value']), args.out
    )


if __name__ == '__main__':
    main()
