"""Scores and CPU time on dated databases, beside featuretools and LightGBM.

Each run is appended to ``timed.csv`` under ``--out``, and is not run again.
Seconds cover all tuning and predicting, but not reading the files. A rolling
task replays each label from when it is known. A frozen one reads no test
label, and no other row dated after 2010-01-01.

default       StackedEnsemble(), with the task's metric.
fast          The same, with preset='fast'.
refit         The default, and then model.refit on the training and validation
              rows, as the peers do. It runs only when named.
lightgbm      A row's own columns, hour and weekday, and its parents' and
              grandparents' columns and identities. The validation metric
              picks the round, and 4, 15 or 63 leaves. The test rows are
              answered by a refit on the training and validation rows.
featuretools  The same, with aggregates to depth 2 at each row's cut-off time:
              count, mean, min, max, last and time since last. Labels and
              other late columns are under a secondary time index. Past 600
              cut-off times it uses `approximate`, and past 200,000 rows only
              count and mean; the note says so.
histories     No score: our seconds to choose and build the path columns of
              every row, and how many times longer calculate_feature_matrix
              takes on the labelled rows. Imports and compiling are left out.

featuretools needs pandas 2, so it has an environment of its own:

    python -m venv ft
    ft/bin/pip install featuretools 'pandas<2.3' 'setuptools<80' pyarrow
    python -m benchmarks.timed --featuretools-python ft/bin/python
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from torch_geometric.data import Data, HeteroData

from benchmarks import comparison, databases
from benchmarks.peers.synthesis import synthesise
from benchmarks.peers.timed_task import TimedTask
from benchmarks.stopwatch import Stopwatch
from bestow_pyg import StackedEnsemble, Table, read_tables

METHODS = ('default', 'fast', 'featuretools', 'lightgbm', 'refit', 'histories')
SCORES = {'roc_auc': metrics.roc_auc_score, 'mae': metrics.mean_absolute_error}
# With 1,500 rows to validate, the standard error of an AUC is 0.015.
NUM_FLIPS = 10_000


@dataclass(frozen=True)
class Case:
    """One task: its tables for the peers, and how we read them."""

    tables: dict[str, Table]
    predicted: str
    target: str
    metric: str
    replays: bool
    read: Callable[[], Data | HeteroData]
    has_peers: bool = True

    def for_peers(self) -> TimedTask:
        return TimedTask.from_tables(
            self.tables, self.predicted, self.target, self.metric, self.replays
        )

    def score(self, part: str, prediction: np.ndarray) -> float:
        rows = self.tables[self.predicted].source
        scored = rows['split'].isin([part]).to_numpy()
        y = rows[self.target][scored].to_numpy(float)
        return SCORES[self.metric](y, prediction[scored])


def real(name: str, task: str, protocol: databases.Protocol) -> Case:
    found = databases.describe_task(name, task)
    return Case(
        databases.tables(name, task, protocol),
        found['predicted'],
        found['targets'][0],
        found['metric'],
        protocol == 'rolling',
        partial(databases.load, name, task, protocol),
    )


def coin_flips(declares_time: bool, size: int = NUM_FLIPS) -> Case:
    """Fair flips, each with its user's previous outcome as a column.

    We get the labels of the first three quarters, with no validation mask.
    """
    rng = np.random.default_rng(0)
    users = pd.DataFrame({'user': range(size // 3)})
    flips = pd.DataFrame(
        {
            'id': range(size),
            'user': rng.integers(len(users), size=size),
            'day': pd.date_range('2024', periods=size, freq='h'),
            'heads': rng.integers(2, size=size),
        }
    )
    flips['previous'] = flips.groupby('user')['heads'].shift()
    part = np.digitize(flips['id'] / size, [0.6, 0.75])
    read = partial(
        read_tables,
        flips.assign(heads=flips['heads'].where(part < 2)),
        target='heads',
        link_by=['user'],
        drop=['user'],
        time='day' if declares_time else None,
    )
    flips['split'] = np.array(['train', 'val', 'test'])[part]
    tables = {
        'users': Table(users, key='user'),
        'flips': Table(flips, key='id', time='day', links={'user': 'users'}),
    }
    return Case(
        tables, 'flips', 'heads', 'roc_auc', False, read, declares_time
    )


TASKS: dict[str, Callable[[], Case]] = {
    'nycflights13': partial(real, 'nycflights13', 'arrival_delay', 'rolling'),
    **{
        f'f1_{task}_{protocol}': partial(
            real, 'rel_f1', f'driver-{task}', protocol
        )
        for protocol in ('rolling', 'frozen')
        for task in ('dnf', 'top3', 'position')
    },
    **{
        f'bitcoin_{task}': partial(real, 'bitcoin_otc', task, 'rolling')
        for task in ('rating_negative', 'user_distrusted')
    },
    'coins_with_time': partial(coin_flips, True),
    'coins_without_time': partial(coin_flips, False),
}


def run_ours(case: Case, threads: int, method: str) -> dict:
    data, watch = case.read(), Stopwatch()
    preset = 'fast' if method == 'fast' else 'default'
    model = StackedEnsemble(
        preset=preset, metric=case.metric, n_jobs=threads, verbose=False
    )
    model.fit(data)
    if method == 'refit':
        model.refit(data)
    replayed = data if case.replays else None
    if case.metric == 'mae':
        prediction = model.predict(replayed)
    else:
        prediction = model.predict_proba(replayed)[:, 1]
    # A link by value adds hidden nodes after the rows.
    size = len(case.tables[case.predicted].source)
    return {
        'CPU s': watch.read()['cpu_seconds'],
        'validation': model.score_,
        'test': case.score('test', prediction.numpy()[:size]),
        'note': ''.join(f'{name} failed. ' for name in model.failures_),
    }


def run_peer(case: Case, threads: int, python: Path | None) -> dict:
    """LightGBM, on featuretools' columns too if it has a ``python``."""
    task = case.for_peers()
    found = synthesise(task, python) if python else None
    watch = Stopwatch()
    x = task.joined()
    if found:
        x = pd.concat([x, found.columns], axis=1)
    prediction = task.boost(x, threads)
    return {
        'CPU s': watch.read()['cpu_seconds'] + (found.seconds if found else 0),
        'validation': case.score('val', prediction),
        'test': case.score('test', prediction),
        'note': f'{x.shape[1]} columns' + (f', {found.note}' if found else ''),
    }


