"""What a model is asked in Python, beside LightGBM on the columns alone."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import lightgbm
import pandas as pd
import torch
from scipy.stats import ks_2samp
from sklearn.inspection import permutation_importance
from torch_geometric.data import Data

from benchmarks.interfaces.timing import Call, Case
from bestow_pyg import Predictor, StackedEnsemble, read_tables
from bestow_pyg.datasets import generate_town

HOMES = 20_000


def new_model() -> StackedEnsemble:
    return StackedEnsemble(preset='fast', n_jobs=1, verbose=False)


def new_home(nodes: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row to predict, and its edges."""
    row = nodes.head(1).drop(columns='price').assign(id='new')
    return row, pd.DataFrame({'source': 'new', 'target': nodes['id'][:5]})


def model(size: float, folder: Path) -> Iterator[Case]:
    nodes, edges = generate_town(max(100, round(HOMES * size)))
    data, ours = read_tables(nodes, edges, target='price'), new_model()
    x, known = (
        data.table.select_dtypes(['number', 'category']),
        data.train_mask.numpy(),
    )
    peer = lightgbm.LGBMRegressor(n_jobs=1, verbose=-1)
    fit_peer = partial(peer.fit, x[known], data.y[known].numpy())

    def case(name: str, call: Call, other: Call) -> Case:
        return Case(name, f'{len(nodes):,} homes', call, {'LightGBM': other})

    yield case("fit, 'fast'", partial(ours.fit, data), fit_peer)
    booster, names = peer.booster_, map(str, count())
    yield case(
        'predict', partial(ours.predict, data), partial(booster.predict, x)
    )

    def reload_ours() -> None:
        ours.save(path := folder / next(names))
        StackedEnsemble.load(path)

    def reload_peer() -> None:
        booster.save_model(path := folder / next(names))
        lightgbm.Booster(model_file=path)

    yield case('save and load', reload_ours, reload_peer)

    (row, edges), own = new_home(nodes), x.head(1)
    predictor = Predictor(ours, data)
    predict_own = partial(booster.predict, own)
    explain_own = partial(predict_own, pred_contrib=True)
    yield case(
        'Predictor.predict, one row',
        partial(predictor.predict, row, edges),
        predict_own,
    )
    yield case(
        'Predictor.explain, one row',
        partial(predictor.explain, row, edges),
        explain_own,
    )
    yield case(
        'explain, one row',
        partial(ours.explain, data, torch.arange(len(x)) == 0),
        explain_own,
    )

    def update() -> None:
        name = next(names)
        predictor.update(row.assign(id=name), edges.assign(source=name))

    yield case('Predictor.update, one row', update, predict_own)
    later = read_tables(
        *generate_town(len(nodes), 1), like=ours.table_options_
    )
    mask = later.train_mask & (torch.arange(len(x)) % 5 == 0)
    x_later = later.table[x.columns]
    scored = x_later[mask.numpy()], later.y[mask].numpy()
    calls = {
        'predict_table': partial(ours.predict_table, later),
        'evaluate': partial(ours.evaluate, later, mask),
        'transform': partial(ours.transform, later),
        'a new Predictor': partial(Predictor, ours, later),
    }
    for name, call in calls.items():
        peer_call = partial(booster.predict, x_later)
        yield case(f'{name}, another town', call, peer_call)
    yield case(
        'feature_importance',
        partial(ours.feature_importance, later, mask),
        partial(permutation_importance, peer, *scored, n_repeats=3),
    )
    numbers = [rows.select_dtypes('number') for rows in (x, x_later)]
    yield Case(
        'check',
        f'{len(nodes):,} homes',
        partial(ours.check, later),
        {"SciPy's ks_2samp": partial(ks_2samp, *numbers)},
    )


def with_gaps(rows: int, targets: int) -> Data:
    """A ring whose nodes each lack a third of their yes/no labels."""
    generator = torch.Generator().manual_seed(0)
    x, nodes = torch.randn(rows, 10, generator=generator), torch.arange(rows)
    scores = (x + x.roll(1, 0)) @ torch.randn(10, targets, generator=generator)
    y = (scores > 0).float()
    y[torch.rand(y.shape, generator=generator) < 1 / 3] = torch.nan
    return Data(x, torch.stack([nodes, nodes.roll(1)]), y=y)


def many_targets(size: float, folder: Path) -> Iterator[Case]:
    rows = max(200, round(3_000 * size))
    yield Case(
        "fit, 'fast', 100 targets with gaps",
        f'{rows:,} nodes',
        partial(new_model().fit, with_gaps(rows, 100)),
        {'10 targets': partial(new_model().fit, with_gaps(rows, 10))},
    )


STEPS = {step.__name__: step for step in (model, many_targets)}
