"""The accuracy benchmark's log of runs, and the tables and plot from it."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from filelock import FileLock
from matplotlib.figure import Figure

from benchmarks import output

REFERENCE = 'autogluon+cs'
CAPTION = "Right is better. Bars: a split's standard error."
KEY = ['graph', 'split', 'method']
COLUMNS = [
    *KEY,
    'metric',
    'score',
    'standard_error',
    'reported_score',
    'wall_seconds',
    'cpu_seconds',
    'threads',
]


def append_runs(log: Path, runs: list[dict]) -> None:
    with FileLock(log.with_suffix('.lock')):
        table = pd.DataFrame(runs)[COLUMNS]
        table.to_csv(log, mode='a', header=not log.exists(), index=False)


def read_runs(log: Path) -> pd.DataFrame:
    """The latest run of each method on each split of each graph."""
    with FileLock(log.with_suffix('.lock')):
        if not log.exists():
            return pd.DataFrame(columns=COLUMNS)
        return pd.read_csv(log).drop_duplicates(KEY, keep='last')


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Means over the splits that each method has run.

    A ratio of times is over the splits that AutoGluon has run too, on the
    same number of threads.
    """
    case = ['graph', 'split', 'threads']
    reference = runs.loc[runs.method == REFERENCE, [*case, 'cpu_seconds']]
    runs = runs.merge(reference, 'left', case, suffixes=('', '_reference'))
    runs['ratio'] = runs.cpu_seconds / runs.cpu_seconds_reference
    groups = runs.groupby(['graph', 'metric', 'method'], sort=False)
    return groups.agg(
        splits=('split', lambda splits: ' '.join(map(str, sorted(splits)))),
        score=('score', 'mean'),
        reported_score=('reported_score', 'mean'),
        wall_seconds=('wall_seconds', 'mean'),
        cpu_seconds=('cpu_seconds', 'mean'),
        cpu_over_autogluon=('ratio', 'mean'),
    ).reset_index()


def plot(runs: pd.DataFrame, presets: Sequence[str], path: Path) -> None:
    """A panel a graph, on the splits that all of its methods have run."""
    graphs = runs.groupby('graph', sort=False)
    columns = min(3, graphs.ngroups)
    rows = -(-graphs.ngroups // columns)
    figure = Figure((4.2 * columns, 3.2 * rows), layout='constrained')
    for place, (graph, own) in enumerate(graphs, 1):
        counts = own.split.value_counts()
        splits = sorted(counts.index[counts == counts.max()])
        methods = own[own.split.isin(splits)].groupby('method', sort=False)
        means = methods[['score', 'standard_error', 'cpu_seconds']].mean()
        axes = figure.add_subplot(rows, columns, place)
        for method, run in means.iterrows():
            axes.errorbar(
                run.score,
                f'{method} ({run.cpu_seconds:.0f} CPU s)',
                xerr=run.standard_error,
                marker='o',
                color='tab:red' if method in presets else 'tab:gray',
            )
        axes.set_title(f'{graph}, split {" ".join(map(str, splits))}')
        metric = own.metric.iloc[0]
        axes.set_xlabel(f'test {metric}')
        axes.locator_params(axis='x', nbins=4)
        axes.xaxis.set_inverted(metric == 'rmse')
        axes.invert_yaxis()
    figure.supxlabel(CAPTION, size=10)
    figure.savefig(path, dpi=90)


def write(
    log: Path,
    graphs: Sequence[str],
    peers: Sequence[str],
    presets: Sequence[str],
) -> None:
    """Writes the means, every split's row and the plot beside ``log``."""
    runs = read_runs(log)
    if runs.empty:
        raise SystemExit(f'no runs in {log}: name some --methods')
    methods = [peer + suffix for peer in peers for suffix in ('', '+cs')]
    order = [*graphs, *methods, *presets]
    ranks = {name: rank for rank, name in enumerate(order)}
    runs = runs.sort_values('split').sort_values(
        ['graph', 'method'], key=lambda names: names.map(ranks)
    )
    output.write_table(runs, log.with_name(f'{log.stem}_splits.md'))
    output.write_table(summarise(runs), log.with_suffix('.md'))
    plot(runs, presets, log.with_suffix('.png'))
