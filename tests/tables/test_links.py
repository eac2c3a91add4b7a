import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics.pairwise import euclidean_distances, haversine_distances

from bestow_pyg import read_tables
from bestow_pyg.tables import TableWarning, apply_links

ORDERS = 'id,device,y\na,7,1\nb,8,0\nc,7,\nd,,1\ne,,0\n'


def pairs(data):
    return set(map(tuple, data.edge_index.T.tolist()))


@pytest.mark.parametrize('names', [['Latitude', 'lng'], ['x', 'y']])
def test_nearest_against_every_distance(names):
    points = np.random.default_rng(0).uniform([50, -180], [89, 180], (40, 2))
    on_globe = names[0] == 'Latitude'
    distance = haversine_distances if on_globe else euclidean_distances
    nearest = distance(np.radians(points)).argsort(axis=1)[:, 1:11]
    expected = {(i, j) for i, row in enumerate(nearest.tolist()) for j in row}
    nodes = pd.DataFrame(points, columns=names)
    data = read_tables(nodes, link_nearest=names[::-1], drop=names)
    assert pairs(data) == expected | {(j, i) for i, j in expected}
    assert data.num_edges == len(pairs(data))
    assert data.table.shape == (40, 0)


def test_nearest_with_gaps_and_ties(read):
    with pytest.warns(TableWarning, match='1 row with a gap'):
        data = read('id,x,y\na,1,1\nb,,2\nc,1,1\n', link_nearest='x,y')
    assert pairs(data) == {(0, 2), (2, 0)}


def test_shared_values_meet_in_a_hidden_node(read):
    edges = 'from,to,weight\na,b,4\n'
    data = read(ORDERS, edges, target='y', link_by=['device'])
    assert pairs(data) == {(0, 1), (0, 5), (5, 0), (2, 5), (5, 2)}
    assert data.edge_weight.tolist() == [4] * 5
    assert data.hidden_mask.tolist() == [False] * 5 + [True]
    assert data.y.tolist() == [1, 0, -1, 1, 0, -1]
    assert data.train_mask.tolist() == [True, True, False, True, True, False]
    assert data.table.iloc[5].isna().all()
    assert len(set(data.node_id)) == data.num_nodes == 6


def test_links_are_repeated_on_data_read_without_them(read):
    fitted = read(ORDERS, target='y', link_by=['device'])
    plain = read(ORDERS, target='y')
    linked = apply_links(plain, fitted.table_options)
    assert torch.equal(linked.edge_index, fitted.edge_index)
    assert torch.equal(linked.y, fitted.y)
    assert linked.node_id == fitted.node_id
    assert (plain.num_nodes, len(plain.table), plain.num_edges) == (5, 5, 0)
    assert apply_links(linked, fitted.table_options) is linked
    assert apply_links(plain, plain.table_options) is plain
    with pytest.raises(ValueError, match="links rows by 'device'"):
        apply_links(read(ORDERS, drop='device'), fitted.table_options)
