"""Whether tables as people have them score as the clean ones do.

Fits county from clean files and from a European spreadsheet export, and
house with its edges and with ``link_nearest``.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import bestow_pyg
from benchmarks import graphs
from benchmarks.output import RESULTS, write_table
from bestow_pyg.datasets import generate_town

PLACE = ['Latitude', 'Longitude']


def export_european(folder: Path, out: Path) -> dict[str, Path]:
    """Saves a graph's three files as a German Excel would, with text ids."""
    paths = {}
    for name in ('nodes', 'edges', 'splits'):
        table = pd.read_csv(folder / f'{name}.csv', dtype=str)
        for column in table:
            if column in ('id', 'source', 'target'):
                table[column] = 'Größe-' + table[column].str.zfill(4)
            elif table[column].dropna().str.fullmatch(r'[-\d.]+').all():
                table[column] = table[column].map(_german, na_action='ignore')
        blank = ';' * (table.shape[1] - 1) + '\r\n'
        text = table.rename(columns=str.upper).to_csv(
            sep=';', index=False, lineterminator='\r\n'
        )
        paths[name] = out / f'{name}.csv'
        paths[name].write_bytes(
            f'Übersicht, Stand Mai{blank}{blank}{text}{blank}'.encode('cp1252')
        )
    return paths


def _german(number: str) -> str:
    grouped = f'{float(number):,}'.removesuffix('.0')
    return grouped.translate(str.maketrans(',.', '.,'))


def score(preset: str, **tables: object) -> float:
    data = bestow_pyg.read_tables(**tables, split='split0')
    model = bestow_pyg.StackedEnsemble(preset=preset, verbose=False)
    return model.fit(data).evaluate(data, data.test_mask)['rmse']


def files(folder: Path) -> dict[str, Path]:
    return {n: folder / f'{n}.csv' for n in ('nodes', 'edges', 'splits')}


def compare_export(folder: Path, target: str, preset: str) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        return [
            score(preset, **tables, target=target)
            for tables in (
                files(folder),
                export_european(folder, Path(scratch)),
            )
        ]


def compare_links(
    folder: Path, target: str, census: pd.DataFrame, preset: str
) -> list[float]:
    nodes = pd.read_csv(folder / 'nodes.csv')
    if len(census) != len(nodes) or not np.allclose(
        census[target], nodes[target]
    ):
        raise ValueError(
            f'The coordinates do not follow the rows of {folder}.'
        )
    with_edges = score(preset, **files(folder), target=target)
    # Dropped, so that both fits learn from the same columns.
    linked = score(
        preset,
        nodes=nodes.join(census[PLACE]),
        splits=folder / 'splits.csv',
        target=target,
        link_nearest=PLACE,
        drop=PLACE,
    )
    return [with_edges, linked]


def load_census(path: Path | None) -> pd.DataFrame:
    """California Housing with its coordinates, which house leaves out."""
    if path is not None:
        return pd.read_csv(path)
    from sklearn.datasets import fetch_california_housing

    return fetch_california_housing(as_frame=True).frame


def write_tiny(folder: Path) -> pd.DataFrame:
    """Writes a small graph, and returns made-up coordinates for it."""
    nodes, edges = generate_town(100)
    parts = np.resize(['train', 'train', 'val', 'test'], len(nodes))
    splits = nodes[['id']].assign(split0=parts)
    for path, table in zip(
        files(folder).values(), (nodes, edges, splits), strict=True
    ):
        table.to_csv(path, index=False)
    place = np.random.default_rng(0).random((len(nodes), 2))
    return nodes.join(pd.DataFrame(place, columns=PLACE))


def main(argv: Sequence[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--preset', default='default')
    parser.add_argument(
        '--coordinates',
        type=Path,
        help="scikit-learn's California Housing as a CSV; else it is fetched",
    )
    parser.add_argument('--tiny', action='store_true')
    parser.add_argument('--out', type=Path, default=RESULTS)
    args = parser.parse_args(argv)

    if args.tiny:
        with tempfile.TemporaryDirectory() as scratch:
            census = write_tiny(town := Path(scratch))
            export = compare_export(town, 'price', 'fast')
            links = compare_links(town, 'price', census, 'fast')
    else:
        census = load_census(args.coordinates)
        county, house = graphs.ROOT / 'county', graphs.ROOT / 'house'
        export = compare_export(county, 'UnemploymentRate', args.preset)
        links = compare_links(house, 'MedHouseVal', census, args.preset)
    table = pd.DataFrame(
        [
            ['European export', 'clean files', *export],
            ['link_nearest', 'the edge file', *links],
        ],
        columns=['case', 'against', 'its test RMSE', 'test RMSE'],
    )
    write_table(table, args.out / 'exports.md')
    return table


if __name__ == '__main__':
    main()
