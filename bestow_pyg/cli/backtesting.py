"""The backtest of a dated fit, which is skipped if it would take too long."""

import math
import warnings

import pandas as pd
from sklearn.base import clone

from bestow_pyg.cli import terminal
from bestow_pyg.cli.inputs import Input
from bestow_pyg.ensemble import StackedEnsemble
from bestow_pyg.tables.notes import WARNING, count

DEFAULT_PERIODS = 3
MAX_DEFAULT_SECONDS = 300


def run_backtest(
    model: StackedEnsemble, read: Input, periods: int | None
) -> tuple[pd.DataFrame | None, list[str]]:
    """The scores by period, if any, and notes that say why there are none.

    Args:
        periods: Each gets a fit of its own. By default a few share one quick
            fit, if there is time for it.
    """
    if periods == 0 or (periods is None and not model.fitted_.is_dated):
        return None, []
    refit = clone(model).set_params(verbose=False)
    is_asked = periods is not None
    if periods is None:
        seconds = sum(model.fitted_.summary.phase_seconds.values())
        spare = (model.time_limit or math.inf) - seconds
        rows = read.rows
        num_times = len(rows.time[rows.train_mask].unique())
        # Two times come before the first period.
        periods = min(DEFAULT_PERIODS, num_times - 2)
        if periods < 2:
            return None, ['There are too few times for a backtest.']
        if seconds > min(spare, MAX_DEFAULT_SECONDS):
            return None, [
                f'No backtest was run, as it would fit again, for up to '
                f'{seconds:,.0f} s. To run one, pass --backtest {periods}.'
            ]
        if model.time_limit:
            refit.time_limit = spare
        if model.learners is None and model.preset in ('default', 'best'):
            refit.preset = 'fast'
    notes = []
    if not is_asked:
        own = '' if refit.preset == model.preset else " with the preset 'fast'"
        notes.append(
            f'The backtest is of one fit{own}, on the labels known before '
            f'its first period. --backtest {periods} fits this model again '
            f'for each period, and --backtest 0 skips it.'
        )
    elif model.verbose:
        terminal.note(
            f'Backtest: fitting again for {count(periods, "period")}.'
        )
    try:
        with warnings.catch_warnings():
            # Each fit would repeat the first one's.
            warnings.simplefilter('ignore')
            table = refit.backtest(read.data, periods, refit=is_asked)
    except (ValueError, MemoryError, TimeoutError) as error:
        return None, [f'{WARNING * is_asked}No backtest was run: {error}']
    return table, notes
