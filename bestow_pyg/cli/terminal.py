"""What commands print: results to standard output, the rest to error."""

import pandas as pd
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bestow_pyg.cli.inputs import Input
from bestow_pyg.cli.reasons import Reasons
from bestow_pyg.cli.remarks import note
from bestow_pyg.cli.scores import (
    Scores,
    figure,
    margin,
    name_metric,
    name_periods,
)
from bestow_pyg.tables.notes import WARNING, listing

# Without markup, so that a user's [brackets] and :colons: stay as typed.
results = Console(markup=False, emoji=False, highlight=False)


def show_notes(notes: list[str], verbose: bool) -> None:
    for text in notes:
        if verbose or text.startswith(WARNING):
            note(text)


def show_input(read: Input, verbose: bool) -> None:
    show_notes(read.data.notes, verbose)
    by_type: dict[str, list[str]] = {}
    for name, kind, _ in read.columns() if verbose else ():
        by_type.setdefault(kind, []).append(name)
    for kind, names in by_type.items():
        note(f'Read as {kind}: {listing(names, limit=50)}.')


def show_scores(scores: Scores, *more: tuple[str, str, str]) -> None:
    """``more`` are further rows: a title, a figure and a remark."""
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(justify='right', style='bold', no_wrap=True)
    table.add_column()
    table.add_row(scores.label, figure(scores.score), scores.source)
    if scores.error is not None:
        table.add_row('standard error', margin(scores.error), 'of that score')
    if scores.without_graph is not None:
        title, ours = f'without {scores.graph}', f'with {scores.pronoun}'
        if scores.baseline:
            title, ours = scores.baseline, 'the best baseline. The model'
        table.add_row(
            title,
            figure(scores.without_graph),
            Text(
                f'{ours}: {scores.gain}'
                + ', which is within the standard error'
                * scores.is_gain_unclear
            ),
        )
    if scores.test is not None:
        table.add_row(
            'on the test rows',
            figure(scores.test),
            f'{scores.num_test:,} rows that the fit never saw',
        )
    for row in more:
        table.add_row(*row)
    results.print()
    results.print(table)
    if scores.uncovered:
        results.print(scores.uncovered, style='yellow', soft_wrap=True)
    results.print()


def show_outcomes(scores: dict[str, float], expected: float) -> None:
    """The model's own metric comes first, beside the fit's ``expected``."""
    scores = dict(scores)
    rows, coverage = scores.pop('rows'), scores.pop('coverage', None)
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(justify='right', style='bold', no_wrap=True)
    table.add_column()
    for place, (name, score) in enumerate(scores.items()):
        remark = '' if place else f'the fit reported {figure(expected)}'
        table.add_row(name_metric(name), figure(score), remark)
    if coverage is not None:
        table.add_row('coverage', f'{coverage:.1%}', 'of the 90% intervals')
    results.print(f"\n{rows:,} of the run's predictions have an outcome.")
    results.print(table)


def show_backtest(periods: pd.DataFrame, scores: Scores) -> None:
    table = Table(box=None, header_style='dim', padding=(0, 1))
    table.add_column('backtest, from')
    for title in 'rows', scores.label, 'standard error':
        table.add_column(title, justify='right')
    for name, row in zip(
        name_periods(periods['period']), periods.itertuples(), strict=True
    ):
        table.add_row(
            name, f'{row.rows:,}', figure(row.score), margin(row.score_error)
        )
    results.print(table)
    results.print()


def show_reasons(found: list[Reasons]) -> None:
    for reasons in found:
        results.print()
        total = f'{reasons.subject} {figure(reasons.total)}'
        results.print(f'{reasons.row}: {total}', style='bold', soft_wrap=True)
        table = Table.grid(padding=(0, 2))
        table.add_column(justify='right', no_wrap=True)
        for kind, cause, value, share in reasons.lines:
            cause = f'neighbour {cause}' if kind == 'neighbour' else cause
            sign = '+' * (kind != 'base' and share >= 0)
            table.add_row(sign + figure(share), Text(cause), Text(value))
        results.print(table)