def time_histories(case: Case, python: Path) -> dict:
    # It reads our internals, which another checkout may lack.
    from benchmarks import histories

    data = case.read()
    histories.build(data)  # Compiles the kernels.
    watch = Stopwatch()
    width = sum(block.width for block in histories.build(data))
    seconds = watch.read()['cpu_seconds']
    peer = synthesise(case.for_peers(), python)
    return {
        'metric': 'times as fast',
        'test': peer.matrix_seconds / seconds,
        'CPU s': seconds,
        'note': f'{width} columns; featuretools made {peer.columns.shape[1]} '
        f'in {peer.matrix_seconds:.1f} s, {peer.note}',
    }


def run(
    task: str, method: str, threads: int = 1, python: Path | None = None
) -> list[dict]:
    case = TASKS[task]()
    if method in ('default', 'fast', 'refit'):
        result = run_ours(case, threads, method)
    elif not case.has_peers:
        return []
    elif method == 'histories':
        result = time_histories(case, python)
    else:
        result = run_peer(
            case, threads, None if method == 'lightgbm' else python
        )
    return [{'metric': case.metric} | result]


def main(argv: list[str] | None = None) -> pd.DataFrame:
    parser = comparison.make_parser(__doc__, TASKS, METHODS)
    parser.add_argument('--featuretools-python', type=Path)
    parser.set_defaults(methods=METHODS[:4])
    args = parser.parse_args(argv)
    python = args.featuretools_python
    if python is None and {'featuretools', 'histories'} & {*args.methods}:
        parser.error(
            'featuretools and histories need --featuretools-python. Pass it, '
            'or choose other --methods.'
        )
    runner = partial(run, threads=args.threads, python=python)
    return comparison.compare('timed', runner, args, TASKS, METHODS)


if __name__ == '__main__':
    main()
