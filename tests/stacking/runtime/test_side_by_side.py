"""The members of a layer train at once, and give what they would in turn."""

import threading
from dataclasses import dataclass, field, replace
from typing import ClassVar

import pytest
import torch

from bestow_pyg.learners import DeepGNN, Learner, Linear
from tests.toys import FULL, NET, TREES, Broken, graph, plain, trainer


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    assert torch.get_num_threads() == 2
    torch.set_num_threads(before)


@dataclass(frozen=True, eq=False)
class Watched(Learner):
    """A linear model that first calls ``before`` with its training set."""

    before: object = field(default=lambda training_set: None)

    name: ClassVar = 'watched'
    scope: ClassVar = 'bag'
    thread_safe: ClassVar = True

    def fit(self, training_set):
        self.before(training_set)
        return Linear().fit(training_set)


def test_two_members_run_at_once_with_a_thread_each():
    both, counts = threading.Barrier(2, timeout=20), []

    def meet(training_set):
        both.wait()
        counts.append((torch.get_num_threads(), training_set.threads))

    model = plain([Watched(meet), Watched(meet)], n_jobs=2).fit(graph())
    assert not model.failures_ and counts == [(1, 1)] * 2


@pytest.mark.parametrize('options', [{'n_jobs': 1}, {'time_limit': 600}])
def test_one_job_or_a_time_limit_takes_them_in_turn(options):
    inside = []

    def note(training_set):
        inside.append(threading.current_thread().name.startswith('bestow'))

    plain([Watched(note), Watched(note)], **{'n_jobs': 2} | options).fit(
        graph()
    )
    assert inside == [False, False]


def test_the_answers_are_those_of_one_thread():
    tried = DeepGNN(num_blocks=1, width=4, num_epochs=3, tolerance=-1.0)
    layers = [[TREES, NET, 'linear'], [TREES, NET, tried]]
    # The eigenvectors are rounded differently on two threads.
    preset = replace(FULL, structural_columns=False)
    at_once = trainer(layers, preset=preset, n_jobs=2).fit(graph())
    torch.set_num_threads(1)
    in_turn = trainer(layers, preset=preset, n_jobs=1).fit(graph())
    torch.set_num_threads(2)
    torch.testing.assert_close(at_once.predict(), in_turn.predict())
    assert at_once.notes_ == in_turn.notes_
    assert any('Gave up deep_gnn' in note for note in at_once.notes_)


def test_a_member_that_fails_is_left_out_alone():
    def fail(training_set):
        raise RuntimeError('no luck')

    with pytest.warns(match='RuntimeError: no luck'):
        model = plain([Watched(fail), 'linear'], n_jobs=2).fit(graph())
    assert torch.equal(model.predict(), plain().fit(graph()).predict())


def test_an_interrupt_stops_the_members_that_have_begun():
    told = []

    def wait(training_set):
        told.append(training_set.timer.cancelled.wait(20))

    learners = [Broken(KeyboardInterrupt()), Watched(wait), Watched(wait)]
    with pytest.raises(KeyboardInterrupt):
        plain(learners, n_jobs=2).fit(graph())
    assert told and all(told)
