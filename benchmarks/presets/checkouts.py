"""The default preset beside that of another checkout, in one run.

Each checkout has one process and one thread. They take turns, after a small
fit that loads the kernels, so that other load weighs on both alike. A ratio is
ours over theirs. An error is an RMSE or MAE, or what another score lacks of 1.
"""

# The package is imported only in the workers, each from its own checkout.
import argparse
import importlib
import multiprocessing
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from benchmarks import output

HERE = Path(__file__).resolve().parents[2]
SUITES = 'graphs', 'typed', 'dated'
TINY = 'ring'


def _load_package(checkout: Path) -> None:
    sys.path.insert(0, str(checkout))
    importlib.import_module('bestow_pyg')
    sys.path[0] = str(HERE)
    torch.set_num_threads(1)
    threadpool_limits(1)
    _run('graphs', TINY)
    _run('dated', 'coins_with_time')


def _list_tasks(suite: str) -> list[str]:
    from benchmarks import accuracy, timed, typed

    tasks = accuracy.GRAPHS, typed.TASKS, timed.TASKS
    return [*tasks[SUITES.index(suite)]]


def _run(suite: str, task: str) -> list[dict]:
    from benchmarks import accuracy, graphs, timed, typed

    if suite != 'graphs':
        return (typed if suite == 'typed' else timed).run(task, 'default', 1)
    if task == TINY:
        data, metric = accuracy.tiny_graph('rmse', 1024), 'rmse'
    else:
        data, metric = graphs.load(task), graphs.describe(task)['metric']
    found = accuracy.run_preset('default', data, metric, 1)
    row = {'validation': found['reported_score'], 'test': found['score']}
    row |= {'s.e.': found['standard_error'], 'CPU s': found['cpu_seconds']}
    return [{'metric': metric, **row}]


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """Each task's seconds and ratio of errors, and then all tasks'."""
    runs = runs.dropna(subset='CPU s').set_index('task')
    is_error = runs.metric.isin(['rmse', 'mae'])
    runs['error'] = runs.test.where(is_error, 1 - runs.test)
    ours, theirs = (runs[runs.checkout == x] for x in ('ours', 'theirs'))
    table = pd.DataFrame({'ours': ours['CPU s'], 'theirs': theirs['CPU s']})
    table.loc['all'] = table.sum()
    table['time ratio'] = table.ours / table.theirs
    table['error ratio'] = ours.error / theirs.error
    table.loc['all', 'error ratio'] = table['error ratio'].mean()
    return table.reset_index()


def main(argv: Sequence[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('checkout', type=Path, help='as from git worktree add')
    parser.add_argument('--suite', choices=SUITES, default='graphs')
    parser.add_argument('--tasks', nargs='+', help='default: all')
    parser.add_argument('--out', type=Path, default=output.RESULTS)
    args = parser.parse_args(argv)
    if not (args.checkout / 'bestow_pyg').is_dir():
        parser.error(f'{args.checkout} has no folder bestow_pyg')
    args.out.mkdir(parents=True, exist_ok=True)
    log, rows = args.out / f'checkouts_{args.suite}.csv', []
    spawn = multiprocessing.get_context('spawn')
    with (
        ProcessPoolExecutor(1, spawn, _load_package, (HERE,)) as ours,
        ProcessPoolExecutor(
            1, spawn, _load_package, (args.checkout,)
        ) as other,
    ):
        for task in (
            args.tasks or ours.submit(_list_tasks, args.suite).result()
        ):
            for name, worker in ('ours', ours), ('theirs', other):
                found = worker.submit(_run, args.suite, task).result()
                rows += [{'task': task, 'checkout': name, **x} for x in found]
                pd.DataFrame(rows).to_csv(log, index=False)
    table = summarise(pd.DataFrame(rows))
    output.write_table(table, log.with_suffix('.md'))
    return table


if __name__ == '__main__':
    main()
