"""Large graphs within a memory limit, and on a cluster of two workers.

    python -m benchmarks.scale.graphs [--runs products-3GiB] [--scale 0.1]

Each run maps a generated graph from files, in a fresh process with one
thread. It fits the default preset, and predicts the test nodes. Memory is the
peak of the process's private memory, so the page cache is left out.
"""

import argparse
import hashlib
import multiprocessing
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data

from benchmarks import output, synthetic
from benchmarks.ogb_node import make_preset, scaled_size_rules
from benchmarks.stopwatch import Stopwatch, private_bytes, sampled
from bestow_pyg import StackedEnsemble
from bestow_pyg.utils.workspace.folder import default_parent

GIB = 2**30
_PARTS = 'x', 'edge_index', 'y', 'train_mask', 'val_mask', 'test_mask'


class Run(NamedTuple):
    """One fit.

    Attributes:
        kills_at: The unit of work during which a worker is killed.
        reloads: Whether the model is then saved, loaded and used.
    """

    graph: str
    scale: float
    limit_gib: float | None = None
    workers: int = 0
    kills_at: int | None = None
    reloads: bool = False


RUNS = {
    'products': Run('products', 1),
    'products-3GiB': Run('products', 1, 3, reloads=True),
    'papers-200th': Run('papers100M', 0.005, 0.7),
    'papers-20th': Run('papers100M', 0.05, 7),
    'alone': Run('products', 0.2),
    'two-workers': Run('products', 0.2, workers=2),
    'one-killed': Run('products', 0.2, workers=2, kills_at=40),
}


def write_graph(run: Run, folder: Path) -> None:
    data = synthetic.generate_task(run.graph, run.scale)
    folder.mkdir(parents=True, exist_ok=True)
    for name in _PARTS:
        np.save(folder / f'{name}.npy', data[name])


def map_graph(folder: Path) -> Data:
    arrays = {x: np.load(folder / f'{x}.npy', mmap_mode='r+') for x in _PARTS}
    return Data(**{x: torch.from_numpy(each) for x, each in arrays.items()})


def measure(run: Run, folder: Path, work_dir: Path) -> dict[str, Any]:
    torch.set_num_threads(1)
    data = map_graph(folder)
    model = StackedEnsemble(
        preset=make_preset('default', run.graph),
        device='cpu',
        memory_limit=run.limit_gib and run.limit_gib * GIB,
        work_dir=work_dir,
    )
    gauges = {'memory': private_bytes, 'disk': lambda: _bytes_in(work_dir)}
    with (
        _cluster(run),
        scaled_size_rules(run.scale),
        sampled(gauges, 0.05) as peaks,
    ):
        watch, own = Stopwatch(), time.process_time()
        answer = model.fit(data).predict_proba(mask=data.test_mask)
        seconds, own = watch.read(), time.process_time() - own
    seconds['cpu_seconds'] -= peaks['sampling']
    own -= peaks['sampling']
    if model.failures_:
        raise RuntimeError(f'Part of the stack failed: {model.failures_}')
    is_right = answer.argmax(1) == torch.from_numpy(
        model.classes_.searchsorted(data.y[data.test_mask].numpy())
    )
    found = {
        'nodes': data.num_nodes,
        'wall s': seconds['wall_seconds'],
        'CPU s': seconds['cpu_seconds'],
        'on workers': 1 - own / seconds['cpu_seconds']
        if run.workers
        else None,
        'memory GiB': peaks['memory'] / GIB,
        'disk GiB': peaks['disk'] / GIB,
        'accuracy': float(is_right.float().mean()),
        'answer': hashlib.sha256(answer.numpy()).hexdigest()[:8],
    }
    del answer
    if run.reloads:
        with scaled_size_rules(run.scale):
            found |= _reload(model, data, work_dir)
    return found


def _reload(
    model: StackedEnsemble, data: Data, work_dir: Path
) -> dict[str, float]:
    """The peak memory of each call, with the fitted model still held."""
    peaks = {}

    def measured(call: Callable, *args: Any, **options: Any) -> Any:
        with sampled({'memory': private_bytes}, 0.02) as found:
            result = call(*args, **options)
        peaks[f'{call.__name__} GiB'] = found['memory'] / GIB
        return result

    room = {'memory_limit': model.memory_limit, 'work_dir': work_dir}
    with tempfile.TemporaryDirectory(dir=work_dir) as folder:
        measured(model.save, folder)
        loaded = measured(StackedEnsemble.load, folder, **room)
    measured(loaded.evaluate, data)
    measured(loaded.explain, data, data.test_mask.nonzero()[0])
    return peaks


@contextmanager
def _cluster(run: Run) -> Iterator[None]:
    if not run.workers:
        yield
        return
    import distributed

    with (
        distributed.LocalCluster(
            n_workers=run.workers,
            threads_per_worker=1,
            memory_limit=0,
            host='127.0.0.1',
            dashboard_address=None,
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend='dask'),
    ):
        # The workers import the library before the clock starts.
        victim = min(client.run(_process_id).values())
        count, submit = 0, client.submit

        def counted(*args: Any, **kwargs: Any) -> Any:
            nonlocal count
            if (count := count + 1) == run.kills_at:
                os.kill(victim, signal.SIGKILL)
            return submit(*args, **kwargs)

        client.submit = counted
        yield
    if count < (run.kills_at or 0):
        raise RuntimeError(f'No worker was killed, in {count} units of work')


def _process_id(_: type = StackedEnsemble) -> int:
    return os.getpid()


def _bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.stat(f'{parent}/{name}').st_size
    return total


def _in_a_fresh_process(function: Callable, *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as pool:
        return pool.submit(function, *args).result()


def main(argv: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add('--runs', nargs='+', choices=RUNS, default=[*RUNS])
    add('--scale', type=float, default=1.0, help='of each graph and limit')
    add('--work-dir', type=Path, default=default_parent())
    add('--data-dir', type=Path, help='keeps the generated graphs')
    add('--out', type=Path, default=output.RESULTS)
    args, rows = parser.parse_args(argv), []
    with ExitStack() as stack:
        work_dir, data_dir = (
            Path(
                stack.enter_context(
                    tempfile.TemporaryDirectory(dir=args.work_dir)
                )
            )
            for _ in range(2)
        )
        for name in args.runs:
            run = RUNS[name]
            run = run._replace(
                scale=run.scale * args.scale,
                limit_gib=run.limit_gib and run.limit_gib * args.scale,
            )
            folder = (args.data_dir or data_dir) / f'{run.graph}-{run.scale:g}'
            if not (folder / f'{_PARTS[-1]}.npy').exists():
                _in_a_fresh_process(write_graph, run, folder)
            found = _in_a_fresh_process(measure, run, folder, work_dir)
            rows.append({'run': name, **found})
            output.write_table(
                pd.DataFrame(rows), args.out / 'scale_graphs.md'
            )
    return pd.DataFrame(rows)


if __name__ == '__main__':
    main()
