"""What all the stages of one fit share."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch

from bestow_pyg.stacking.arguments import TrainerArguments
from bestow_pyg.stacking.runtime.deadline import Deadline
from bestow_pyg.stacking.runtime.progress import Reporter

TOO_LATE = 'the time limit came first'


@dataclass(frozen=True, eq=False)
class FitContext:
    """A fit's arguments, its clock and its log.

    Attributes:
        failures: Why each member that was left out was left out, by title.
    """

    arguments: TrainerArguments
    deadline: Deadline
    reporter: Reporter
    failures: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, params: dict[str, Any], deadline: Deadline) -> 'FitContext':
        arguments = TrainerArguments.of(params)
        return cls(arguments, deadline, Reporter(params['verbose']))

    @property
    def device(self) -> torch.device:
        return self.arguments.resources.device

    @property
    def has_time_for_extras(self) -> bool:
        """Whether optional preparation still leaves the learners enough."""
        return self.deadline.elapsed() < self.deadline.limit / 3

    def on(self, device: torch.device) -> 'FitContext':
        """The same clock and log, with the graph on ``device``."""
        resources = replace(self.arguments.resources, device=device)
        arguments = replace(self.arguments, resources=resources)
        return replace(self, arguments=arguments)

    def leave_out(self, title: str, reason: str) -> None:
        self.failures[title] = reason
        self.deadline.may_have_cut |= reason == TOO_LATE
        self.reporter.note(f'Left out {title}: {reason}')
