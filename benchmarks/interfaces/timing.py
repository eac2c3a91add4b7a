"""A step of ours with its peers, and their times."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from benchmarks.stopwatch import Stopwatch

Call: TypeAlias = Callable[[], object]
# From a size, where 1 is the large input, and an empty folder.
Step: TypeAlias = Callable[[float, Path], Iterator['Case']]


@dataclass(frozen=True)
class Case:
    """``peers`` do the same work as ``ours``, or a stated part of it."""

    name: str
    size: str
    ours: Call
    peers: dict[str, Call]


def cpu_seconds(call: Call, least: float) -> float:
    """The mean of as many calls as last ``least``, with child processes."""
    watch, calls = Stopwatch(), 0
    while True:
        # Reading the watch takes milliseconds, so the calls between double.
        for _ in range(more := max(calls, 1)):
            call()
        calls += more
        if (spent := watch.read()['cpu_seconds']) >= least:
            return spent / calls


def measure(case: Case, turns: int, least: float) -> dict[str, object]:
    """The calls take turns, and each keeps its best time."""
    calls = {'': case.ours, **case.peers}
    times = [
        {name: cpu_seconds(call, least) for name, call in calls.items()}
        for _ in range(turns)
    ]
    best = {name: min(turn[name] for turn in times) for name in calls}
    ours, peer = best[''], min(case.peers, key=best.__getitem__)
    return {
        'case': case.name,
        'input': case.size,
        'CPU seconds': ours,
        'fastest peer': peer,
        'its seconds': best[peer],
        'ratio': ours / best[peer] if best[peer] else None,
    }


def python(*arguments: object, **options: object) -> Call:
    """A call that runs a new interpreter."""
    command = [sys.executable, *map(str, arguments)]
    return lambda: subprocess.run(
        command, check=True, capture_output=True, **options
    )
