"""The work behind ``bestow demo``."""

import copy
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from rich.table import Table
from rich.text import Text
from torch_geometric.data import Data

from bestow_pyg.cli import outputs, runs, terminal
from bestow_pyg.cli.inputs import Input
from bestow_pyg.cli.remarks import plain_warnings, remarks
from bestow_pyg.cli.scores import Scores
from bestow_pyg.datasets import generate_town
from bestow_pyg.ensemble import StackedEnsemble
from bestow_pyg.tables import read_tables
from bestow_pyg.utils.files import write_file

_TABLES = ('homes.csv', 'neighbours.csv')
_BAR_WIDTH = 28


@plain_warnings()
def run_demo(num_homes: int, out: Path | None, overwrite: bool) -> None:
    if out is not None:
        outputs.check_run_folder(out, overwrite, extra=_TABLES)
    homes, neighbours = generate_town(num_homes)
    hidden = np.arange(num_homes) % 4 == 0
    split = pd.DataFrame(
        {'id': homes['id'], 'split': np.where(hidden, 'test', 'train')}
    )
    data = read_tables(homes, neighbours, target='price', splits=split)
    show = terminal.results.print
    show(
        f'\nA generated town: {num_homes:,} homes, and {len(neighbours):,} '
        f'links between neighbours.',
        style='bold',
    )
    show(f'Columns: {", ".join(data.table)}. None says where a home is.')
    show(f'The prices of {hidden.sum():,} homes are hidden, to score on.\n')

    start = time.perf_counter()
    alone = copy.copy(data)
    alone.edge_index = data.edge_index[:, :0]
    without_graph = _fit(alone, 'without').evaluate(alone, data.test_mask)
    model = _fit(data, 'with')
    scores = Scores.of(model, read := Input(data))
    assert scores.test is not None
    guess = homes['price'][hidden] - homes['price'][~hidden].mean()
    _show_errors(
        {
            'Guessing the mean': float(np.sqrt(np.mean(guess**2))),
            'Without the graph': without_graph['rmse'],
            'With the graph': scores.test,
        }
    )
    gain = replace(
        scores, score=scores.test, without_graph=without_graph['rmse']
    ).gain
    seconds = time.perf_counter() - start
    show(
        Text.assemble(
            'The same learners make ',
            (f'{gain}', 'bold green'),
            f' with the graph. Both fits took {seconds:.0f} s.\n',
        )
    )
    if out is None:
        show('See its tables and report:  bestow demo --out demo/')
        show('Try your own:  bestow fit nodes.csv edges.csv --target NAME')
        return
    runs.save_run(model, read, out)
    homes['price'] = homes['price'].mask(hidden)
    for name, table in zip(_TABLES, (homes, neighbours), strict=True):
        write_file(out / name, table.to_csv(index=False).encode())
        show(f'Wrote {out / name}', soft_wrap=True)
    runs.save_report(model, read, scores, out, runs.Extras())
    runs.show_files(out)


def _fit(data: Data, word: str) -> StackedEnsemble:
    with remarks.status(f'Fitting {word} the graph...'):
        return StackedEnsemble(preset='fast', verbose=False).fit(data)


def _show_errors(errors: dict[str, float]) -> None:
    table = Table(box=None, header_style='dim', padding=(0, 1))
    table.add_column()
    table.add_column('RMSE', justify='right')
    table.add_column('in thousands; lower is better')
    block = '#' if terminal.results.options.ascii_only else '━'
    for name, error in errors.items():
        bar = block * round(_BAR_WIDTH * error / max(errors.values()))
        style = 'bold green' if error == min(errors.values()) else ''
        table.add_row(name, f'{error:.1f}', bar, style=style)
    terminal.results.print(table)
    terminal.results.print()
