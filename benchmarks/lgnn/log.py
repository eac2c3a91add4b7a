"""Finished runs, kept in a CSV file so that a study can resume."""

import sys
from dataclasses import asdict, fields
from pathlib import Path

import pandas as pd

from benchmarks.lgnn.protocol import Run, train

KEY = [field.name for field in fields(Run)]


def results(runs: list[Run], path: Path) -> pd.DataFrame:
    """One row a run, training those that the file at ``path`` lacks."""
    done = set()
    if path.exists():
        done = {Run(*key) for key in pd.read_csv(path)[KEY].to_numpy()}
    path.parent.mkdir(parents=True, exist_ok=True)
    for run in dict.fromkeys(runs):
        if run not in done:
            row = pd.DataFrame([{**asdict(run), **train(run)[1]}])
            row.to_csv(path, mode='a', header=not path.exists(), index=False)
            print(f'{run}: {row.accuracy[0]:.1f}', file=sys.stderr)
    wanted = pd.DataFrame(runs).drop_duplicates()
    return wanted.merge(pd.read_csv(path), on=KEY)
