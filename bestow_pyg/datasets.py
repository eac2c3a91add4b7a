"""Data sets: the paper's own folders, and a generated town."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from torch_geometric.data import Data

from bestow_pyg.shop import generate_shop as generate_shop
from bestow_pyg.tables import read_tables
from bestow_pyg.tables.graph_formats import xml_root


def read_bgnn(folder: str | os.PathLike[str], split: int = 0) -> Data:
    """Reads House, County, VK or Avazu, as the paper used them.

    They are the folders of ``datasets.zip`` in github.com/nd7141/bgnn (Ivanov
    and Prokhorenkova, Boost then Convolve, ICLR 2021).

    Args:
        folder: Holds ``X.csv``, ``y.csv``, ``graph.graphml``, ``masks.json``
            and, where there are categories, ``cat_features.txt``.
        split: Which of the folder's train, validation and test splits.
    """
    folder = Path(folder)
    masks = json.loads((folder / 'masks.json').read_bytes())
    if str(split) not in masks:
        raise ValueError(
            f'{folder} has the splits {", ".join(masks)}, but not {split!r}.'
        )
    parts = pd.DataFrame(
        [(i, part) for part, ids in masks[str(split)].items() for i in ids],
        columns=['id', 'split'],
    )
    nodes = pd.read_csv(folder / 'X.csv')
    y = pd.read_csv(folder / 'y.csv', skip_blank_lines=False).iloc[:, 0]
    if len(y) != len(nodes):
        raise ValueError(
            f'{folder} has {len(nodes):,} rows in X.csv but {len(y):,} in '
            f'y.csv. Expected one in each for every node.'
        )
    listed = folder / 'cat_features.txt'
    lines = listed.read_text('utf-8').splitlines() if listed.exists() else []
    # A node's id is its row in X.csv, not its place in the GraphML file.
    return read_tables(
        nodes.assign(node=nodes.index, target=y),
        _read_graphml(folder / 'graph.graphml'),
        target='target',
        id_column='node',
        column_types={name: 'category' for name in lines if name.strip()},
        splits=parts,
    )


def _read_graphml(path: Path) -> pd.DataFrame:
    """The file's edges, less the loop that it gives each node."""
    content = path.read_bytes()
    if xml_root(content, path.name) != 'graphml':
        raise ValueError(f'{path} is not GraphML. Unpack the folder again.')
    try:
        found = ElementTree.fromstring(content).iterfind('.//{*}edge')
    except ElementTree.ParseError as error:
        raise ValueError(f'{path} is not readable GraphML: {error}') from error
    edges = pd.DataFrame(
        [(edge.get('source'), edge.get('target')) for edge in found],
        columns=['source', 'target'],
    )
    return edges[edges['source'] != edges['target']]


def generate_town(
    num_homes: int = 3_000, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The node and edge tables of a generated town.

    A home's price, in thousands, depends on its own columns and on how
    sought-after its neighbourhood is. No column gives the place: only the
    edges, from each home to its five nearest, do.
    """
    rng = np.random.default_rng(seed)
    place = rng.random((num_homes, 2))
    waves, phases = rng.normal(0, 9, (2, 24)), rng.uniform(0, 2 * np.pi, 24)
    appeal = np.cos(place @ waves + phases).sum(axis=1)
    appeal = (appeal - appeal.mean()) / appeal.std()

    kind = rng.choice(3, num_homes, p=[0.45, 0.35, 0.2])
    area = np.array([65, 105, 150])[kind] * rng.lognormal(0, 0.2, num_homes)
    built = rng.integers(1900, 2025, num_homes)
    garden = rng.random(num_homes) < np.array([0.1, 0.7, 0.95])[kind]
    # Very old and very new homes both sell for more.
    charm = ((built - 1965) / 60) ** 2
    price = (90 + 2.1 * area + 45 * charm + 25 * garden) * np.exp(
        0.17 * appeal + rng.normal(0, 0.06, num_homes)
    )
    ids = np.array([f'H{number:05}' for number in range(1, num_homes + 1)])
    nodes = pd.DataFrame(
        {
            'id': ids,
            'kind': np.array(['flat', 'terraced', 'detached'])[kind],
            'area': area.astype(int),
            'rooms': 1 + (area / 35 + rng.random(num_homes)).astype(int),
            'built': built,
            'garden': np.where(garden, 'yes', 'no'),
            'price': price.round(1),
        }
    )
    nearest = KDTree(place).query(place, k=6)[1]
    pairs = np.stack([nearest[:, 0].repeat(5), nearest[:, 1:].ravel()], 1)
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    return nodes, pd.DataFrame(ids[pairs], columns=['source', 'target'])
