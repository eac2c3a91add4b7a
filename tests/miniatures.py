"""Miniatures of the presets, and of the files that public loaders read."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse
import torch

from bestow_pyg import Preset

OGB_SPLITS = {'arxiv': 'time', 'products': 'sales_ranking'}


def shrink_presets(monkeypatch, **changes):
    """Gives each named preset two folds, for tests of a script."""
    named = Preset.named

    def shrunk(name):
        return replace(named(name), num_folds=2, **changes)

    monkeypatch.setattr(Preset, 'named', shrunk)


def write_ogb(data, root, name):
    folder = root / f'ogbn_{name}'
    split = f'split/{OGB_SPLITS[name]}'
    tables = {
        'raw/edge': data.edge_index.T,
        'raw/num-node-list': [data.num_nodes],
        'raw/num-edge-list': [data.num_edges],
        'raw/node-feat': data.x,
        'raw/node-label': data.y,
        'raw/node_year': [2020] * data.num_nodes,
        **{f'{split}/{part}': ids for part, ids in _parts(data, 'valid')},
    }
    _write_ogb_tables(tables, folder)
    (folder / 'RELEASE_v1.txt').touch()
    return folder


def write_ogb_binary(data, root):
    """As ogbn-papers100M, whose labels are floats with gaps."""
    folder = root / 'ogbn_papers100M'
    parts = {f'split/time/{x}': ids for x, ids in _parts(data, 'valid')}
    _write_ogb_tables(parts, folder)
    (folder / 'raw').mkdir()
    (folder / 'processed').mkdir()
    np.savez_compressed(
        folder / 'raw/data.npz',
        edge_index=data.edge_index.numpy(),
        node_feat=data.x.numpy(),
        node_year=np.full((data.num_nodes, 1), 2017),
        num_nodes_list=[data.num_nodes],
        num_edges_list=[data.num_edges],
    )
    labels = data.y.float().where(data.y >= 0, torch.nan)[:, None]
    np.savez_compressed(
        folder / 'raw/node-label.npz', node_label=labels.numpy()
    )
    (folder / 'RELEASE_v1.txt').touch()
    return folder


def write_ogb_mag(data, root):
    folder, papers = root / 'ogbn_mag', data['paper']
    is_paper = {name: [name == 'paper'] for name in data.node_types}
    tables = {
        'raw/num-node-dict': {x: [n] for x, n in data.num_nodes_dict.items()},
        'raw/triplet-type-list': data.edge_types,
        'raw/node-feat/paper/node-feat': papers.x,
        'raw/node-feat/paper/node_year': [2019] * papers.num_nodes,
        'raw/node-label/paper/node-label': papers.y,
        'raw/nodetype-has-label': is_paper,
        'split/time/nodetype-has-split': is_paper,
    }
    for part, ids in _parts(papers, 'valid'):
        tables[f'split/time/paper/{part}'] = ids
    for number, (triplet, store) in enumerate(data.edge_items()):
        relation = f'raw/relations/{"___".join(triplet)}'
        tables[f'{relation}/edge'] = store.edge_index.T
        tables[f'{relation}/num-edge-list'] = [store.num_edges]
        tables[f'{relation}/edge_reltype'] = [number] * store.num_edges
    _write_ogb_tables(tables, folder)
    (folder / 'RELEASE_v2.txt').touch()
    return folder


def write_ogb_collab(x, edges, years, root):
    """The last two years validate and test, against random pairs."""
    folder, is_train = root / 'ogbl_collab', years < years.max() - 1
    tables = {
        'raw/edge': edges[is_train],
        'raw/num-node-list': [len(x)],
        'raw/num-edge-list': [is_train.sum()],
        'raw/node-feat': x,
        'raw/edge_weight': np.ones(is_train.sum(), int),
        'raw/edge_year': years[is_train],
    }
    _write_ogb_tables(tables, folder)
    (folder / 'RELEASE_v1.txt').touch()
    (folder / 'split/time').mkdir(parents=True)
    masks = is_train, years == years.max() - 1, years == years.max()
    generator = np.random.default_rng(0)
    for name, mask in zip(('train', 'valid', 'test'), masks, strict=True):
        part = {'edge': edges[mask], 'year': years[mask]}
        part['weight'] = np.ones(mask.sum(), int)
        if name != 'train':
            part['edge_neg'] = generator.integers(len(x), size=(400, 2))
        torch.save(part, folder / f'split/time/{name}.pt')


def _write_ogb_tables(tables, folder):
    """Only a dict of columns is written with a header."""
    for file, values in tables.items():
        path = folder / f'{file}.csv.gz'
        path.parent.mkdir(parents=True, exist_ok=True)
        named = isinstance(values, dict)
        table = pd.DataFrame(values if named else np.asarray(values))
        table.to_csv(path, header=named, index=False)


def write_planetoid(data, root, num_train, num_test):
    """The first nodes train, the next 500 validate and the last ones test."""
    raw, size = root / 'Cora/raw', data.num_nodes
    raw.mkdir(parents=True)
    edges = pd.Series(data.edge_index[1], data.edge_index[0].numpy())
    files = {'graph': edges.groupby(level=0).agg(list).to_dict()}
    for prefix, rows in {
        '': slice(num_train),
        'all': slice(size - num_test),
        't': slice(size - num_test, size),
    }.items():
        files[f'{prefix}x'] = data.x[rows].numpy()
        files[f'{prefix}y'] = torch.nn.functional.one_hot(data.y)[rows].numpy()
    for name, content in files.items():
        (raw / f'ind.cora.{name}').write_bytes(pickle.dumps(content))
    np.savetxt(raw / 'ind.cora.test.index', range(size - num_test, size), '%d')


def write_reddit(data, root):
    raw = root / 'Reddit/raw'
    raw.mkdir(parents=True)
    np.savez(
        raw / 'reddit_data.npz',
        feature=data.x,
        label=data.y,
        node_types=data.train_mask + 2 * data.val_mask + 3 * data.test_mask,
    )
    entries = np.ones(data.num_edges), data.edge_index.numpy()
    graph = scipy.sparse.coo_array(entries, shape=(data.num_nodes,) * 2)
    scipy.sparse.save_npz(raw / 'reddit_graph.npz', graph)


def write_bgnn(data, folder):
    folder.mkdir(parents=True)
    columns = pd.DataFrame(data.x.numpy()).add_prefix('x')
    columns.to_csv(folder / 'X.csv', index=False)
    pd.DataFrame({'y': data.y}).to_csv(folder / 'y.csv', index=False)
    masks = {'0': dict(_parts(data, 'val'))}
    (folder / 'masks.json').write_text(json.dumps(masks))
    edges = ''.join(
        f'<edge source="{source}" target="{target}"/>'
        for source, target in data.edge_index.T.tolist()
    )
    (folder / 'graph.graphml').write_text(f'<graphml>{edges}</graphml>')


def write_tables(nodes, edges, folder):
    folder.mkdir()
    nodes.to_csv(folder / 'nodes.csv', index=False)
    edges.to_csv(folder / 'edges.csv', index=False)


def _parts(data, validation):
    masks = data.train_mask, data.val_mask, data.test_mask
    for part, mask in zip(('train', validation, 'test'), masks, strict=True):
        yield part, mask.nonzero().flatten().tolist()
