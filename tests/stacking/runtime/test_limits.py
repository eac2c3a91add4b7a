"""Time, memory and failure."""

import threading
import time
from dataclasses import dataclass, field, replace

import pytest
import torch

from bestow_pyg.data.problem import Shape
from bestow_pyg.learners import DeepGNN, Learner, Linear
from bestow_pyg.learners.common.timer import Timer
from bestow_pyg.stacking import presets
from bestow_pyg.stacking.plan import Plan
from bestow_pyg.stacking.runtime import memory
from tests import toys
from tests.toys import FULL, NET, TREES, Broken, graph, plain, trainer


@pytest.fixture(scope='module')
def data():
    return graph()


class FakeClock:
    """Passes a millisecond at each reading, and a whole wait for a sleeper."""

    def __init__(self):
        self.seconds = 0.0
        self.asleep, self.wake = threading.Event(), threading.Event()

    def now(self):
        self.seconds += 1e-3
        return self.seconds

    def wait(self, event, seconds):
        while not event.wait(0.01):
            if self.asleep.is_set():
                self.asleep.clear()
                self.seconds += seconds
                return False
        return True


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(Timer, 'clock', FakeClock())
    yield Timer.clock
    Timer.clock.wake.set()


class Sleeping(Learner):
    name = 'slow'

    def fit(self, training_set):
        clock = Timer.clock
        clock.asleep.set()
        clock.wake.wait()
        raise TimeoutError


def test_a_sleeping_learner_is_cut_off_and_leaves_time_for_others(data, clock):
    model = plain([Sleeping(), 'linear'], time_limit=4, num_layers=2, n_jobs=1)
    model.fit(data)
    assert 2 < clock.seconds < 4
    assert set(model.failures_) == {'slow (layer 1)', 'slow (layer 2)'}
    assert 'time limit' in model.failures_['slow (layer 1)']
    assert 'slow' not in model.leaderboard()['candidate'].tolist()
    assert toys.rmse(model, data) < 0.8 * data.y.std()


def test_learners_that_heed_the_timer_keep_what_they_have(data, clock):
    endless = [
        replace(TREES, num_rounds=10**7, patience=10**7),
        DeepGNN(1, 4, num_epochs=10**7),
        replace(NET, num_epochs=10**7, max_steps=10**8, patience=10**7),
    ]
    model = plain(endless, time_limit=0.5, n_jobs=1).fit(data)
    assert 0.25 < clock.seconds < 0.5
    assert not model.failures_


def test_a_limit_too_short_for_any_learner_is_reported(data):
    with pytest.raises(TimeoutError, match='time_limit'):
        plain(time_limit=1e-6).fit(data)
    with pytest.warns(UserWarning, match='No learner'):
        model = trainer(time_limit=1e-6).fit(data)
    assert 'linear (layer 2)' in model.failures_
    assert model.predict().isfinite().all()


@pytest.mark.parametrize(
    ('error', 'reason'),
    [(KeyError('lost'), 'lost'), (TimeoutError('hub'), 'hub'), (None, 'NaN')],
)
def test_a_learner_that_fails_is_reported_and_left_out(data, error, reason):
    with pytest.warns(UserWarning, match='Left out broken'):
        model = trainer(['linear', Broken(error)]).fit(data)
    assert reason in model.failures_['broken (layer 1)']
    assert torch.equal(
        model.predict(), trainer(['linear']).fit(data).predict()
    )
    assert model.predict(graph(seed=1)).isfinite().all()


@pytest.mark.filterwarnings('ignore:Left out')
def test_a_fit_in_which_every_learner_fails_raises(data):
    with pytest.raises(ValueError, match=r'Every learner.*lost'):
        trainer([Broken(KeyError('lost'))]).fit(data)


def test_a_job_too_large_for_memory_is_refused_at_once(data, monkeypatch):
    spy = toys.Spy()
    monkeypatch.setattr(memory, 'free_bytes', lambda device: 1000)
    with pytest.raises(MemoryError, match=r'needs about .*iB.*num_folds'):
        trainer([spy]).fit(data)
    assert not spy.training_sets


def test_the_memory_estimate_grows_with_the_graph():
    def estimate(nodes, **more):
        shape = Shape(nodes, 50 * nodes, nodes // 10, 100, 47, 5, **more)
        plan = Plan.make(FULL, shape, chosen=False)
        return sum(memory.estimate_bytes(plan, shape).values())

    assert estimate(20_000_000) == pytest.approx(10 * estimate(2_000_000), 0.2)
    assert estimate(2_000_000) > 8 * 50 * 2_000_000
    # Two more matrices, and a half-precision mean of x at one and two hops.
    added = estimate(2_000_000, directed=True) - estimate(2_000_000)
    assert added > (2 * 8 * 50 + 2 * 2 * 100) * 2_000_000


@dataclass(frozen=True)
class Hungry(toys.Spy):
    threads: set = field(default_factory=set)

    def fit(self, training_set):
        self.training_sets.append(training_set)
        self.threads.add(threading.get_ident())
        time.sleep(0.1)
        return Linear().fit(training_set)

    def bytes(self, shape):
        return 2**30


@pytest.mark.parametrize(('gibibytes', 'side_by_side'), [(1.5, 0), (9, 1)])
def test_folds_share_one_matrix_and_run_side_by_side_as_memory_allows(
    data, monkeypatch, gibibytes, side_by_side
):
    free, hungry = int(gibibytes * 2**30), Hungry()
    monkeypatch.setattr(memory, 'free_bytes', lambda device: free)
    plain([hungry], n_jobs=3).fit(data)
    assert (len(hungry.threads) > 1) == side_by_side
    assert (
        len({id(training_set.rows) for training_set in hungry.training_sets})
        == 1
    )


@pytest.fixture
def small_presets(monkeypatch):
    """'fast' is linear, and 'default' is the learner that a test names."""

    def install(learner):
        for name, only in (('fast', 'linear'), ('default', learner)):
            preset = replace(FULL, learners=(only,), num_layers=1)
            monkeypatch.setitem(presets._PRESETS, name, preset)
        return trainer(preset='fast', n_jobs=1).fit(graph())

    return install


def test_a_slow_preset_that_is_cut_short_loses_to_the_quick_one(
    data, clock, small_presets
):
    crawling = replace(
        TREES, learning_rate=1e-4, num_rounds=10**7, patience=10**7
    )
    fast, start = small_presets(crawling), clock.seconds
    model = trainer(preset='default', time_limit=0.5, n_jobs=1).fit(data)
    assert 0.25 < clock.seconds - start < 0.5
    assert torch.equal(model.predict(), fast.predict())
    assert "preset 'fast'" in model.notes_[-1]


def test_a_limit_that_is_never_felt_changes_nothing(
    data, clock, small_presets
):
    fast = small_presets(replace(TREES, num_rounds=1))
    limited = trainer(preset='default', time_limit=1000).fit(data)
    assert limited.score_ > fast.score_
    assert torch.equal(
        limited.predict(), trainer(preset='default').fit(data).predict()
    )


def test_a_preset_of_ones_own_has_no_quicker_one():
    best = replace(presets.Preset.named('best'), calibration=False)
    quicker = presets.quicker_presets(best)
    assert list(quicker) == ['fast', 'default']
    assert quicker['default'] == presets.Preset(calibration=False)
    assert not presets.quicker_presets(best.with_learner('knn'))
    assert not presets.quicker_presets('paper')
