"""The work behind ``bestow demo shop``."""

import shlex
from pathlib import Path

import pandas as pd
from rich.table import Table

from bestow_pyg.cli import outputs, runs, terminal
from bestow_pyg.cli.remarks import plain_warnings, remarks
from bestow_pyg.cli.scores import Scores
from bestow_pyg.cli.sources import read_for_fit
from bestow_pyg.datasets import generate_shop
from bestow_pyg.ensemble import StackedEnsemble
from bestow_pyg.tables import EventLabels
from bestow_pyg.utils.files import write_file

_TABLES = 'tables'
_DAYS = 30
_LABELS = EventLabels(
    'orders', by='customer_id', horizon=f'{_DAYS}D', how='none'
)
_NUM_SHOWN = 5


@plain_warnings()
def run_shop_demo(num_customers: int, out: Path, overwrite: bool) -> None:
    outputs.check_run_folder(out, overwrite, extra=[_TABLES])
    shop, folder = generate_shop(num_customers), out / _TABLES
    for name, table in shop.items():
        content = table.to_csv(index=False).encode()
        write_file(folder / f'{name}.csv', content)
    show = terminal.results.print
    sizes = ', '.join(f'{len(table):,} {name}' for name, table in shop.items())
    show(f'\nA generated shop: {sizes}.', style='bold')
    show(f'Which customers will order nothing in the next {_DAYS} days?\n')
    show(
        f'  bestow fit {shlex.quote(str(folder))} --events orders --by '
        f'customer_id --horizon {_LABELS.horizon} --how none \\\n'
        f'    --preset fast --learners lightgbm --num-layers 1 --num-folds 3',
        soft_wrap=True,
    )

    read = read_for_fit({'nodes': str(folder)}, labels=_LABELS)
    terminal.show_input(read, verbose=False)
    model = StackedEnsemble(
        ['lightgbm'],
        preset='fast',
        num_layers=1,
        num_folds=3,
        verbose=False,
    )
    with remarks.status('Fitting...'):
        model.fit(read.data)
    runs.save_run(model, read, out)
    scores = Scores.of(model, read)
    terminal.show_scores(scores)
    _show_leavers(model.predict_table(), shop['orders'])
    with remarks.status('Backtesting, and measuring importance...'):
        runs.save_report(model, read, scores, out, runs.Extras(backtest=3))
    runs.show_files(out)


def _show_leavers(predictions: pd.DataFrame, orders: pd.DataFrame) -> None:
    """Prints the recent customers who are most likely to leave."""
    last = orders.groupby('customer_id')['ordered_at'].max()
    rows = predictions.astype({'customer_id': int}).join(last, 'customer_id')
    rows['days'] = (rows['as_of'] - rows['ordered_at']).dt.days
    rows = rows[rows['days'] < _DAYS].nlargest(_NUM_SHOWN, 'probability_1')
    table = Table(box=None, header_style='dim', padding=(0, 1))
    for title in 'customer', 'days since an order', 'chance of no order':
        table.add_column(title, justify='right')
    for row in rows.itertuples():
        table.add_row(
            f'{row.customer_id}', f'{row.days}', f'{row.probability_1:.0%}'
        )
    terminal.results.print(
        f'Most at risk, of those who ordered in the last {_DAYS} days:'
    )
    terminal.results.print(table)
    terminal.results.print()
