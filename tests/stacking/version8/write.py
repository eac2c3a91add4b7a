"""Wrote this folder's models of links, of edge labels, and a ``Predictor``.

``main()`` ran here while version 8 was new. Once that version is released, it
must never run again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data, TemporalData

from bestow_pyg import LinkEnsemble, Predictor, StackedEnsemble, read_tables
from bestow_pyg.learners import LightGBM

FOLDER = Path(__file__).parent
NAMES = 'missing_links', 'links_in_time', 'next_links', 'edges', 'predictor'
SIZE, EVENTS = 60, 600
# Unlike NumPy's newer generators, this one never changes its numbers.
_RANDOM = np.random.RandomState(0)
_SOURCES = _RANDOM.randint(SIZE, size=EVENTS)
_TARGETS = (_SOURCES + _RANDOM.randint(1, 9, size=EVENTS)) % SIZE
ENDS = torch.from_numpy(np.stack([_SOURCES, _TARGETS]))
X = torch.from_numpy(_RANDOM.randn(SIZE, 2)).float()
PAIRS = torch.stack([torch.arange(12), torch.arange(12) * 2 + 1])
NODES = pd.DataFrame(
    {
        'id': [f'n{node}' for node in range(SIZE)],
        'area': X[:, 0].numpy(),
        'price': X.sum(1).numpy() + np.sin(np.arange(SIZE) / 5),
    }
)
EDGES = pd.DataFrame(
    {
        'source': NODES['id'][_SOURCES].array,
        'target': NODES['id'][_TARGETS].array,
    }
)[:150].drop_duplicates()
TREES = LightGBM(num_leaves=4, num_rounds=3)
SMALL = {'preset': 'fast', 'num_folds': 2, 'verbose': False}


def labelled_edges():
    ends = ENDS[:, :150].unique(dim=1)
    return Data(X, ends, edge_label=X[ends[0], 0] - X[ends[1], 1])


def shop():
    days = pd.to_timedelta(np.arange(EVENTS) // 6, 'D')
    orders = {
        'buyer_id': NODES['id'][_SOURCES].array,
        'item_id': _TARGETS,
        'placed': pd.Timestamp('2024-01-01') + days,
    }
    items = {'item_id': np.arange(SIZE), 'price': X[:, 0].abs().numpy()}
    return {'orders': pd.DataFrame(orders), 'items': pd.DataFrame(items)}


def build(name):
    links = LinkEnsemble(learners=[TREES, 'linear'], top=2, **SMALL)
    if name == 'missing_links':
        return links.fit(Data(X, ENDS.unique(dim=1)))
    if name == 'links_in_time':
        return links.fit(TemporalData(*ENDS, torch.arange(EVENTS)))
    if name == 'next_links':
        names = {'source': 'buyer_id', 'target': 'item_id'}
        return links.fit(shop(), events='orders', horizon='14D', **names)
    model = StackedEnsemble([TREES, 'linear'], num_layers=1, **SMALL)
    if name == 'edges':
        return model.fit(labelled_edges())
    data = read_tables(NODES, EDGES, target='price')
    predictor = Predictor(model.fit(data), data)
    predictor.remove(NODES[:2][['id']])
    return predictor


def answers(name):
    folder = FOLDER / name
    if name == 'edges':
        return StackedEnsemble.load(folder).predict(labelled_edges())[:12]
    if name == 'predictor':
        rows = NODES[2:14].drop(columns='price')
        return Predictor.load(folder).predict(rows)['prediction']
    model = LinkEnsemble.load(folder)
    if name == 'next_links':
        return model.recommend(sources=NODES['id'][:6])['score']
    return model.score_pairs(PAIRS)


def main():
    expected = {}
    for name in NAMES:
        build(name).save(FOLDER / name)
        expected[name] = [round(x, 5) for x in answers(name).tolist()]
    (FOLDER / 'expected.json').write_text(json.dumps(expected))
