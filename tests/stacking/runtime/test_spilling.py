"""Fits within a memory limit, and fits that store few rows."""

import errno
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from bestow_pyg import Predictor, Preset, StackedEnsemble
from bestow_pyg.features import panels, signals
from bestow_pyg.learners import MLP
from bestow_pyg.stacking import bagging
from bestow_pyg.stacking.layers import stored_rows
from bestow_pyg.stacking.runtime import memory
from bestow_pyg.utils.workspace import map_units
from bestow_pyg.utils.workspace.folder import WorkFolder
from tests.toys import NET, Spy, graph, several, trainer

NETS = Preset((NET,), num_folds=3, num_repeats=1)
LIMIT = '64KiB'


@pytest.fixture
def large(sizes):
    sizes(large_cells=100, propagated_cells=100, predicted_cells=2000)


@pytest.fixture
def files(monkeypatch):
    """The size of each file that was made."""
    made, new_array = [], WorkFolder.new_array

    def recorded(folder, size):
        made.append(size)
        return new_array(folder, size)

    monkeypatch.setattr(WorkFolder, 'new_array', recorded)
    return made


def sparsely_labelled():
    data = graph('multiclass', 2400)
    for name in 'train_mask', 'val_mask', 'test_mask':
        data[name][230:] = False
    return data


def weighted():
    data = graph(size=600)
    data.edge_weight = torch.linspace(0, 2, data.num_edges)
    data.x[::7, 1] = torch.nan
    return data


@pytest.mark.filterwarnings('ignore:.*new since the fit')
@pytest.mark.parametrize(
    ('data', 'options'),
    [
        (graph('multiclass', 1400, num_classes=70), {'preset': NETS}),
        (several('multilabel', 600, gaps=0.2), {'preset': NETS}),
        (weighted(), {'directed': True}),
        (graph('binary', 600), {'preset': 'paper', 'learners': ['linear']}),
    ],
    ids=['many classes', 'gaps', 'weighted', 'paper'],
)
def test_a_spilled_fit_gives_the_same_answer(
    data, options, large, files, tmp_path
):
    expected = trainer(**options).fit(data)
    assert not files
    model = trainer(**options, memory_limit=LIMIT, work_dir=tmp_path).fit(data)
    assert len(files) > 10
    assert not os.listdir(tmp_path)
    assert any(f'files under {tmp_path}' in note for note in model.notes_)
    assert model.predict_table().equals(expected.predict_table())
    files.clear()
    known = data.train_mask | data.val_mask
    assert torch.equal(
        model.predict(data, known_mask=known),
        expected.predict(data, known_mask=known),
    )
    assert files and not os.listdir(tmp_path)


def test_a_small_graph_spills_too_under_a_time_limit(files, tmp_path):
    data = graph('multiclass', 600)
    options = {'learners': ['linear'], 'time_limit': 600}
    model = trainer(**options, memory_limit=LIMIT, work_dir=tmp_path).fit(data)
    # The predictions are made in another thread.
    assert 4 * 600 * 3 * 3 in files
    expected = trainer(**options).fit(data).predict_proba()
    assert torch.equal(model.predict_proba(), expected)
    model.refit(data).save(tmp_path / 'model')
    loaded = StackedEnsemble.load(tmp_path / 'model')
    assert loaded.work_dir is None
    assert torch.equal(loaded.predict_proba(), model.predict_proba())


def test_memory_mapped_input_is_read_in_place(tmp_path):
    data, spy = graph(), Spy()
    expected = trainer([Spy()]).fit(data).predict()
    np.save(tmp_path / 'x.npy', data.x)
    np.save(tmp_path / 'edges.npy', data.edge_index)
    data.x = np.load(tmp_path / 'x.npy', mmap_mode='r')
    data.edge_index = torch.from_numpy(np.load(tmp_path / 'edges.npy', 'c'))
    spy = type('Whole', (Spy,), {'scope': 'bag'})()
    trainer([spy], num_layers=1).fit(data)
    read = spy.training_sets[0].rows.blocks[0].values
    assert read.data_ptr() == data.x.ctypes.data
    assert torch.equal(trainer([Spy()]).fit(data).predict(), expected)


def test_a_small_disk_is_refused_before_any_training(monkeypatch, tmp_path):
    spy = Spy()
    monkeypatch.setattr(
        shutil, 'disk_usage', lambda _: SimpleNamespace(free=9)
    )
    with pytest.raises(OSError, match=r'of disk, but .* larger disk'):
        trainer([spy], memory_limit=LIMIT, work_dir=tmp_path).fit(graph())
    assert not spy.training_sets and not os.listdir(tmp_path)


