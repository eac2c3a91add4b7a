"""CPU seconds, peak memory and score of the 'fast' preset on large databases.

company  20 tables and 5 million rows, a tenth of them to predict; no time.
shop     10 million dated orders, and 100,000 labels from make_labels: will a
         customer order in the next 30 days? The last period is the test.
shuffled The same, with the orders in random order, and a memory_limit of 80
         bytes for each.

Each is written as Parquet files, then read and fitted in a fresh process.
The peak is that process's private memory, with the interpreter. A tiny fit
comes first, so that no phase is charged for compiling. Each run is appended
to ``database_scale.csv`` under ``--out``, and is not run again.
"""

import argparse
import itertools
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits
from torch_geometric.data import HeteroData

from benchmarks import output
from benchmarks.scale import company
from benchmarks.stopwatch import Stopwatch, peak_memory, private_bytes
from bestow_pyg import StackedEnsemble, make_labels, read_database
from bestow_pyg.datasets import generate_shop
from bestow_pyg.stacking.runtime.deadline import Deadline

TASKS = ('company', 'shop', 'shuffled')
PHASES = ('preparing', 'layers', 'selection', 'refitting', 'prediction')
KEY = ['task', 'scale']
SHOP_CUSTOMERS = 490_000
SHOP_LABELS = 100_000
PERIODS = 10
HORIZON = pd.Timedelta(days=30)
LIMIT_PER_ORDER = 80
WARM_UP_SCALE = 0.002


def labelled_shop(scale: float) -> dict[str, pd.DataFrame]:
    """Each period labels a sample of the customers who have joined by then."""
    shop = generate_shop(round(SHOP_CUSTOMERS * scale))
    customers, end = shop['customers'], shop['orders']['ordered_at'].max()
    times = pd.date_range(end=end - HORIZON, periods=PERIODS, freq=HORIZON)
    at = [
        customers.loc[customers['joined_at'] <= time, ['customer_id']]
        .sample(round(SHOP_LABELS * scale / PERIODS), random_state=seed)
        .assign(ordered_at=time)
        for seed, time in enumerate(times)
    ]
    labels = make_labels(
        shop['orders'],
        by='customer_id',
        time='ordered_at',
        horizon=HORIZON,
        at=pd.concat(at, ignore_index=True),
    )
    is_last = labels['ordered_at'] == times[-1]
    labels['split'] = np.where(is_last, 'test', 'train')
    return shop | {'labels': labels}


def write(task: str, scale: float, folder: Path) -> int:
    """Writes the task's tables, and counts their rows."""
    frames = (company.generate if task == 'company' else labelled_shop)(scale)
    if task == 'shuffled':
        frames['orders'] = frames['orders'].sample(
            frac=1, random_state=0, ignore_index=True
        )
    folder.mkdir()
    for name, frame in frames.items():
        frame.to_parquet(folder / f'{name}.parquet')
    return sum(map(len, frames.values()))


def read(task: str, folder: Path) -> HeteroData:
    if task != 'company':
        return read_database(folder, target='label', split='split')
    return read_database(
        folder, target=company.TARGET, split='split', schema=company.schema()
    )


def measure(task: str, folder: Path, threads: int = 1) -> dict:
    ends, memory, lap = {}, {}, Deadline.lap

    def lap_in_cpu_seconds(deadline: Deadline, phase: str) -> None:
        ends[phase] = watch.read()['cpu_seconds']
        lap(deadline, phase)

    model = StackedEnsemble(
        preset='fast', device='cpu', n_jobs=threads, verbose=False
    )
    resident, watch = private_bytes(), Stopwatch()
    with (
        peak_memory(memory, torch.device('cpu')),
        mock.patch.object(Deadline, 'lap', lap_in_cpu_seconds),
    ):
        data = read(task, folder)
        ends['reading'] = watch.read()['cpu_seconds']
        if task == 'shuffled':
            model.memory_limit = LIMIT_PER_ORDER * data['orders'].num_nodes
        model.fit(data)
    total = watch.read()['cpu_seconds']
    if model.failures_:
        raise RuntimeError(f'Part of the stack failed: {model.failures_}')
    spent = dict(zip(ends, np.diff([0, *ends.values()]), strict=True))
    rows = data[company.PREDICTED if task == 'company' else 'labels']
    test = rows.test_mask
    return {
        **{f'{x} s': spent.get(x, 0.0) for x in ('reading', *PHASES)},
        'CPU s': total,
        'peak GiB': resident / 2**30 + memory['peak MiB'] / 2**10,
        'validation AUC': model.score_,
        'test AUC': roc_auc_score(
            rows.y[test], model.predict_proba()[test, 1]
        ),
        'threads': threads,
    }


def _warm_up_and_measure(task: str, root: Path, threads: int) -> dict:
    torch.set_num_threads(threads)
    with threadpool_limits(threads):
        measure(task, root / 'tiny', threads)
        return measure(task, root / 'full', threads)


def run(task: str, scale: float, threads: int) -> dict:
    spawn = multiprocessing.get_context('spawn')
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(1, spawn) as fresh,
    ):
        root = Path(name)
        write(task, WARM_UP_SCALE, root / 'tiny')
        rows = write(task, scale, root / 'full')
        found = fresh.submit(_warm_up_and_measure, task, root, threads)
        return {'task': task, 'scale': scale, 'rows': rows, **found.result()}


def _read_log(log: Path) -> pd.DataFrame:
    if not log.exists():
        return pd.DataFrame(columns=KEY)
    return pd.read_csv(log).drop_duplicates(KEY, keep='last').sort_values(KEY)


def main(argv: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add('--tasks', nargs='*', choices=TASKS, default=TASKS)
    add('--scale', nargs='+', type=float, default=[0.1, 1.0])
    add('--threads', type=int, default=1)
    add('--again', action='store_true', help='rerun what has a result')
    add('--out', type=Path, default=output.RESULTS)
    args = parser.parse_args(argv)
    if min(args.scale) < WARM_UP_SCALE:
        parser.error(f'--scale must be {WARM_UP_SCALE} or more')
    args.out.mkdir(parents=True, exist_ok=True)
    log = args.out / 'database_scale.csv'
    for task, scale in itertools.product(args.tasks, args.scale):
        if (
            args.again
            or [task, scale] not in _read_log(log)[KEY].values.tolist()
        ):
            row = pd.DataFrame([run(task, scale, args.threads)])
            row.to_csv(log, mode='a', header=not log.exists(), index=False)
    table = _read_log(log)
    output.write_table(table, log.with_suffix('.md'))
    return table


if __name__ == '__main__':
    main()
