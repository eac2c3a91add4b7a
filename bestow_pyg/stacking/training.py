"""Fitting each member when the walk reaches it, within the limits."""

import time
import warnings
from dataclasses import dataclass, field, replace

from torch import Tensor

from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.problem import Rows
from bestow_pyg.learners.base import Learner, Lesson, Timer
from bestow_pyg.stacking.bagging import Bag, Pool, fit_bag
from bestow_pyg.stacking.checkpoints import Checkpoints
from bestow_pyg.stacking.deadline import Deadline, run_within
from bestow_pyg.stacking.job import Job
from bestow_pyg.stacking.plan import Member
from bestow_pyg.stacking.progress import Reporter

# Of a time limit: kept for the selection, and the most that one member gets.
_SELECTION_SHARE = 0.05
_MAX_MEMBER_SHARE = 0.6
# A member that does not stop when told is cut off after this much of the rest.
_CUT_OFF_SHARE = 0.75
_TOO_LATE = 'the time limit came first'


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
    _too_slow: list[Learner] = field(default_factory=list)
    _idle_since: float | None = None

    def __call__(self, member: Member, rows: Rows) -> Tensor | None:
        self.deadline.reserved += self._idle()
        title = _title(member)
        timer, start = Timer(self._allowance(member)), time.monotonic()
        try:
            if self._spare() <= 0 or member.learner in self._too_slow:
                self._leave_out(title, _TOO_LATE)
                return None
            bag, copies = self._fit_and_predict(member, rows, timer, title)
        except Exception as error:
            if isinstance(error, TimeoutError) and timer.expired():
                # Its later turns would have more columns and less time.
                self._too_slow.append(member.learner)
                self._leave_out(title, _TOO_LATE)
                return None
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

    def out_of_time(self) -> bool:
        return self.deadline.spare() < self._idle()

    def finish(self, has_candidates: bool) -> None:
        """Accounts for every member, and raises if nothing can answer."""
        for member in self.job.plan.members:
            title, key = _title(member), (member.layer, member.name)
            if key not in self.bags and title not in self.failures:
                self._leave_out(title, _TOO_LATE)
        if any(layer == 1 for layer, _ in self.bags):
            return
        if self._errors:
            raise ValueError(
                f'Every learner of the first layer failed: {self.failures}. '
                f'Correct their settings, or choose other learners.'
            ) from self._errors[0]
        problem = (
            f'No learner of the first layer finished within time_limit='
            f'{self.deadline.limit:g}. Allow more time, or choose others.'
        )
        if not has_candidates:
            raise TimeoutError(problem)
        warnings.warn(problem, stacklevel=4)

    def _idle(self) -> float:
        """Seconds since the last member, which the final walk spends again."""
        since = self._idle_since
        return 0.0 if since is None else time.monotonic() - since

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
        pool = Pool(workers)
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

            last = member is self.job.plan.members[-1]
            cut_off = self._spare() * (1 if last else _CUT_OFF_SHARE)
            bag, copies, seconds = run_within(cut_off, work)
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


def _title(member: Member) -> str:
    return f'{member.name} (layer {member.layer})'