@pytest.mark.skipif(not hasattr(os, 'posix_fallocate'), reason='needs it')
def test_a_disk_that_fills_stops_the_fit_and_a_checkpoint_resumes_it(
    monkeypatch, tmp_path
):
    data, fitted, fit_bag = graph(size=600), [], bagging._fit_copies
    options = {
        'work_dir': tmp_path / 'work',
        'checkpoint_dir': tmp_path / 'kept',
    }
    model = trainer(['linear'], memory_limit=LIMIT, **options)

    def counted(*args):
        fitted.append(args[0])
        return fit_bag(*args)

    def reserve(*args, reserve=os.posix_fallocate):
        if len(fitted) == 2:
            raise OSError(errno.ENOSPC, 'No space left on device')
        reserve(*args)

    monkeypatch.setattr(bagging, '_fit_copies', counted)
    expected, count = trainer(['linear']).fit(data).predict(), len(fitted)
    fitted.clear()
    with monkeypatch.context() as patch:
        patch.setattr(os, 'posix_fallocate', reserve)
        with pytest.raises(OSError, match=r'No space left.*another work_dir'):
            model.fit(data)
    assert not os.listdir(tmp_path / 'work')
    assert torch.equal(model.fit(data).predict(), expected)
    assert len(fitted) == count


def test_a_stopped_fit_repeats_no_finished_propagation(
    large, monkeypatch, tmp_path
):
    data, done = graph('multiclass', 1400, num_classes=5), []
    stop_at, kept = [None], tmp_path / 'kept'

    def counted(work, units, title=None, is_large=True):
        if len(done) == stop_at[0]:
            raise KeyboardInterrupt
        done.extend([title] * is_large)
        return map_units(work, units, title, is_large)

    for module in signals, panels, bagging:
        monkeypatch.setattr(module, 'map_units', counted)
    options = {'preset': NETS, 'memory_limit': LIMIT, 'work_dir': tmp_path}
    expected = trainer(**options).fit(data).predict_proba()
    whole, stop_at[0] = [*done], len(done) - 2
    assert {'predicting', 'propagating features'} < {*whole[:-2]}
    done.clear()
    with pytest.raises(KeyboardInterrupt):
        trainer(**options, checkpoint_dir=kept).fit(data)
    stop_at[0] = None
    shutil.copytree(kept, tmp_path / 'again')
    model = trainer(**options, checkpoint_dir=kept).fit(data)
    assert done == whole
    assert torch.equal(model.predict_proba(), expected)
    assert not os.listdir(kept / 'arrays')

    # With one label changed, only the features' propagation is of use.
    row = int(data.train_mask.nonzero()[0])
    data.y[row] = (data.y[row] + 1) % 5
    other = trainer(**options, checkpoint_dir=tmp_path / 'again').fit(data)
    assert torch.equal(
        other.predict_proba(), trainer(**options).fit(data).predict_proba()
    )


def test_checkpoints_leave_room_for_the_work_files(
    large, monkeypatch, tmp_path
):
    data, usage = graph('multiclass', 600), shutil.disk_usage
    monkeypatch.setattr(
        shutil,
        'disk_usage',
        lambda x: SimpleNamespace(free=9) if x.name == 'arrays' else usage(x),
    )
    with pytest.warns(UserWarning, match='No more arrays are kept') as caught:
        model = trainer(preset=NETS, checkpoint_dir=tmp_path).fit(data)
    assert len(caught) == 1 and not model.failures_


def test_a_model_is_saved_loaded_and_used_within_the_limit(
    large, sizes, files, tmp_path
):
    data = graph('multiclass', 1400, num_classes=5)
    expected = trainer(preset=NETS).fit(data)
    rows = torch.tensor([3, 700])
    reasons = expected.explain(data, rows)
    room = {'memory_limit': '16KiB', 'work_dir': tmp_path / 'work'}
    trainer(preset=NETS, **room).fit(data).save(tmp_path / 'model')
    files.clear()
    model = StackedEnsemble.load(tmp_path / 'model', **room)
    assert 4 * 1400 * 5 in files
    shutil.rmtree(tmp_path / 'model')
    assert torch.equal(model.predict_proba(), expected.predict_proba())
    assert model.evaluate(data) == expected.evaluate(data)
    files.clear()
    sizes(long_rows=100)
    assert model.explain(data, rows).equals(reasons)
    # Each end of the edges has an index of two arrays.
    assert files.count(8 * data.num_edges) >= 4
    assert 16 * data.num_edges in files
    assert not os.listdir(tmp_path / 'work')


