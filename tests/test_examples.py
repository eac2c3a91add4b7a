"""Runs each example on small files, in the layout that its loader reads.

An example is a script whose last line of output ends in its score.
"""

import runpy
import socket
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

from benchmarks import ogb_files
from bestow_pyg.datasets import generate_town
from tests import miniatures, toys

EXAMPLES = Path(__file__).parents[1] / 'examples'
# The features alone get at most 0.67 of the classes right.
WITH_THE_GRAPH = 0.8, 1.0
RUNS = {
    'in_place_of_appnp.py --epochs 40': WITH_THE_GRAPH,
    'learnable_lam.py --epochs 40': WITH_THE_GRAPH,
    'energy_features.py': WITH_THE_GRAPH,
    'mini_batches.py --epochs 8': WITH_THE_GRAPH,
    'localized_gnn.py --epochs 60': WITH_THE_GRAPH,
    'pyg_dataset.py --preset fast': WITH_THE_GRAPH,
    'missing_links.py --preset fast': (0.6, 1.0),
    'own_learner.py --epochs 10': WITH_THE_GRAPH,
    'new_nodes.py': WITH_THE_GRAPH,
    'ogbn.py ogbn-arxiv --preset fast': WITH_THE_GRAPH,
    'ogbn.py ogbn-products --preset fast': WITH_THE_GRAPH,
    'reddit.py --preset fast': WITH_THE_GRAPH,
    'hetero_data.py --preset fast': WITH_THE_GRAPH,
    'database.py --customers 120 --preset fast': WITH_THE_GRAPH,
    'text.py texts topic --preset fast': WITH_THE_GRAPH,
    # Ten of the 24 products at random would hold 0.42 of the purchases.
    'recommend.py --customers 200 --preset fast': (0.65, 1.0),
    # Predicting the mean has an RMSE of 2.6 here, and of 110 in the town.
    'paper_folders.py bgnn --preset fast': (0.2, 1.0),
    'from_tables.py town price': (10.0, 55.0),
}


def write_imdb(data, raw):
    """A movie's director and actors mostly keep to its genre."""
    raw.mkdir(parents=True)
    rng, size, genres = (
        np.random.default_rng(0),
        data.num_nodes,
        data.y.numpy(),
    )
    links = []
    for count in 1, 3:
        people = 3 * rng.integers(0, 10, (size, count)) + genres[:, None]
        links.append(scipy.sparse.csr_array(np.eye(30)[people].max(1)))
    blocks = [[None, *links], *([link.T, None, None] for link in links)]
    scipy.sparse.save_npz(raw / 'adjM.npz', scipy.sparse.bmat(blocks, 'csr'))
    for number, x in enumerate([data.x.numpy(), *[np.eye(30, 4)] * 2]):
        path = raw / f'features_{number}.npz'
        scipy.sparse.save_npz(path, scipy.sparse.csr_array(x))
    np.save(raw / 'labels.npy', genres)
    parts = {
        f'{part}_idx': np.flatnonzero(data[f'{part}_mask'].numpy())
        for part in ('train', 'val', 'test')
    }
    np.savez(raw / 'train_val_test_idx.npz', **parts)


@pytest.fixture(scope='module')
def downloads(tmp_path_factory):
    folder = tmp_path_factory.mktemp('examples')
    words = toys.graph('multiclass', size=720)
    # As in a bag of words, no feature is negative.
    words.x = torch.cat([words.x - 1, 1 - words.x], dim=1).relu().repeat(1, 8)
    miniatures.write_planetoid(words, folder / 'dataset', 120, 100)
    small = toys.graph('multiclass')
    write_imdb(small, folder / 'dataset/IMDB/raw')
    miniatures.write_reddit(small, folder / 'dataset')
    for name in miniatures.OGB_SPLITS:
        miniatures.write_ogb(small, folder / 'dataset', name)
    miniatures.write_bgnn(toys.graph(), folder / 'bgnn')
    miniatures.write_tables(*generate_town(400), folder / 'town')
    topics = [f'topic {topic}' for topic in small.y.tolist()]
    nodes = pd.DataFrame({'abstract': toys.texts(small.y), 'topic': topics})
    edges = pd.DataFrame(small.edge_index.T, columns=['source', 'target'])
    miniatures.write_tables(
        nodes.reset_index(names='id'), edges, folder / 'texts'
    )
    return folder


@pytest.mark.parametrize('command', RUNS)
def test_it_learns(command, downloads, monkeypatch, capsys):
    script, *options = command.split()
    if script == 'ogbn.py':
        ogb_files.import_ogb()
    monkeypatch.delattr(socket, 'getaddrinfo')
    miniatures.shrink_presets(monkeypatch)
    monkeypatch.chdir(downloads)
    monkeypatch.setattr(sys, 'argv', [script, *options])
    with torch.random.fork_rng([]):
        runpy.run_path(str(EXAMPLES / script), run_name='__main__')
    low, high = RUNS[command]
    assert low <= float(capsys.readouterr().out.split()[-1]) <= high


@pytest.mark.parametrize(
    'path', sorted(EXAMPLES.glob('*.py')), ids=lambda path: path.name
)
def test_it_is_short_and_in_the_index(path):
    assert len(path.read_text().splitlines()) < 60
    assert f'({path.name})' in (EXAMPLES / 'README.md').read_text()
