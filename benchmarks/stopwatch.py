"""Measures time and peak memory."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pandas as pd
import psutil
import torch
from torch import Tensor

_TURNS = 10


class Stopwatch:
    """Wall and CPU time since it was made, child processes included."""

    def __init__(self) -> None:
        self._wall, self._cpu = time.perf_counter(), _cpu_seconds()

    def deduct(self, wall: float, cpu: float) -> None:
        self._wall += float(wall)
        self._cpu += float(cpu)

    def read(self) -> dict[str, float]:
        return {
            'wall_seconds': time.perf_counter() - self._wall,
            'cpu_seconds': _cpu_seconds() - self._cpu,
        }


def _cpu_seconds() -> float:
    # A parent's own count takes in a child only once it has ended, and
    # joblib's workers outlive the fit.
    this = psutil.Process()
    total = 0.0
    for process in (this, *this.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system
            total += times.children_user + times.children_system
    return total


@dataclass
class Timer:
    """Times calls, giving each about ``seconds`` of repeats."""

    device: torch.device
    clock: Callable[[], float]
    seconds: float

    def once(self, call: Callable) -> tuple[float, Tensor]:
        """The milliseconds that ``call`` takes, and its result."""
        wait = torch.get_device_module(self.device).synchronize
        wait(self.device)
        start = self.clock()
        result = call()
        wait(self.device)
        return 1000 * (self.clock() - start), result

    def best(self, calls: dict[str, Callable]) -> pd.Series:
        """Each call's least milliseconds. The calls take turns.

        A quick call repeats within its turn, so that it is also timed without
        the cache and the spinning threads that the previous one left.
        """
        times: dict[str, list[float]] = {name: [] for name in calls}
        for turn in range(1, _TURNS + 1):
            allowed = 1000 * self.seconds * turn / _TURNS
            for name, call in calls.items():
                while not times[name] or sum(times[name]) < allowed:
                    times[name].append(self.once(call)[0])
        return pd.Series({name: min(runs) for name, runs in times.items()})


def private_bytes() -> int:
    """This process's resident memory, less the pages of mapped files."""
    used = psutil.Process().memory_info()
    return used.rss - getattr(used, 'shared', 0)


@contextlib.contextmanager
def sampled(
    gauges: dict[str, Callable[[], float]], interval: float
) -> Iterator[dict[str, float]]:
    """Each gauge's peak and, at the end, the CPU seconds of ``'sampling'``."""
    peaks = {name: gauge() for name, gauge in gauges.items()}
    done = threading.Event()

    def sample() -> None:
        while not done.wait(interval):
            for name, gauge in gauges.items():
                peaks[name] = max(peaks[name], gauge())
        peaks['sampling'] = time.thread_time()

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peaks
    finally:
        done.set()
        sampler.join()


@contextlib.contextmanager
def peak_memory(row: dict, device: torch.device) -> Iterator[None]:
    """Records in ``row`` how far memory rises above its present use."""
    if device.type == 'cuda':
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        yield
        rise = torch.cuda.max_memory_allocated(device) - before
    else:
        before = private_bytes()
        with sampled({'memory': private_bytes}, 0.002) as peaks:
            yield
        rise = max(peaks['memory'] - before, 0)
    row['peak MiB'] = round(rise / 2**20)
