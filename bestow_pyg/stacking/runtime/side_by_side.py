"""Training the members of a layer on threads, before their turns come.

On a graph of modest size a network's products are too small to share between
threads, so several members at once make better use of the cores.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

import torch

from bestow_pyg.data.sizes import SIZES
from bestow_pyg.learners.common.timer import Timer
from bestow_pyg.stacking.bagging import Pool
from bestow_pyg.stacking.plan import Member
from bestow_pyg.stacking.runtime.context import FitContext
from bestow_pyg.stacking.runtime.job import Job
from bestow_pyg.utils.workspace import current

_MOST_AT_ONCE = 4

Report = Callable[[float], None]
# Takes a timer, a callback for its progress, and the threads that it may use.
Work = Callable[[Timer, Report, int], Any]


class Started:
    """Work on another thread.

    Attributes:
        seconds: How long it ran, once it has ended.
    """

    def __init__(
        self, executor: ThreadPoolExecutor, work: Work, threads: int
    ) -> None:
        self.timer, self.seconds = Timer(), 0.0
        self._report: Report = lambda done: None
        self._future: Future = executor.submit(
            copy_context().run, self._run, work, threads
        )

    def result(self, report: Report) -> Any:
        """Waits for it, and shows its progress meanwhile."""
        self._report = report
        return self._future.result()

    def _run(self, work: Work, threads: int) -> Any:
        timer = self.timer.restarted()
        found = work(timer, lambda done: self._report(done), threads)
        self.seconds = timer.elapsed()
        return found


@contextmanager
def side_by_side(
    works: list[tuple[Member, Work]], job: Job, context: FitContext
) -> Iterator[dict[int, Started]]:
    """Starts what is worth starting, by member number, and stops it after."""
    plan, shape = job.plan, job.sized.shape
    works = [(x, work) for x, work in works if x.learner.thread_safe]
    shapes = {x.number: plan.input_shape(x, shape) for x, _ in works}
    works.sort(key=lambda x: -x[0].learner.seconds(shapes[x[0].number]))
    needed = sum(x.learner.bytes(shapes[x.number]) for x, _ in works)
    threads, torch_threads = context.arguments.threads, torch.get_num_threads()
    count = min(threads, torch_threads, len(works), _MOST_AT_ONCE)
    fits = needed * threads <= job.sized.spare_bytes
    if count < 2 or not (fits and _pays(job, context)):
        yield {}
        return
    executor = ThreadPoolExecutor(
        count, 'bestow', torch.set_num_threads, (torch_threads // count,)
    )
    started: dict[int, Started] = {}
    try:
        for member, work in works:
            started[member.number] = Started(executor, work, threads // count)
        yield started
    finally:
        for each in started.values():
            each.timer.cancelled.set()
        executor.shutdown(cancel_futures=True)
        # The count is each thread's own, but new threads start from the last.
        torch.set_num_threads(torch_threads)


def _pays(job: Job, context: FitContext) -> bool:
    """Not where time is shared out in turn, or other devices do the work."""
    space, shape = current(), job.sized.shape
    return (
        context.deadline.limit == float('inf')
        and context.device.type == 'cpu'
        and not (space.workers or space.gpu or job.plan.large)
        and Pool(1).is_local
        and shape.num_train <= SIZES.max_side_by_side_labels
    )
