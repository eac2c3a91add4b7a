import ctypes
import os
import platform
import signal
import threading
import time
from multiprocessing import forkserver
from pathlib import Path

import joblib
import pytest
import torch

from bestow_pyg import Preset
from bestow_pyg.data.problem import Rows
from bestow_pyg.learners import (
    LGCN,
    MLP,
    DeepGNN,
    LabelAttention,
    LabelPropagation,
    LightGBM,
    Linear,
)
from bestow_pyg.learners.networks.mlp import MLPModel
from bestow_pyg.sparse import Operator
from bestow_pyg.stacking.runtime.cluster import Cluster
from bestow_pyg.utils.workspace import Workspace, folder, map_units
from tests.stacking.timeline.test_time import read, shop
from tests.toys import NET, TREES, Slow, Spy, graph, plain, trainer

dask = pytest.importorskip('dask')
distributed = pytest.importorskip('distributed')

FORK = {'distributed.worker.multiprocessing-method': 'forkserver'}


NETS = Preset((NET,), num_folds=3, num_repeats=1)


# For the whole file, since a cluster takes longer to start than a test.
@pytest.fixture(scope='module')
def cluster():
    # Workers forked from one server share its import of torch.
    forkserver.set_forkserver_preload(['tests.toys', 'distributed'])
    forkserver.ensure_running()
    with (
        dask.config.set(FORK),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host='127.0.0.1',
            dashboard_address=None,
            silence_logs=50,
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        client.run(torch.set_num_threads, torch.get_num_threads())
        yield client


@pytest.fixture
def apart(client, tmp_path, monkeypatch):
    """A folder whose path leads elsewhere on one worker, and that worker."""
    if not os.path.exists('/proc/self/cwd'):
        pytest.skip('needs a path that differs by process')
    first, second = client.nthreads()
    before = os.getcwd()
    monkeypatch.chdir(tmp_path)
    client.run(os.chdir, tmp_path, workers=[first])
    yield '/proc/self/cwd', second
    client.run(os.chdir, before)


def fit_on_the_cluster(model, data):
    with joblib.parallel_config(backend='dask'):
        return model.fit(data)


def kill_the_first_to_work(log, workers):
    give_up = time.monotonic() + 120
    while not os.listdir(log) and time.monotonic() < give_up:
        time.sleep(0.01)
    pid = int(os.listdir(log)[0].split()[0])
    assert pid in workers
    os.kill(pid, signal.SIGKILL)


def test_a_worker_that_cannot_see_the_folder_is_named(apart):
    work_dir, worker = apart
    spy = Spy()
    with pytest.raises(OSError, match=f'The worker {worker} cannot see'):
        fit_on_the_cluster(trainer([spy], work_dir=work_dir), graph())
    assert not spy.training_sets


def test_with_no_shared_folder_the_rows_are_sent(apart, monkeypatch):
    data, sent = graph(), []
    expected = trainer([TREES], num_folds=6).fit(data).predict()

    def counted(rows):
        sent.append(len(rows))
        return rows.__dict__

    monkeypatch.setattr(folder, 'default_parent', lambda: Path(apart[0]))
    monkeypatch.setattr(Rows, '__getstate__', counted, raising=False)
    model = fit_on_the_cluster(trainer([TREES], num_folds=6), data)
    assert torch.equal(model.predict(), expected)
    bags = (model.leaderboard()['seconds'][1:] > 0).sum()
    assert 0 < len(sent) <= bags
    assert any(f'{apart[1]} cannot see' in note for note in model.notes_)


def test_every_kind_of_learner_trains_there(client, monkeypatch):
    learners = [TREES, NET, 'linear', 'label_propagation']
    expected = trainer(learners).fit(graph()).predict()
    for kind in LightGBM, MLP, Linear, LabelPropagation:
        monkeypatch.setattr(kind, 'fit', None)
    model = fit_on_the_cluster(trainer(learners), graph())
    assert not model.failures_
    assert torch.equal(model.predict(), expected)


@pytest.mark.parametrize(
    'learner',
    [
        NET,
        LabelAttention(max_steps=16),
        DeepGNN(num_blocks=2, num_epochs=4),
        LGCN(num_epochs=3),
    ],
    ids=lambda learner: learner.name,
)
def test_each_fold_of_a_network_is_a_task(client, sizes, monkeypatch, learner):
    sizes(max_batched_seconds=0)
    expected = trainer([learner], num_folds=3).fit(graph())
    units, submit = [], client.submit

    def recorded(run, task, unit, **options):
        units.append(unit)
        return submit(run, task, unit, **options)

    monkeypatch.setattr(client, 'submit', recorded)
    model = fit_on_the_cluster(trainer([learner], num_folds=3), graph())
    assert not model.failures_
    members = model.fitted_.stack.plan.members
    bags = sum(x.learner.name == learner.name for x in members)
    assert units.count(1) == units.count(2) == bags > 0
    scores = [
        x.leaderboard().drop(columns='seconds') for x in (model, expected)
    ]
    assert scores[0].equals(scores[1])
    assert torch.equal(model.predict(), expected.predict())


@pytest.mark.skipif(platform.libc_ver()[0] != 'glibc', reason='needs glibc')
def test_a_worker_reuses_the_memory_that_it_frees(client, tmp_path):
    def count_faults(unit):
        import resource

        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        for _ in range(200):
            torch.ones(2**18)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    # What Dask's environment does to a worker that it spawns.
    client.run(lambda: ctypes.CDLL(None).mallopt(-1, 65536))
    client.run(lambda: ctypes.CDLL(None).mallopt(-3, 2**17))
    with Workspace(work_dir=tmp_path).entered() as space:
        space.workers = Cluster(client, space.folder)
        # Fresh memory would fault 200 times on each of 256 pages.
        assert max(map_units(count_faults, [1, 2])) < 10_000


def test_a_large_graph_is_propagated_and_predicted_there(
    client, sizes, tmp_path, monkeypatch, capsys
):
    sizes(large_cells=100, propagated_cells=100, predicted_cells=10_000)
    data = graph('multiclass', 2000, num_classes=40)
    expected = trainer(preset=NETS).fit(data).predict_proba()
    monkeypatch.setattr('bestow_pyg.stacking.runtime.cluster._FILE_BYTES', 999)
    monkeypatch.setattr('bestow_pyg.sparse.csr._MIN_SENT_ENTRIES', 0)
    monkeypatch.setattr(MLPModel, 'predict', None)
    iterate = Operator.iterate

    def only_narrow(step, x, steps):
        assert x.shape[1] < 3
        return iterate(step, x, steps)

    monkeypatch.setattr(Operator, 'iterate', only_narrow)
    model = trainer(
        preset=NETS, work_dir=tmp_path, memory_limit='2MiB', verbose=True
    )
    assert torch.equal(
        fit_on_the_cluster(model, data).predict_proba(), expected
    )
    assert not os.listdir(tmp_path)
    assert 'propagating labels' in capsys.readouterr().err


def test_histories_are_scanned_there(client, sizes, monkeypatch):
    data = read(shop(0, 90))
    expected = trainer(['linear']).fit(data).predict()
    sizes(sent_events=0)
    parts, submit = [], client.submit

    def recorded(run, task, unit, **options):
        parts.append(b'scan_part' in task.read_bytes())
        return submit(run, task, unit, **options)

    monkeypatch.setattr(client, 'submit', recorded)
    model = fit_on_the_cluster(trainer(['linear']), data)
    assert any(parts) and not model.failures_
    assert torch.equal(model.predict(), expected)


def test_work_that_cannot_be_sent_stays(client, tmp_path):
    lock = threading.Lock()
    with Workspace(work_dir=tmp_path).entered() as space:
        space.workers = Cluster(client, space.folder)
        with pytest.warns(UserWarning, match='cannot be sent'):
            assert [*map_units(lambda k: lock.locked() + k, [1, 2])] == [1, 2]


def test_a_tensor_that_changes_is_sent_again(client, tmp_path):
    x = torch.zeros(2**19)
    with Workspace(work_dir=tmp_path).entered() as space:
        space.workers = Cluster(client, space.folder)
        for value in 1, 2:
            x.fill_(value)
            first, second = map_units(lambda k: x[1:] * k, [1, 10])
            assert (first == value).all() and (second == 10 * value).all()


def test_a_lost_worker_costs_only_its_own_task(client, tmp_path):
    data, workers = graph(), client.run(os.getpid).values()
    killer = threading.Thread(
        target=kill_the_first_to_work, args=(tmp_path, workers)
    )
    killer.start()
    slow = plain([Slow(0.3, str(tmp_path))], num_folds=6)
    model = fit_on_the_cluster(slow, data)
    killer.join()
    assert len(os.listdir(tmp_path)) == 7
    expected = plain([Slow()], num_folds=6).fit(data).predict()
    assert torch.equal(model.predict(), expected)
