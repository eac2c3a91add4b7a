"""A fit of each kind of question, with its answers, beside one plain model."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array, csr_matrix, eye_array
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from torch import Tensor
from torch_geometric.data import Data, TemporalData

from benchmarks.interfaces.files import label_with_pandas
from benchmarks.interfaces.models import HOMES, new_model
from benchmarks.interfaces.timing import Case
from bestow_pyg import EventLabels, LinkEnsemble, read_database, read_tables
from bestow_pyg.datasets import generate_shop, generate_town

CUSTOMERS = 5_000


def _boost(x: object, y: object) -> np.ndarray:
    model = lightgbm.LGBMRegressor(n_jobs=1, verbose=-1)
    return model.fit(np.asarray(x), np.asarray(y)).predict(np.asarray(x))


def _link_model() -> LinkEnsemble:
    return LinkEnsemble(preset='fast', n_jobs=1, verbose=False)


def _shop(size: float) -> tuple[dict[str, pd.DataFrame], str]:
    shop = generate_shop(max(100, round(CUSTOMERS * size)), taste=0.7)
    return shop, f'{len(shop["orders"]):,} orders'


def _boost_lags(values: pd.Series, series: object, lags: int) -> np.ndarray:
    past = [values.groupby(series).shift(x + 1) for x in range(lags)]
    return _boost(np.column_stack(past), values.fillna(0))


def events(size: float, folder: Path) -> Iterator[Case]:
    shop, name = _shop(size)
    asked = EventLabels('orders', by='customer_id', horizon='30D', how='count')

    def with_lags() -> np.ndarray:
        counts = label_with_pandas(shop['orders']).sort_index()
        return _boost_lags(counts, 'customer_id', 12)

    yield Case(
        'a question about events',
        name,
        lambda: new_model().fit(read_database(shop, labels=asked)),
        {'LightGBM on lags': with_lags},
    )


def forecast(size: float, folder: Path) -> Iterator[Case]:
    rng, days = np.random.default_rng(0), pd.date_range('2024', periods=250)
    levels = rng.lognormal(3, 0.5, max(4, round(200 * size)))
    sales = pd.MultiIndex.from_product(
        [[f'item {x}' for x in range(len(levels))], days],
        names=['item', 'day'],
    ).to_frame(index=False)
    units = rng.poisson(np.outer(levels, 1 + (days.dayofweek > 4))).ravel()
    sales['units'] = np.where(sales['day'] < days[-14], units, np.nan)
    read = partial(read_database, {'sales': sales}, target='units')
    peer = partial(_boost_lags, sales['units'], sales['item'], 28)
    yield Case(
        'a forecast',
        f'{len(sales):,} rows',
        lambda: new_model().fit(read()),
        {'LightGBM on lags': peer},
    )


def text(size: float, folder: Path) -> Iterator[Case]:
    nodes, edges = generate_town(max(100, round(HOMES * size / 2)))
    words = np.random.default_rng(0).zipf(1.3, (len(nodes), 40)) % 20_000
    nodes['advert'] = [' '.join(f'w{x}' for x in row) for row in words]
    nodes['price'] += 50 * (words == 7).sum(1)

    def with_ridge() -> np.ndarray:
        x = TfidfVectorizer().fit_transform(nodes['advert'])
        return Ridge().fit(x, nodes['price']).predict(x)

    yield Case(
        'a column of text',
        f'{len(nodes):,} homes',
        lambda: new_model().fit(read_tables(nodes, edges, target='price')),
        {'TF-IDF and ridge regression': with_ridge},
    )


def edge_labels(size: float, folder: Path) -> Iterator[Case]:
    rng, count = np.random.default_rng(0), max(100, round(5_000 * size))
    x = torch.from_numpy(rng.normal(size=(count, 4))).float()
    ends = torch.from_numpy(rng.integers(count, size=(2, 10 * count)))
    y = (
        x[ends[0], 0]
        - x[ends[1], 1]
        + torch.from_numpy(rng.random(10 * count))
    )
    data = Data(x, ends, edge_label_index=ends, edge_label=y.float())
    yield Case(
        'labels on edges',
        f'{len(y):,} edges',
        partial(new_model().fit, data),
        {'LightGBM on the ends': lambda: _boost(torch.cat([*x[ends]], 1), y)},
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
    peer = partial(adamic_adar, data.edge_index, data.num_nodes)
    yield Case(
        'missing links',
        f'{data.num_nodes:,} homes',
        lambda: _link_model().fit(data).recommend(),
        {'Adamic-Adar in SciPy': peer},
    )


def _als(sources: np.ndarray, targets: np.ndarray) -> object:
    counts = csr_matrix((np.ones(len(sources), 'f4'), (sources, targets)))
    als = import_module('implicit.als').AlternatingLeastSquares(num_threads=1)
    als.fit(counts, show_progress=False)
    return als.recommend(np.arange(counts.shape[0]), counts)


def next_links(size: float, folder: Path) -> Iterator[Case]:
    shop, name = _shop(size)
    orders, names = shop['orders'], ('customer_id', 'product_id')
    ends = [pd.factorize(orders[x])[0] for x in names]
    asked = dict(zip(('source', 'target'), names, strict=True))
    fit = partial(_link_model().fit, shop, events='orders', **asked)
    peers = {"implicit's ALS": partial(_als, *ends)}
    yield Case(
        'recommendations', name, lambda: fit(horizon='28D').recommend(), peers
    )
    columns = ends[0], ends[0].max() + 1 + ends[1], np.arange(len(orders))
    log = TemporalData(*map(torch.from_numpy, columns))
    yield Case(
        'links in time',
        name,
        lambda: _link_model().fit(log).recommend(),
        peers,
    )


STEPS = {
    step.__name__: step
    for step in (events, forecast, text, edge_labels, links, next_links)
}
