"""AutoGluon, which pins its dependencies and so has a Python of its own."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.peers.task import Task
from benchmarks.stopwatch import Stopwatch

SCRIPT = Path(__file__).with_name('automl_script.py')
THREAD_LIMITS = ('OMP_NUM_THREADS', 'MKL_NUM_THREADS', 'OPENBLAS_NUM_THREADS')


def fit_predict(
    task: Task, python: Path, threads: int, watch: Stopwatch
) -> np.ndarray:
    """Predicts every node, the training nodes out-of-fold.

    Starting Python and importing AutoGluon are taken off ``watch``, as no
    other method is charged for its imports.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        task.table.to_parquet(folder / 'table.parquet')
        np.savez(folder / 'labels.npz', train=task.train, y=task.y_train)
        launched = time.time()
        subprocess.run(
            [python, SCRIPT, folder, task.metric, str(threads)],
            env=os.environ | dict.fromkeys(THREAD_LIMITS, str(threads)),
            check=True,
        )
        with np.load(folder / 'answer.npz') as answer:
            watch.deduct(answer['started'] - launched, answer['started_cpu'])
            return answer['prediction']
