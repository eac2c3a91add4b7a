"""What commands print: results to standard output, the rest to error."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.table import Table
from rich.text import Text
from torch_geometric.data import Data

from bestow_pyg.cli.scores import Scores, figure
from bestow_pyg.tables import TableWarning
from bestow_pyg.tables.notes import WARNING, listing

# Without markup, so that a user's [brackets] and :colons: stay as typed.
results = Console(markup=False, emoji=False, highlight=False)
remarks = Console(markup=False, emoji=False, highlight=False, stderr=True)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Shows a warning as one sentence, without the line that raised it."""
    with warnings.catch_warnings():
        # These are among the notes, which are printed in order.
        warnings.simplefilter('ignore', TableWarning)
        warnings.showwarning = lambda text, *_, **__: note(f'{WARNING}{text}')
        yield


def note(text: str) -> None:
    style = 'yellow' if text.startswith(WARNING) else 'dim'
    remarks.print(text, style=style, soft_wrap=True)


def show_input(data: Data, verbose: bool) -> None:
    for text in data.notes:
        if verbose or text.startswith(WARNING):
            note(text)
    for kind in dict.fromkeys(data.column_types.values()) if verbose else ():
        names = [n for n, its in data.column_types.items() if its == kind]
        note(f'Read as {kind}: {listing(names, limit=50)}.')


def show_scores(scores: Scores) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(justify='right', style='bold', no_wrap=True)
    table.add_column()
    table.add_row(scores.label, figure(scores.score), scores.source)
    if scores.without_graph is not None:
        table.add_row(
            'without the graph',
            figure(scores.without_graph),
            Text(f'with it: {scores.gain}'),
        )
    if scores.test is not None:
        table.add_row(
            'on the test rows',
            figure(scores.test),
            f'{scores.num_test:,} rows that the fit never saw',
        )
    results.print()
    results.print(table)
    results.print()
