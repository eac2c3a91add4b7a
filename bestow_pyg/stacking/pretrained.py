"""Loading pretrained learners, and making the features that they bring."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from bestow_pyg.data.blocks import Block
from bestow_pyg.learners.base import Learner, Timer, Workshop
from bestow_pyg.stacking.deadline import Deadline, run_within
from bestow_pyg.stacking.job import Job
from bestow_pyg.stacking.plan import Plan
from bestow_pyg.stacking.progress import Reporter

# Of the time that is left, the most that one of them gets.
_MAX_SHARE = 0.7


def prepare_pretrained(
    job: Job, own: list[Block], deadline: Deadline, reporter: Reporter
) -> tuple[Job, dict[str, str]]:
    """The job with each one pinned, and why any had to be left out.

    A model that cannot be had raises here, before anything is trained.
    """
    members, failures = [], {}
    for member in job.plan.members:
        if member.learner.pretrained:
            timer = Timer(_MAX_SHARE * deadline.spare())
            try:
                with reporter.bar(f'{member.name} (preparing)') as report:
                    shop = Workshop(job.device, job.cache, timer, report)
                    work = partial(_prepare, member.learner, own, shop)
                    learner = run_within(timer.remaining(), work)
            except TimeoutError:
                title = f'{member.name} (layer {member.layer})'
                failures[title] = 'the time limit came first'
                reporter.note(f'Left out {title}: {failures[title]}')
                continue
            finally:
                timer.cancelled.set()
            member = replace(member, learner=learner)
        members.append(member)
    plan = replace(job.plan, members=tuple(members))
    return replace(job, plan=plan), failures


def with_learned_blocks(
    plan: Plan, blocks: list[Block], device: torch.device, cache: Path | None
) -> list[Block]:
    """Adds the features that learners bring, such as a text embedding."""
    added = {
        block.name: block
        for member in plan.members
        for block in member.learner.features(blocks, Workshop(device, cache))
    }
    return blocks + list(added.values())


def _prepare(learner: Learner, own: list[Block], shop: Workshop) -> Learner:
    learner = learner.pinned()
    learner.features(own, shop)
    return learner
