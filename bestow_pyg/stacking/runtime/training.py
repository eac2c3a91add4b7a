"""Training each member's bag within its share of the time and memory."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bestow_pyg.data.masks import nodes_of
from bestow_pyg.data.problem import Rows
from bestow_pyg.learners.base import Learner, TrainingSet
from bestow_pyg.learners.common.timer import Timer
from bestow_pyg.stacking.bagging import AnyBag, Pool, fit_bag
from bestow_pyg.stacking.plan import Candidate, Member
from bestow_pyg.stacking.runtime.checkpoints import BagCheckpoints
from bestow_pyg.stacking.runtime.context import TOO_LATE, FitContext
from bestow_pyg.stacking.runtime.deadline import run_within
from bestow_pyg.stacking.runtime.job import Job
from bestow_pyg.stacking.runtime.side_by_side import (
    Report,
    Started,
    Work,
    side_by_side,
)
from bestow_pyg.utils.warn import warn
from bestow_pyg.utils.workspace import WorkFolderError, current

# Of a time limit: kept for the selection, and the most that one member gets.
_SELECTION_SHARE = 0.05
_MAX_MEMBER_SHARE = 0.6
# A member that does not stop when told is cut off after this much of the rest.
_CUT_OFF_SHARE = 0.75
# A trial that is this far ahead needs no further one.
_CLEAR_LEAD = -0.1

# From a trial's [n, C] answer to how far it trails the candidates so far.
Judge = Callable[[Tensor], float]


class BagTrainer:
    """Trains the members. One that fails, or comes too late, is left out.

    Attributes:
        bags: By member number: those given, and those trained since.
        seconds: How long each member took.
    """

    def __init__(
        self,
        job: Job,
        context: FitContext,
        bags: dict[int, AnyBag] | None = None,
    ) -> None:
        self.job, self._context = job, context
        self._deadline, self._reporter = context.deadline, context.reporter
        self.bags = dict(bags or {})
        self.seconds: dict[Candidate, float] = {}
        self._checkpoints = BagCheckpoints(
            context.arguments.resources.cache, context.deadline.given
        )
        self._errors: list[Exception] = []
        self._too_slow: list[Learner] = []
        self._given_up: list[Member] = []
        self._idle: Timer | None = None
        self._started: dict[int, Started] = {}

    def for_job(self, job: Job) -> 'BagTrainer':
        """A trainer for a second fit, which skips what was too slow."""
        trainer = copy.copy(self)
        trainer.job, trainer.bags, trainer.seconds = job, dict(self.bags), {}
        return trainer

    @contextmanager
    def ahead(
        self, turns: list[tuple[Member, Rows]], again: bool = False
    ) -> Iterator[None]:
        """Starts a layer's members, or their first trials, side by side.

        Args:
            again: Whether :meth:`refit_and_predict` will ask for them.
        """
        works: list[tuple[Member, Work]] = []
        for member, rows in turns:
            work: Work = partial(self._fit, member, rows, self._pool(member))
            if not again and (trials := member.learner.trials()):
                work = partial(self._try, trials[0][0], member, rows)
            if not again or member.number in self.bags:
                works.append((member, work))
        with side_by_side(works, self.job, self._context) as started:
            self._started = dict(started)
            try:
                yield
            finally:
                self._started = {}

    def fit_and_predict(
        self, member: Member, rows: Rows, judge: Judge | None = None
    ) -> Tensor | None:
        """Trains a copy without each fold, and gives their predictions.

        With a ``judge``, the learner's trials come first.
        """
        self._deadline.reserved += self._idle_seconds()
        timer = Timer(self._allowance(member))
        try:
            if self._spare() <= 0 or member.learner in self._too_slow:
                self._leave_out(member, TOO_LATE)
                return None
            if judge and self._trails(member, rows, timer, judge):
                return None
            started = self._started.get(member.number)
            bag, copies = self._run(member, rows, timer)
        except WorkFolderError:
            raise
        except Exception as error:
            if isinstance(error, TimeoutError) and timer.expired():
                # Its later turns would have more columns and less time.
                self._too_slow.append(member.learner)
                self._leave_out(member, TOO_LATE)
                return None
            self._errors.append(error)
            self._leave_out(member, f'{type(error).__name__}: {error}')
            warn(self._reporter.notes[-1])
            return None
        finally:
            timer.cancelled.set()
            self._idle = Timer()
        self.bags[member.number] = bag
        seconds = started.seconds if started else timer.elapsed()
        self.seconds[member.candidate()] = seconds
        # Each copy has a share of the time, which it alone may have used up.
        if timer.elapsed() * self.job.sized.shape.num_copies >= timer.seconds:
            self._deadline.may_have_cut = True
        return copies

    def refit_and_predict(self, member: Member, rows: Rows) -> Tensor | None:
        """Trains a member again. If that fails, its earlier bag stays."""
        if (earlier := self.bags.get(member.number)) is None:
            return None
        copies = self.fit_and_predict(member, rows)
        if copies is None:
            title = self.job.sized.title(member)
            reason = self._context.failures.pop(title)
            self._reporter.notes[-1] = (
                f'Kept the first fit of {title}: {reason}'
            )
        return earlier.predict(rows) if copies is None else copies

    def out_of_time(self) -> bool:
        return self._deadline.spare() < self._idle_seconds()

    def finish(self, has_candidates: bool) -> None:
        """Notes the members that never ran, and raises if none can answer."""
        for member in self.job.plan.members:
            title = self.job.sized.title(member)
            ended = member.number in self.bags or member in self._given_up
            if not ended and title not in self._context.failures:
                self._leave_out(member, TOO_LATE)
        if any(
            member.number in self.bags for member in self.job.plan.layer(1)
        ):
            return
        if self._errors:
            raise ValueError(
                f'Every learner of the first layer failed: '
                f'{self._context.failures}. '
                f'Correct their settings, or choose other learners.'
            ) from self._errors[0]
        problem = (
            f'No learner of the first layer finished within time_limit='
            f'{self._deadline.limit:g}. Allow more time, or choose others.'
        )
        if not has_candidates:
            raise TimeoutError(problem)
        warn(problem)

    def _trails(
        self, member: Member, rows: Rows, timer: Timer, judge: Judge
    ) -> bool:
        """Whether a trial, one copy on all training rows, trails too far."""
        title = self.job.sized.title(member)
        for trial, tolerance in member.learner.trials():
            work = partial(self._try, trial, member, rows)
            answer = self._finish(
                member, work, timer, f'{title}, a trial', _CUT_OFF_SHARE
            )
            if timer.expired():
                raise TimeoutError
            if (shortfall := judge(answer)) < _CLEAR_LEAD:
                break
            if not shortfall <= tolerance:
                self._given_up.append(member)
                self._reporter.note(
                    f'Gave up {title}: a short run trailed the others.'
                )
                return True
        return False

    def _training_set(
        self,
        member: Member,
        rows: Rows,
        timer: Timer,
        report: Report,
        threads: int,
    ) -> TrainingSet:
        problem, weights = rows.whole, self.job.data.weights
        arguments = self._context.arguments
        nodes = nodes_of(self.job.data.split.fitting).to(problem.graph.device)
        return TrainingSet(
            replace(rows, index=nodes),
            problem.labels[nodes],
            problem.folds.held_out[nodes],
            problem.target.num_classes,
            arguments.seed + 1000 * member.layer,
            threads,
            timer,
            report,
            None if weights is None else weights.to(nodes.device)[nodes],
        )

    def _run(
        self, member: Member, rows: Rows, timer: Timer
    ) -> tuple[AnyBag, Tensor]:
        sized, last = self.job.sized, member is self.job.plan.members[-1]
        work = partial(self._fit, member, rows, self._pool(member))
        bag, copies, seconds = self._finish(
            member,
            work,
            timer,
            sized.title(member),
            1 if last else _CUT_OFF_SHARE,
        )
        self._deadline.reserved += seconds * sized.shape.num_nodes / len(rows)
        return bag, copies

    def _finish(
        self,
        member: Member,
        work: Work,
        timer: Timer,
        title: str,
        share: float,
    ) -> Any:
        """Does ``work`` in a share of the spare time, unless it has begun."""
        with self._reporter.bar(title) as report:
            if started := self._started.pop(member.number, None):
                return started.result(report)
            threads = self._context.arguments.threads
            return run_within(
                self._spare() * share, partial(work, timer, report, threads)
            )

    def _pool(self, member: Member) -> Pool:
        sized, learner = self.job.sized, member.learner
        shape = self.job.plan.input_shape(member, sized.shape)
        in_memory = 1 + sized.spare_bytes // max(learner.bytes(shape), 1)
        return Pool(
            min(self._context.arguments.threads, in_memory),
            learner.trains_apart(shape, current().workers is not None),
        )

    def _fit(
        self, member: Member, rows: Rows, pool: Pool, *given: Any
    ) -> tuple[AnyBag, Tensor, float]:
        """The bag, its predictions, and the seconds that those took."""
        training_set = self._training_set(member, rows, *given)
        bag = self._checkpoints.fetch(
            member.learner,
            training_set,
            lambda: fit_bag(member.learner, training_set, pool),
        )
        predicting = Timer()
        return bag, bag.predict(rows, training_set.timer), predicting.elapsed()

    def _try(
        self, trial: Learner, member: Member, rows: Rows, *given: Any
    ) -> Tensor:
        training_set = self._training_set(member, rows, *given)
        nobody = torch.zeros_like(training_set.held_out[:, :1])
        model = trial.fit(replace(training_set, held_out=nobody))
        return model.predict(rows)[:, 0]

    def _idle_seconds(self) -> float:
        """Since the last member. The final pass needs as long again."""
        return self._idle.elapsed() if self._idle else 0.0

    def _spare(self) -> float:
        spare = self._deadline.spare()
        return spare - min(_SELECTION_SHARE * self._deadline.limit, 60)

    def _allowance(self, member: Member) -> float:
        """A member's share of the time left. What it saves passes on."""
        plan, shape = self.job.plan, self.job.sized.shape
        estimates = [
            later.learner.seconds(plan.input_shape(later, shape))
            for later in plan.members
            if later.number >= member.number
        ]
        share = (estimates[0] + 0.1) / (sum(estimates) + 0.1 * len(estimates))
        return self._spare() * min(share, _MAX_MEMBER_SHARE)

    def _leave_out(self, member: Member, reason: str) -> None:
        self._context.leave_out(self.job.sized.title(member), reason)
