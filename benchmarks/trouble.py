"""What ordinary trouble in a table costs, on the generated town.

Each case is fitted beside a plain one, and scored on the same test nodes.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from benchmarks import graphs, output
from benchmarks.stopwatch import Stopwatch
from bestow_pyg import Preset, StackedEnsemble, read_tables
from bestow_pyg.datasets import generate_town

SYLLABLES = [a + b for a in 'bdgklmnprstv' for b in 'aeiou']


@dataclass(frozen=True)
class Town:
    """Makes the cases, and fits them."""

    size: int
    preset: Preset
    seed: int

    def data(self, **columns: object) -> Data:
        nodes, edges = generate_town(self.size, self.seed)
        data = read_tables(
            nodes.assign(**columns),
            edges,
            target='price',
            task='regression',
            id_column='id',
        )
        part = torch.arange(self.size) % 5
        data.train_mask, data.test_mask = part > 0, part == 0
        return data

    @property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed + 1)

    @property
    def standard_price(self) -> np.ndarray:
        logs = np.log(generate_town(self.size, self.seed)[0].price.to_numpy())
        return (logs - logs.mean()) / logs.std()

    def fit(self, case: str, data: Data, **options: object) -> dict:
        watch = Stopwatch()
        options = {'preset': self.preset, 'verbose': False} | options
        model = StackedEnsemble(**options).fit(data)
        seconds, test = watch.read(), data.test_mask
        scores = model.evaluate(data, test)
        lower, upper = model.predict_interval()[test].T
        inside = (lower <= data.y[test]) & (data.y[test] <= upper)
        return {
            'case': case,
            'RMSE': scores['rmse'],
            'R²': scores['r2'],
            'negative': float((model.predict()[test] < 0).float().mean()),
            'negative lower bounds': float((lower < 0).float().mean()),
            'coverage': float(inside.float().mean()),
            'seconds': seconds['wall_seconds'],
            'CPU seconds': seconds['cpu_seconds'],
        }


def useless(town: Town) -> Iterator[dict]:
    rng, size = town.rng, town.size
    names = [
        ' '.join(''.join(word).title() for word in name)
        for name in rng.choice(SYLLABLES, (size, 2, 3))
    ]
    ids = {
        'ticket': [f'T{n}' for n in rng.permutation(size)],
        'agent': [f'A{n}' for n in rng.integers(size // 10, size=size)],
        'serial': rng.permutation(size) * 7,
    }
    noise = {f'noise{i}': rng.normal(size=size) for i in range(50)}
    yield town.fit('the town as it is', town.data())
    yield town.fit('with random names', town.data(owner=names))
    yield town.fit('with three random ids', town.data(**ids))
    yield town.fit('with 50 noise columns', town.data(**noise))


def tails(town: Town) -> Iterator[dict]:
    rng, level = town.rng, town.standard_price
    bought = rng.random(town.size) < 1 / (1 + np.exp(2 - 1.5 * level))
    targets = {
        'log-normal': np.exp(1.5 * level),
        'counts': rng.poisson(np.exp(1.2 * level)),
        'mostly zero': bought * rng.lognormal(3 + 0.5 * level, 0.5),
    }
    plain = replace(town.preset, value_link=False)
    for name, values in targets.items():
        data = town.data(price=values.astype(float))
        yield town.fit(f'{name}, with no link', data, preset=plain)
        yield town.fit(name, data)


def categories(town: Town) -> Iterator[dict]:
    """Every level moves the price, so that no column can be left out."""
    price = generate_town(town.size, town.seed)[0].price
    for levels in (10, 200):
        rng = town.rng
        codes = rng.integers(levels, size=(20, town.size))
        effects = np.take_along_axis(rng.normal(0, 12, (20, levels)), codes, 1)
        columns = {
            f'category{i}': [f'level {code}' for code in column]
            for i, column in enumerate(codes)
        }
        data = town.data(price=500 + price + effects.sum(0), **columns)
        yield town.fit(f'20 categories of {levels} levels', data)


def amounts(town: Town) -> Iterator[dict]:
    for width in (256, 300):
        rng, data = town.rng, town.data()
        shape = town.size, width
        x = rng.exponential(size=shape) * (rng.random(shape) < 0.05)
        del data.table, data.column_types
        data.x = torch.tensor(x).float()
        data.y = data.x.sum(1)
        case = f"the sum of {width} sparse amounts, 'fast'"
        yield town.fit(case, data, preset='fast')


def limit(town: Town) -> Iterator[dict]:
    data = graphs.load('house')
    fast = town.fit("house, 'fast'", data, preset='fast')
    yield fast
    yield town.fit(
        "house, 'best' in twice that time",
        data,
        preset='best',
        time_limit=2 * fast['seconds'],
    )


STUDIES: dict[str, Callable[[Town], Iterator[dict]]] = {
    study.__name__: study
    for study in (useless, tails, categories, amounts, limit)
}


def main(argv: Sequence[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--studies', nargs='+', choices=STUDIES, default=list(STUDIES))
    add('--preset', default='default')
    add('--seed', type=int, default=0)
    add('--tiny', action='store_true')
    add('--out', type=Path, default=output.RESULTS)
    args = parser.parse_args(argv)
    town = Town(3000, Preset.named(args.preset), args.seed)
    if args.tiny:
        town = Town(400, Preset(learners=('linear',), num_folds=2), args.seed)
    table = pd.DataFrame(
        row for study in args.studies for row in STUDIES[study](town)
    )
    output.write_table(table, args.out / 'trouble.md')
    return table


if __name__ == '__main__':
    main()
