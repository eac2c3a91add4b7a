"""What a model is asked in Python, beside LightGBM on the columns alone."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array, eye_array
from torch import Tensor
from torch_geometric.data import Data

from benchmarks.interfaces.timing import Call, Case
from bestow_pyg import LinkEnsemble, Predictor, StackedEnsemble, read_tables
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
    yield case(
        'Predictor.predict, one row',
        partial(Predictor(ours, data).predict, row, edges),
        partial(booster.predict, own),
    )
    yield case(
        'explain, one row',
        partial(ours.explain, data, torch.arange(len(x)) == 0),
        partial(booster.predict, own, pred_contrib=True),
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


def adamic_adar(edge_index: Tensor, size: int, k: int = 10) -> np.ndarray:
    """Each node's ``k`` best new links, as the pairs' ``[2, n]`` ends."""
    links = csr_array(
        (np.ones(edge_index.size(1)), edge_index.numpy()), (size, size)
    )
    links = (links + links.T).sign()
    scores = links @ (links / np.log(links.sum(1).clip(2))[:, None])
    scores = (scores - scores * (links + eye_array(size))).tocoo()
    order = np.lexsort([-scores.data, scores.row])
    rows = scores.row[order]
    is_top = np.arange(len(rows)) - rows.searchsorted(rows) < k
    return np.stack([rows, scores.col[order]])[:, is_top]


def links(size: float, folder: Path) -> Iterator[Case]:
    data = read_tables(*generate_town(max(200, round(HOMES * size / 4))))
    ours = LinkEnsemble(preset='fast', n_jobs=1, verbose=False)
    peer = partial(adamic_adar, data.edge_index, data.num_nodes)
    yield Case(
        "LinkEnsemble, 'fast': fit and recommend",
        f'{data.num_nodes:,} homes',
        lambda: ours.fit(data).recommend(),
        {'Adamic-Adar in SciPy': peer},
    )


STEPS = {step.__name__: step for step in (model, many_targets, links)}
