"""Deep feature synthesis by featuretools, which has a Python of its own."""

import json
import math
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.peers.automl import THREAD_LIMITS
from benchmarks.peers.timed_task import KNOWN_AT, TIME, Frame, TimedTask

SCRIPT = Path(__file__).with_name('synthesis_script.py')
PRIMITIVES = ('count', 'mean', 'min', 'max', 'last', 'time_since_last')
# The last two make a Python call for each parent at each cut-off time.
LARGE_PRIMITIVES = ('count', 'mean')
LARGE_ROWS = 200_000
MAX_CUTOFFS = 600
APPROXIMATE_WORK = 1e7  # Rows of the database, times cut-off times.


class Synthesis(NamedTuple):
    columns: pd.DataFrame
    matrix_seconds: float  # In calculate_feature_matrix alone.
    seconds: float  # With making the entity set and defining the features.
    note: str


def synthesise(task: TimedTask, python: Path) -> Synthesis:
    """The aggregates that each labelled row may see at its own time."""
    rows = task.rows('train', 'val', 'test')
    time = task.frames[task.predicted].times[TIME].iloc[rows]
    size = sum(len(frame.columns) for frame in task.frames.values())
    primitives = LARGE_PRIMITIVES if size > LARGE_ROWS else PRIMITIVES
    days, note = None, 'exact cut-off times'
    if time.nunique() > MAX_CUTOFFS:
        span = (time.max() - time.min()) / pd.Timedelta(days=1)
        days = math.ceil(span / min(APPROXIMATE_WORK / size, MAX_CUTOFFS / 2))
        note = f'approximate={days} days'
    if size > LARGE_ROWS:
        note += ', only ' + ' and '.join(primitives)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tables = {
            name: _write(frame, folder / f'{name}.parquet')
            for name, frame in task.frames.items()
        }
        cutoffs = pd.DataFrame({'instance_id': rows, 'time': time.array})
        cutoffs.to_parquet(folder / '_cutoffs.parquet')
        job = {
            'tables': tables,
            'predicted': task.predicted,
            'primitives': primitives,
            'approximate': days and f'{days} days',
        }
        (folder / '_job.json').write_text(json.dumps(job))
        subprocess.run(
            [python, SCRIPT, folder],
            env=os.environ | dict.fromkeys(THREAD_LIMITS, '1'),
            check=True,
        )
        columns = pd.read_parquet(folder / '_answer.parquet')
        seconds = np.load(folder / '_seconds.npy').tolist()
    columns = columns.reindex(range(len(task.split))).rename_axis(None)
    return Synthesis(columns, *seconds, note)


def _write(frame: Frame, path: Path) -> dict:
    numbers = frame.columns.select_dtypes(['number', 'bool']).astype(float)
    table = pd.concat([numbers, frame.times], axis=1)
    if frame.later:
        # featuretools still hides a cell at the moment that it becomes known.
        known_at = table[KNOWN_AT].fillna(table[TIME])
        table[KNOWN_AT] = known_at - pd.Timedelta('1us')
        table[KNOWN_AT] = table[[TIME, KNOWN_AT]].max(axis=1)
    for link, (_, rows) in frame.links.items():
        table[link] = rows
    table.assign(_row=table.index).to_parquet(path)
    return {
        'links': {link: parent for link, (parent, _) in frame.links.items()},
        'later': [name for name in frame.later if name in numbers],
    }
