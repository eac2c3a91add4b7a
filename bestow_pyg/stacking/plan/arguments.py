"""Checking the trainer's arguments on devices, threads and seeds."""

import os
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from sklearn.utils import check_random_state

from bestow_pyg.learners.base import Resources


def pick_resources(device: Any, checkpoint_dir: Any) -> Resources:
    return Resources(_pick_device(device), _pick_cache(checkpoint_dir))


def _pick_device(device: Any) -> torch.device:
    if device == 'auto':
        return torch.device('cuda' if torch.cuda.is_available() else 'cpu')
    kind = str(device).partition(':')[0]
    if kind == 'cpu' or (kind == 'cuda' and torch.cuda.is_available()):
        return torch.device(device)
    raise ValueError(
        f"Got device={device!r}, which is not available. Expected 'auto', "
        f"'cpu' or, where torch finds a GPU, 'cuda'."
    )


def pick_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**30))


def _pick_cache(checkpoint_dir: str | os.PathLike | None) -> Path | None:
    if checkpoint_dir is None:
        return None
    if Path(checkpoint_dir).is_file():
        raise ValueError(
            f'checkpoint_dir is the file {checkpoint_dir}. Pass a folder.'
        )
    return Path(checkpoint_dir)


def count_threads(n_jobs: int | None) -> int:
    if n_jobs is None:
        return torch.get_num_threads()
    if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise ValueError(
            f'Expected n_jobs to be a number of threads, -1 for all cores, '
            f'or None, but got {n_jobs!r}.'
        )
    return int(
        n_jobs if n_jobs > 0 else max(joblib.cpu_count() + 1 + n_jobs, 1)
    )
