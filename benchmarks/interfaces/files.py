"""Reading files and frames, and making labels and links from them."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from scipy.spatial import KDTree

from benchmarks.interfaces.timing import Case
from bestow_pyg import make_labels, read_database, read_tables
from bestow_pyg.datasets import generate_shop

HORIZON = pd.Timedelta(days=30)
SHOP_LINKS = (
    ('orders', 'customer_id', 'customers'),
    ('orders', 'product_id', 'products'),
    ('tickets', 'customer_id', 'customers'),
)
# They place about a million orders.
SHOP_CUSTOMERS = 49_000
_READERS = {'csv': pyarrow.csv.read_csv, 'parquet': pyarrow.parquet.read_table}


def write(frames: dict[str, pd.DataFrame], folder: Path, kind: str) -> Path:
    """Writes a ``'csv'`` or ``'parquet'`` file for each, in a new folder."""
    folder.mkdir()
    for name, frame in frames.items():
        getattr(frame, f'to_{kind}')(folder / f'{name}.{kind}', index=False)
    return folder


def homes(count: int, has_text_ids: bool = False) -> dict[str, pd.DataFrame]:
    """A node table, and five edges for each node."""
    rng = np.random.default_rng(0)
    ids = pd.Series(rng.permutation(count))
    if has_text_ids:
        ids = 'home-' + ids.astype(str)
    area = rng.integers(20, 300, count)
    nodes = {
        'id': ids,
        'kind': rng.choice(['flat', 'terraced', 'detached'], count),
        'area': area,
        'slope': rng.random(count).round(4),
        'price': (area * rng.lognormal(1, 0.5, count)).round(1),
    }
    edges = {
        end: ids.array[rng.integers(count, size=5 * count)]
        for end in ('source', 'target')
    }
    return {'nodes': pd.DataFrame(nodes), 'edges': pd.DataFrame(edges)}


def read_with_arrow(folder: Path) -> dict[str, pa.Table]:
    return {x.stem: _READERS[x.suffix[1:]](x) for x in folder.iterdir()}


def find_ends(folder: Path) -> list[pa.ChunkedArray]:
    tables = read_with_arrow(folder)
    ids = tables['nodes']['id']
    return [pc.index_in(end, ids) for end in tables['edges'].columns]


def find_parents(read: Callable[[], dict[str, pa.Table]]) -> dict:
    """Reads the shop's tables, and looks up each foreign key."""
    tables = read()
    return {
        (child, key, parent): pc.index_in(
            tables[child][key], tables[parent][key]
        )
        for child, key, parent in SHOP_LINKS
    }


def graph(size: float, folder: Path) -> Iterator[Case]:
    count = round(500_000 * size)
    for kind, ids in ('csv', 'whole'), ('csv', 'text'), ('parquet', 'whole'):
        own = write(homes(count, ids == 'text'), folder / (kind + ids), kind)
        paths = own / f'nodes.{kind}', own / f'edges.{kind}'
        yield Case(
            f'read_tables, {kind}, {ids} ids',
            f'{count:,} nodes, {5 * count:,} edges',
            partial(read_tables, *paths, target='price'),
            {'pyarrow': partial(find_ends, own)},
        )


def database(size: float, folder: Path) -> Iterator[Case]:
    shop = generate_shop(round(SHOP_CUSTOMERS * size))
    for kind in _READERS:
        own = write(shop, folder / kind, kind)
        yield Case(
            f'read_database, {kind}',
            f'{len(shop["orders"]):,} orders',
            partial(read_database, own),
            {'pyarrow': partial(find_parents, partial(read_with_arrow, own))},
        )


def linked_tables(count: int, rows: int = 100) -> dict[str, pd.DataFrame]:
    """A tree of tables. A column of codes in each might link to any other."""
    rng, tables = np.random.default_rng(0), {}
    for place in range(count):
        columns = {
            'id': [f'r{place}-{x}' if place % 2 else x for x in range(rows)],
            'amount': rng.random(rows).round(2),
            'state': rng.choice(['open', 'shut', 'held'], rows),
            f'batch{place}_id': rng.integers(20, size=rows),
        }
        if place:
            name = f'part{rng.integers(place)}'
            columns[f'{name}_id'] = rng.choice(tables[name]['id'], rows)
        tables[f'part{place}'] = pd.DataFrame(columns)
    return tables


