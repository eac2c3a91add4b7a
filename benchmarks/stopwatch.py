"""Wall and CPU time, child processes included."""

import contextlib
import time

import psutil


class Stopwatch:
    """Runs from the moment that it is made."""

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
