"""OGB's loader and evaluator, kept off the network and away from prompts."""

import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from zipfile import ZipFile

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage, NodeStorage
from torch_geometric.utils import index_to_mask

from bestow_pyg.utils.extras import import_extra
from bestow_pyg.utils.files import replacing

_DOWNLOADS = 'http://snap.stanford.edu/ogb/data'
# Without one of these, ogb offers a download that deletes the folder.
_REQUIRED = ('RELEASE_v1.txt', 'raw/edge.csv.gz', 'raw/node-feat.csv.gz')
_REQUIRED_OF_MAG = (
    'RELEASE_v2.txt',
    'raw/num-node-dict.csv.gz',
    'raw/triplet-type-list.csv.gz',
)
_REQUIRED_OF_PAPERS = (
    'raw/data.npz',
    'raw/node-label.npz',
    *(f'split/time/{part}.csv.gz' for part in ('train', 'valid', 'test')),
)
_MASKS = {'train': 'train_mask', 'valid': 'val_mask', 'test': 'test_mask'}


def import_ogb(task: str = 'node') -> ModuleType:
    # With `outdated` at hand, ogb asks the package index for its version.
    sys.modules['outdated'] = None
    return import_extra(f'ogb.{task}proppred', 'ogb')


def find_folder(name: str, root: Path) -> Path:
    """The folder that ogb will read, checked to be whole."""
    task = 'link' if name == 'collab' else 'node'
    folder = root / f'ogb{task[0]}_{name}_pyg'
    if not folder.exists():
        folder = root / f'ogb{task[0]}_{name}'
    others = {'mag': _REQUIRED_OF_MAG, 'papers100M': _REQUIRED_OF_PAPERS}
    required = others.get(name, _REQUIRED)
    archive = f'{task}proppred/{name}' + '-bin' * (name == 'papers100M')
    if missing := [file for file in required if not (folder / file).exists()]:
        raise FileNotFoundError(
            f'{folder} lacks {", ".join(missing)}. Unpack '
            f'{_DOWNLOADS}/{archive}.zip and give its folder that name'
            + ('.' if name in ('mag', 'collab') else ', or pass --synthetic.')
        )
    return folder


def load(name: str, root: Path) -> Data | HeteroData:
    """ogbn-``name``, with flat labels and its split as masks."""
    folder = find_folder(name, root)
    if name == 'papers100M':
        return _map_binary(folder)
    with _loading():
        dataset = import_ogb().PygNodePropPredDataset(
            f'ogbn-{name}', str(root)
        )
        data, split = dataset[0], dataset.get_idx_split()
    if name == 'mag':
        data = _as_hetero(data)
        split = {part: nodes['paper'] for part, nodes in split.items()}
    rows = predicted(data)
    rows.y = rows.y.flatten()
    for part, mask in _MASKS.items():
        rows[mask] = index_to_mask(split[part], rows.num_nodes)
    return data


def load_collab(root: Path) -> tuple[Data, dict[str, dict[str, Tensor]]]:
    """ogbl-collab's training graph, dated by year, and OGB's split."""
    find_folder('collab', root)
    with _loading():
        dataset = import_ogb('link').PygLinkPropPredDataset(
            'ogbl-collab', str(root)
        )
        given, split = dataset[0], dataset.get_edge_split()
    data = Data(
        given.x,
        given.edge_index,
        edge_time=given.edge_year.flatten(),
        edge_weight=given.edge_weight.flatten().float(),
    )
    return data, split


@contextmanager
def _loading() -> Iterator[None]:
    """Lets torch read ogb's cache, and the arrays of a split of links."""
    rebuild = np.empty(0).__reduce__()[0]
    allowed = [
        *(DataEdgeAttr, DataTensorAttr, GlobalStorage),
        *(np.ndarray, np.dtype, np.dtypes.Int64DType, rebuild),
        # Its name before NumPy 2.
        (rebuild, 'numpy.core.multiarray._reconstruct'),
    ]
    with torch.serialization.safe_globals(allowed), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'The given NumPy array is not writ')
        yield


def _map_binary(folder: Path) -> Data:
    """OGB's binary format, memory-mapped. Its own loader reads it all."""
    x, edge_index = (
        torch.from_numpy(np.load(_unpacked(folder, name), mmap_mode='r+'))
        for name in ('node_feat', 'edge_index')
    )
    with np.load(folder / 'raw/node-label.npz') as labels:
        y = torch.from_numpy(labels['node_label']).flatten()
    data = Data(x, edge_index, y=y.nan_to_num(-1).long())
    for part, mask in _MASKS.items():
        nodes = pd.read_csv(folder / f'split/time/{part}.csv.gz', header=None)
        data[mask] = index_to_mask(torch.tensor(nodes[0].to_numpy()), len(y))
    return data


def _unpacked(folder: Path, name: str) -> Path:
    """An array of ``data.npz`` as a file of its own, which is kept."""
    path = folder / 'unpacked' / f'{name}.npy'
    if not path.exists():
        with (
            ZipFile(folder / 'raw/data.npz') as archive,
            archive.open(path.name) as packed,
            replacing(path) as draft,
            draft.open('wb') as file,
        ):
            shutil.copyfileobj(packed, file)
    return path


def predicted(data: Data | HeteroData) -> Data | NodeStorage:
    """What holds the labels and the masks."""
    return data['paper'] if isinstance(data, HeteroData) else data


def _as_hetero(given: Data) -> HeteroData:
    # The years are left out: OGB lets a paper read the whole graph.
    data = HeteroData()
    for name, size in given.num_nodes_dict.items():
        data[name].num_nodes = size
    for key in ('x', 'y', 'edge_index'):
        data.set_value_dict(key, given[f'{key}_dict'])
    return data


def accuracy(name: str, y: Tensor, prediction: Tensor) -> float:
    evaluator = import_ogb().Evaluator(f'ogbn-{name}')
    given = {'y_true': y[:, None], 'y_pred': prediction[:, None]}
    return evaluator.eval(given)['acc']
