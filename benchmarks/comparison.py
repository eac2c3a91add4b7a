"""Runs methods on tasks, keeps a log of the results, and prints its table.

A finished run is not run again, so invocations resume and add up.
"""

import argparse
import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd
import torch
from filelock import FileLock
from threadpoolctl import threadpool_limits

from benchmarks import output

KEY = ['task', 'method', 'metric']
COLUMNS = [*KEY, 'validation', 'test', 'CPU s', 'threads', 'note']


def make_parser(
    description: str, tasks: Sequence[str], methods: Sequence[str]
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add('--tasks', nargs='+', choices=tasks, default=list(tasks))
    add(
        '--methods',
        nargs='*',
        choices=methods,
        default=list(methods),
        help='with no name, only report',
    )
    add('--threads', type=int, default=1)
    add('--again', action='store_true', help='rerun what has a result')
    add('--out', type=Path, default=output.RESULTS)
    return parser


def compare(
    name: str,
    run: Callable[[str, str], list[dict]],
    args: argparse.Namespace,
    tasks: Sequence[str],
    methods: Sequence[str],
) -> pd.DataFrame:
    """Logs what ``run(task, method)`` gives: a row for each metric.

    The table has all that the log holds, in the order of ``tasks`` and
    ``methods``.
    """
    args.out.mkdir(parents=True, exist_ok=True)
    log, threads_before = args.out / f'{name}.csv', torch.get_num_threads()
    torch.set_num_threads(args.threads)
    try:
        for task, method in itertools.product(args.tasks, args.methods):
            done = _read(log).set_index(KEY[:2]).index
            if args.again or (task, method) not in list(done):
                print(f'{task}: {method}', file=sys.stderr)
                with threadpool_limits(args.threads):
                    rows = run(task, method)
                _append(
                    log, rows, task=task, method=method, threads=args.threads
                )
        order = {name: place for place, name in enumerate([*tasks, *methods])}
        table = _read(log).sort_values(
            KEY[:2], key=lambda names: names.map(order), ignore_index=True
        )
        output.write_table(table, log.with_suffix('.md'))
    finally:
        torch.set_num_threads(threads_before)
    return table


def _read(log: Path) -> pd.DataFrame:
    with FileLock(log.with_suffix('.lock')):
        if not log.exists():
            return pd.DataFrame(columns=COLUMNS)
        return pd.read_csv(log).drop_duplicates(KEY, keep='last')


def _append(log: Path, rows: list[dict], **shared: object) -> None:
    table = pd.DataFrame(rows).assign(**shared).reindex(columns=COLUMNS)
    with FileLock(log.with_suffix('.lock')):
        table.to_csv(log, mode='a', header=not log.exists(), index=False)