def many_tables(size: float, folder: Path) -> Iterator[Case]:
    few = max(2, round(40 * size))
    small, large = (
        write(linked_tables(count), folder / str(count), 'csv')
        for count in (few, 10 * few)
    )
    yield Case(
        'read_database, many tables',
        f'{10 * few} tables',
        partial(read_database, large),
        {'a tenth of them': partial(read_database, small)},
    )


def label(orders: pd.DataFrame) -> pd.DataFrame:
    return make_labels(
        orders,
        by='customer_id',
        time='ordered_at',
        horizon=HORIZON,
        how='count',
    )


def label_with_pandas(orders: pd.DataFrame) -> pd.Series:
    when, counts = orders['ordered_at'], {}
    first = when.groupby(orders['customer_id']).min()
    time = when.max() - HORIZON
    while time >= first.min():
        window = orders['customer_id'][
            (when > time) & (when <= time + HORIZON)
        ]
        seen = first.index[first <= time]
        counts[time] = window.value_counts().reindex(seen, fill_value=0)
        time -= HORIZON
    return pd.concat(counts)


def labels(size: float, folder: Path) -> Iterator[Case]:
    orders = generate_shop(round(SHOP_CUSTOMERS * size))['orders']
    yield Case(
        'make_labels',
        f'{len(orders):,} orders',
        partial(label, orders),
        {'pandas': partial(label_with_pandas, orders)},
    )


def nearest(size: float, folder: Path) -> Iterator[Case]:
    places = np.random.default_rng(0).random((round(200_000 * size), 2))
    nodes = pd.DataFrame(places, columns=['a', 'b'])
    yield Case(
        'link_nearest',
        f'{len(nodes):,} rows',
        partial(read_tables, nodes, link_nearest=['a', 'b']),
        {'SciPy': lambda: KDTree(places).query(places, 11)},
    )


def shared_values(size: float, folder: Path) -> Iterator[Case]:
    nodes = homes(count := round(500_000 * size))['nodes']
    nodes['street'] = np.random.default_rng(0).integers(count // 5, size=count)
    rows = nodes[['id', 'street']]
    yield Case(
        'link_by',
        f'{count:,} rows',
        partial(read_tables, nodes, target='price', link_by='street'),
        {'a join in pandas': partial(rows.merge, rows, on='street')},
    )


def formats(size: float, folder: Path) -> Iterator[Case]:
    """Those that are slow to write are a twenty-fifth as large."""
    nodes, edges = homes(count := round(20_000 * size)).values()
    network = networkx.from_pandas_edgelist(edges)
    network.add_nodes_from(nodes.set_index('id').to_dict('index').items())
    networkx.write_graphml(network, path := folder / 'homes.graphml')
    yield Case(
        'read_tables, GraphML',
        f'{count:,} nodes, {len(edges):,} edges',
        partial(read_tables, path, target='price'),
        {'NetworkX': partial(networkx.read_graphml, path)},
    )
    if find_spec('python_calamine') and find_spec('openpyxl'):
        nodes.to_excel(path := folder / 'homes.xlsx', index=False)
        yield Case(
            'read_tables, Excel',
            f'{count:,} rows',
            partial(read_tables, path, target='price'),
            {'calamine': partial(pd.read_excel, path, engine='calamine')},
        )
    if find_spec('deltalake'):
        delta, nodes = import_module('deltalake'), homes(25 * count)['nodes']
        delta.write_deltalake(path := folder / 'delta', nodes)
        yield Case(
            'read_tables, Delta',
            f'{len(nodes):,} rows',
            partial(read_tables, path, target='price'),
            {'deltalake': lambda: delta.DeltaTable(path).to_pandas()},
        )


STEPS = {
    step.__name__: step
    for step in (
        *(graph, database, formats, many_tables),
        *(labels, nearest, shared_values),
    )
}
