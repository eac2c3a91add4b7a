"""The ``bestow`` command, in a new process each time."""

import json
import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pandas as pd

from benchmarks.interfaces.files import write
from benchmarks.interfaces.models import HOMES, new_home, new_model
from benchmarks.interfaces.timing import Call, Case, python
from benchmarks.serving.load import served
from bestow_pyg import (
    EventLabels,
    Predictor,
    StackedEnsemble,
    read_database,
    read_tables,
)
from bestow_pyg.cli.backtesting import run_backtest
from bestow_pyg.cli.inputs import Input
from bestow_pyg.cli.report import importance
from bestow_pyg.datasets import generate_shop, generate_town

_READ = """
import pathlib, sys, pandas
for path in pathlib.Path(sys.argv[1]).iterdir():
    pandas.read_csv(path)
"""
_BOOST = """
import sys, joblib, lightgbm, pandas
command, path, saved = sys.argv[1:]
types = {'kind': 'category', 'garden': 'category'}
x = pandas.read_csv(path, index_col='id', dtype=types)
y = x.pop('price')
if command == 'fit':
    trees = lightgbm.LGBMRegressor(n_jobs=1).fit(x[y.notna()], y.dropna())
    joblib.dump(trees, saved)
pandas.Series(joblib.load(saved).predict(x), x.index).to_csv(saved + '.csv')
"""


def bestow(*arguments: object, **options: object) -> Call:
    return python('-m', 'bestow_pyg', *arguments, **options)


def _town(size: float, folder: Path) -> tuple[list[Path], str]:
    nodes, edges = generate_town(max(100, round(HOMES * size)))
    own = write({'nodes': nodes, 'edges': edges}, folder / 'town', 'csv')
    return [own / 'nodes.csv', own / 'edges.csv'], f'{len(nodes):,} homes'


def start(size: float, folder: Path) -> Iterator[Case]:
    empty = {'an empty Python': python('-c', 'pass')}
    yield Case('bestow --help', '', bestow('--help'), empty)
    shop = write(generate_shop(round(20_000 * size)), folder / 'shop', 'csv')
    kilobytes = sum(path.stat().st_size for path in shop.iterdir()) / 1000
    yield Case(
        'bestow schema',
        f'{kilobytes:,.0f} KB',
        bestow('schema', shop),
        {'a script with pandas': python('-c', _READ, shop)},
    )


def run(size: float, folder: Path) -> Iterator[Case]:
    (files, homes), out = _town(size, folder), folder / 'run'
    nodes = pd.read_csv(later := files[0].rename(folder / 'later.csv'))
    nodes.loc[::10, 'price'] = None
    nodes.to_csv(files[0], index=False)
    writes = '--overwrite', '--out'
    commands = {
        'fit': [*files, '--target=price', '--preset=fast', *writes, out],
        'predict': [out, *files, *writes, folder / 'predictions.csv'],
        'explain': [out, *files],
        'evaluate': [out, later, files[1]],
    }
    for name, arguments in commands.items():
        script = python('-c', _BOOST, name, files[0], folder / 'booster')
        yield Case(
            f'bestow {name}',
            homes,
            bestow(name, *arguments),
            {'a script with LightGBM': script},
        )


def serve(size: float, folder: Path) -> Iterator[Case]:
    nodes, edges = generate_town(max(100, round(HOMES * size / 4)))
    data = read_tables(nodes, edges, target='price')
    (model := new_model().fit(data)).save(folder / 'model')
    row, links = new_home(nodes)
    body = {'rows': row.to_dict('records'), 'edges': links.to_dict('records')}
    tables = SimpleNamespace(early=nodes, early_edges=edges)
    with (
        served(folder / 'model', tables) as port,
        closing(HTTPConnection('127.0.0.1', port)) as connection,
    ):

        def ask() -> None:
            connection.request('POST', '/predict', json.dumps(body))
            answer = connection.getresponse()
            content = answer.read()
            if answer.status != 200:
                raise RuntimeError(content)

        peer = partial(Predictor(model, data).predict, row, links)
        yield Case(
            'bestow serve, one row',
            f'{len(nodes):,} homes',
            ask,
            {'Predictor.predict': peer},
        )


def first_fit(size: float, folder: Path) -> Iterator[Case]:
    """With no kernel compiled yet, as after an install."""
    files, homes = _town(size / 10, folder)
    shop = generate_shop(max(100, round(1_000 * size)))
    question = '--events=orders', '--by=customer_id', '--horizon=30D'
    sources = {
        homes: [*files, '--target=price'],
        f'{len(shop["orders"]):,} orders': [
            write(shop, folder / 'shop', 'csv'),
            *question,
        ],
    }
    numbers, cache = count(), {}

    def fit(source: list, is_first: bool) -> None:
        if is_first:
            cache['NUMBA_CACHE_DIR'] = str(folder / f'cache{next(numbers)}')
        out = '--out', folder / 'run', '--overwrite'
        bestow('fit', *source, *out, env=os.environ | cache)()

    for name, source in sources.items():
        yield Case(
            'the first bestow fit',
            name,
            partial(fit, source, is_first=True),
            {'the second': partial(fit, source, is_first=False)},
        )


def _add_to_report(model: StackedEnsemble, read: Input) -> None:
    run_backtest(model, read, None)
    importance.measure(model, read)


def report(size: float, folder: Path) -> Iterator[Case]:
    nodes, edges = generate_town(max(100, round(HOMES * size / 4)))
    shop = generate_shop(max(100, round(2_000 * size)))
    question = EventLabels('orders', by='customer_id', horizon='30D')
    sources = {
        f'{len(nodes):,} homes': read_tables(nodes, edges, target='price'),
        f'{len(shop["orders"]):,} orders': read_database(
            shop, labels=question
        ),
    }
    for name, data in sources.items():
        model = StackedEnsemble(n_jobs=1, verbose=False).fit(data)
        yield Case(
            "bestow fit's importance and backtest",
            name,
            partial(_add_to_report, model, Input(data)),
            {'the fit': partial(model.fit, data)},
        )


STEPS = {
    step.__name__: step for step in (start, run, serve, first_fit, report)
}
