"""How long a generated shop takes to read, beside plain pandas.

The peer is told the schema, and checks nothing. It reads the Parquet files and
looks up each foreign key; for labels, it groups each period's orders.
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from benchmarks.output import RESULTS, write_table
from benchmarks.stopwatch import Stopwatch
from bestow_pyg import make_labels, read_database
from bestow_pyg.datasets import generate_shop

HORIZON = pd.Timedelta(days=30)
LINKS = (
    ('orders', 'customer_id', 'customers'),
    ('orders', 'product_id', 'products'),
    ('tickets', 'customer_id', 'customers'),
)


def read_with_pandas(folder: Path) -> dict:
    frames = {path.stem: pd.read_parquet(path) for path in folder.iterdir()}
    return {
        (child, key, parent): pd.Index(frames[parent][key]).get_indexer(
            frames[child][key]
        )
        for child, key, parent in LINKS
    }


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


def label(orders: pd.DataFrame) -> pd.DataFrame:
    return make_labels(
        orders,
        by='customer_id',
        time='ordered_at',
        horizon=HORIZON,
        how='count',
    )


def cpu_seconds(function: Callable, argument: object) -> float:
    watch = Stopwatch()
    function(argument)
    return watch.read()['cpu_seconds']


def measure(num_customers: int) -> list[dict]:
    shop, rows = generate_shop(num_customers), []
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in shop.items():
            frame.to_parquet(Path(folder, f'{name}.parquet'))
        for step, ours, peer, argument in (
            ('read_database', read_database, read_with_pandas, Path(folder)),
            ('make_labels', label, label_with_pandas, shop['orders']),
        ):
            seconds = cpu_seconds(ours, argument)
            by_peer = cpu_seconds(peer, argument)
            rows.append(
                {
                    'step': step,
                    'orders': len(shop['orders']),
                    'CPU seconds': seconds,
                    'pandas': by_peer,
                    'ratio': seconds / by_peer if by_peer else None,
                }
            )
    return rows


def main(argv: Sequence[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        '--customers', type=int, nargs='+', default=[49_000, 490_000]
    )
    parser.add_argument('--out', type=Path, default=RESULTS)
    args = parser.parse_args(argv)
    table = pd.DataFrame([r for n in args.customers for r in measure(n)])
    write_table(table, args.out / 'database_reading.md')
    return table


if __name__ == '__main__':
    main()
