"""Fitting each member when the walk reaches it, within the limits."""

import time
import warnings
from dataclasses import dataclass, field, replace

from torch import Tensor

from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.problem import Rows
from bestow_pyg.learners.base import Lesson, Timer
from bestow_pyg.stacking.bagging import Bag, fit_bag, make_pool
from bestow_pyg.stacking.checkpoints import Checkpoints
from bestow_pyg.stacking.deadline import Deadline, run_within
from bestow_pyg.stacking.job import Job
from bestow_pyg.stacking.plan import Member
from bestow_pyg.stacking.progress import Reporter

# Of a time limit: kept for the selection, and the most that one member gets.
_SELECTION_SHARE = 0.05
_MAX_MEMBER_SHARE = 0.6


@dataclass(eq=False)
class Training:
    """The walk's source of predictions during a fit.

    A member that fails, or that the deadline cuts off, is left out.
    """

    job: Job
    deadline: Deadline
    reporter: Reporter
    bags: dict[tuple[int, str], Bag] = field(default_factory=dict)
    seconds: dict[tuple[int, str], float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    _errors: list[Exception] = field(default_factory=list)
    _idle_since: float = field(default_factory=time.monotonic)

    def __call__(self, member: Member, rows: Rows) -> Tensor | None:
        # The final walk repeats what this one did between members.
        self.deadline.reserved += time.monotonic() - self._idle_since
        title = f'{member.name} (layer {member.layer})'
        timer, start = Timer(self._allowance(member)), time.monotonic()
        try:
            if self._spare() <= 0:
                raise TimeoutError
            bag, copies = self._fit_and_predict(member, rows, timer, title)
        except TimeoutError:
            self._leave_out(title, 'the time limit came first')
            return None
        except Exception as error:
            self._errors.append(error)
            self._leave_out(title, f'{type(error).__name__}: {error}')
            warnings.warn(self.reporter.notes[-1], stacklevel=2)
            return None
        finally:
            timer.cancelled.set()
            self._idle_since = time.monotonic()
        self.bags[member.layer, member.name] = bag
        self.seconds[member.layer, member.name] = self._idle_since - start
        return copies

    def check_something_fitted(self) -> None:
        if self._errors and not any(layer == 1 for layer, _ in self.bags):
            raise ValueError(
                f'Every learner of the first layer failed: {self.failures}. '
                f'Correct their settings, or choose other learners.'
            ) from self._errors[0]

    def _fit_and_predict(
        self, member: Member, rows: Rows, timer: Timer, title: str
    ) -> tuple[Bag, Tensor]:
        problem, learner = rows.whole, member.learner
        nodes = nodes_of(problem.known)
        needed = learner.bytes(
            self.job.plan.input_shape(member, self.job.shape)
        )
        workers = min(
            self.job.threads, 1 + self.job.spare_bytes // max(needed, 1)
        )
        pool = make_pool(workers)
        checkpoints = Checkpoints(self.job.cache, self.deadline.limit)
        with self.reporter.bar(title) as report:
            lesson = Lesson(
                replace(rows, index=nodes),
                problem.labels[nodes],
                problem.folds.held_out[nodes],
                problem.target.num_classes,
                self.job.seed + 1000 * member.layer,
                self.job.threads,
                timer,
                report,
            )

            def work() -> tuple[Bag, Tensor, float]:
                bag = checkpoints.fetch(
                    learner, lesson, lambda: fit_bag(learner, lesson, pool)
                )
                start = time.monotonic()
                return bag, bag.predict(rows, timer), time.monotonic() - start

            bag, copies, seconds = run_within(self._spare(), work)
        self.deadline.reserved += (
            seconds * self.job.shape.num_nodes / len(rows)
        )
        return bag, copies

    def _spare(self) -> float:
        spare = self.deadline.spare()
        return spare - min(_SELECTION_SHARE * self.deadline.limit, 60)

    def _allowance(self, member: Member) -> float:
        """Its part of the time left. What it does not use passes on."""
        members = self.job.plan.members
        estimates = [
            later.learner.seconds(
                self.job.plan.input_shape(later, self.job.shape)
            )
            for later in members[members.index(member) :]
        ]
        share = (estimates[0] + 0.1) / (sum(estimates) + 0.1 * len(estimates))
        return self._spare() * min(share, _MAX_MEMBER_SHARE)

    def _leave_out(self, title: str, reason: str) -> None:
        self.failures[title] = reason
        self.reporter.note(f'Left out {title}: {reason}')