def test_few_labels_store_few_rows(large, files, monkeypatch, tmp_path):
    data = sparsely_labelled()
    model = trainer(preset=NETS, memory_limit=LIMIT, work_dir=tmp_path)
    few, test = (
        model.fit(data).predict_proba(mask=data.test_mask),
        data.test_mask,
    )
    assert len(model.fitted_.prediction.values) == 230
    # One [N, C] block for each hop of the features, and none for a signal.
    assert files.count(2 * 2400 * 3) <= 2
    torch.testing.assert_close(
        model.predict_proba()[test], few, atol=2e-3, rtol=0
    )
    others = torch.tensor([2000, 5, 700, 5])
    torch.testing.assert_close(
        model.predict_proba(data, others),
        model.predict_proba()[others],
        atol=2e-3,
        rtol=0,
    )
    accuracy = (few.argmax(1) == data.y[test]).float().mean()
    assert model.evaluate(data)['accuracy'] == pytest.approx(accuracy)

    model.save(tmp_path / 'model')
    loaded = StackedEnsemble.load(tmp_path / 'model')
    assert torch.equal(loaded.predict_proba(mask=test), few)
    with pytest.raises(ValueError, match=r'only the rows of its.*Pass data'):
        loaded.predict()
    assert len(Predictor(loaded, data).predict(Data(data.x[:2]))) == 2

    monkeypatch.setattr(stored_rows, 'are_few', lambda *_: False)
    whole = trainer(preset=NETS).fit(data).predict_proba(mask=test)
    torch.testing.assert_close(whole, few, atol=5e-3, rtol=0)


def test_no_stored_row_receives_its_own_label(large):
    data = sparsely_labelled()
    data.fold_mask = data.train_mask[:, None] & (
        torch.arange(2400)[:, None] // 3 % 3 == torch.arange(3)
    )
    node = int(data.train_mask.nonzero()[0])

    def inputs():
        spy = Spy()
        trainer([['linear'], [spy]], n_jobs=1).fit(data)
        return spy.training_sets[0].rows.matrix()

    before = inputs()
    data.y[node] = (data.y[node] + 1) % 3
    after = inputs()
    assert np.array_equal(before[0], after[0])
    assert not np.array_equal(before, after)


def test_a_mask_picks_rows_of_every_kind_of_answer():
    data = graph()
    data.node_id = [f'n{row}' for row in range(240)]
    model, rows = trainer(['linear']).fit(data), torch.tensor([9, 2, 200])
    for given in None, graph(seed=1):
        for mask in rows, data.test_mask:
            for method in model.predict, model.predict_interval:
                assert torch.equal(method(given, mask), method(given)[mask])
    assert model.predict_table(mask=rows).equals(
        model.predict_table().loc[[9, 2, 200]]
    )
    with pytest.raises(ValueError, match='selects no node'):
        model.predict(mask=torch.zeros(240, dtype=torch.bool))
    with pytest.raises(ValueError, match='numbered 0 to 239'):
        model.predict(mask=[240])


def test_panels_stream_through_a_small_gpu(large, pretend, sizes):
    sizes(predicted_cells=6000)
    data = graph('multiclass', 2000, num_classes=20)
    data.train_mask[200:] = False
    preset = Preset((MLP((16,), num_epochs=1),), num_folds=2, num_repeats=1)
    pretend.capacity = 1_300_000
    model = trainer(preset=preset, device='cuda').fit(data)
    assert any('panels stream' in note for note in model.notes_)
    assert 4 * 2000 * 20 < pretend.peak <= pretend.capacity
    assert not model.failures_
    known = data.train_mask | data.val_mask
    streamed = model.predict_proba(data, known_mask=known)
    on_cpu = model.set_params(device='cpu').predict_proba(
        data, known_mask=known
    )
    torch.testing.assert_close(streamed, on_cpu, atol=5e-3, rtol=0)


def test_a_gpu_that_cannot_hold_the_graph_gives_way_to_the_cpu(pretend):
    pretend.capacity, data = 1000, graph()
    model = trainer(['linear'], device='cuda').fit(data)
    assert any('the CPU does the work' in note for note in model.notes_)
    assert torch.equal(
        model.predict(), trainer(['linear']).fit(data).predict()
    )


def test_little_free_memory_is_enough_to_spill(files, monkeypatch, tmp_path):
    monkeypatch.setattr(memory, 'free_bytes', lambda device: 2**25)
    data = graph('multiclass', 30_000, num_classes=20)
    data.train_mask[600:] = False
    model = trainer(
        ['linear'], num_layers=1, num_folds=4, work_dir=tmp_path
    ).fit(data)
    assert files and not model.failures_
