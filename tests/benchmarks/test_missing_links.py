import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from benchmarks import graphs, ogb_files
from benchmarks.links import gnn, growth, missing, ogb_collab
from tests import miniatures
from tests.links.graphs import communities

EDGES = communities().edge_index.numpy()
LINKS = np.random.default_rng(0).permutation(EDGES[:, EDGES[0] < EDGES[1]].T)


def test_adamic_adar():
    edges = torch.tensor([[0, 1, 2, 3, 3, 3], [3, 3, 3, 0, 1, 2]])
    data, pairs = Data(edge_index=edges, num_nodes=4), [[0, 0], [1, 3]]
    scores = missing.adamic_adar(data, torch.tensor(pairs))
    assert scores.tolist() == pytest.approx([1 / np.log(3), 0])


def test_every_method_finds_communities(tmp_path, monkeypatch):
    others = np.stack([np.arange(60), np.arange(60) + 3], 1)
    rows = pd.DataFrame([*LINKS, *others], columns=['source', 'target'])
    counts = [len(LINKS) - 60, 60, 60]
    rows['part'] = np.repeat(['train_pos', 'test_pos', 'test_neg'], counts)
    (tmp_path / 'static_links').mkdir()
    rows = rows.assign(graph='usair', split=0)
    rows.to_parquet(tmp_path / 'static_links/pairs.parquet')
    monkeypatch.setattr(graphs, 'ROOT', tmp_path)
    monkeypatch.setattr(gnn, 'SETTINGS', gnn.SETTINGS[:2])
    options = '--graphs usair --splits 1 --preset fast --epochs 20 --out'
    table = missing.main([*options.split(), str(tmp_path)])
    assert table['method'].tolist() == [*missing.METHODS]
    assert (table['ROC AUC'] > 0.8).all()


def test_growth(tmp_path):
    options = '--links 3000 --sources 20 --preset fast --out'
    row = growth.main([*options.split(), str(tmp_path)]).iloc[0]
    assert row['ROC AUC'] > row['Adamic-Adar'] > 0.5


def test_collab_on_a_miniature(tmp_path, capsys):
    options = ['--root', str(tmp_path), '--out', str(tmp_path)]
    with pytest.raises(SystemExit):
        ogb_collab.main(options)
    assert 'linkproppred/collab.zip' in capsys.readouterr().err
    years = 2010 + np.arange(len(LINKS)) % 10
    x = np.random.default_rng(0).normal(size=(200, 4))
    miniatures.write_ogb_collab(x, LINKS, years, tmp_path)
    data, split = ogb_files.load_collab(tmp_path)
    assert data.num_edges == len(data.edge_time) == 2 * (years < 2018).sum()
    assert split['test']['edge'].tolist() == LINKS[years == 2019].tolist()
    table = ogb_collab.main([*options, '--preset', 'fast'])
    assert (table[['valid', 'test']] > 0.55).all(axis=None)
