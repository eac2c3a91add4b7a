"""What a fit asks of a GPU: copies, waits and memory."""

from dataclasses import replace

import pytest
import torch

from benchmarks import synthetic
from benchmarks.ogb_node import scaled_size_rules
from bestow_pyg import Preset
from bestow_pyg.data.columns.blocks import Block
from bestow_pyg.data.problem import Rows, Shape
from bestow_pyg.learners import MLP, DeepGNN, LightGBM, TrainingSet
from bestow_pyg.stacking.plan import Plan
from bestow_pyg.stacking.runtime import memory
from tests.toys import NET, Spy, graph, plain, trainer


def test_the_mlp_waits_only_at_its_validation_checks(pretend):
    data, counts = graph('multiclass').to('cuda'), []
    rows = torch.arange(240, device='cuda')
    training_set = TrainingSet(
        Rows([Block('x', 'number', data.x)], rows),
        data.y,
        rows[:, None] % 2 == rows[:2],
        3,
        report=lambda _: counts.append((pretend.uploads, pretend.waits)),
        weights=1.0 + rows % 3,
    )
    replace(NET, num_epochs=3).fit(training_set)
    assert torch.tensor(counts).diff(dim=0).tolist() == [[0, 1], [0, 1]]


def test_the_deep_members_epochs_neither_upload_nor_wait(pretend):
    def count(num_epochs):
        before = torch.tensor([pretend.uploads, pretend.waits])
        deep = DeepGNN(1, 4, 0.1, num_epochs=num_epochs)
        assert not plain([deep], device='cuda').fit(graph()).failures_
        return torch.tensor([pretend.uploads, pretend.waits]) - before

    count(1)  # The first fit also chooses the kernel.
    assert torch.equal(count(2), count(21))


@pytest.mark.filterwarnings('ignore:120 known labels are new')
def test_more_chunks_of_rows_upload_nothing_more(pretend, sizes):
    def count_uploads():
        before = pretend.uploads
        model.predict(later)
        return pretend.uploads - before

    learners, later = [replace(NET, num_epochs=1), 'linear'], graph(seed=1)
    model = plain(learners).fit(graph()).set_params(device='cuda')
    at_once = count_uploads()
    sizes(predicted_cells=1000)
    assert count_uploads() == at_once


@pytest.mark.parametrize('num_classes', [0, 2])
def test_trees_that_would_idle_a_gpu_give_way(num_classes):
    def count_trees(num_train, **more):
        shape = Shape(2_449_029, 10**8, num_train, 100, num_classes, 5, **more)
        members = Plan.make(Preset(), shape, chosen=False).members
        return sum(isinstance(x.learner, LightGBM) for x in members)

    assert count_trees(196_615) == count_trees(10_000, on_gpu=True) == 3
    assert count_trees(196_615, on_gpu=True) == 0


@pytest.mark.parametrize('kind', ['products', 'binary', 'weighted'])
def test_the_estimate_covers_the_live_bytes(kind, pretend, monkeypatch, sizes):
    scale, estimates = 0.002, []
    data = synthetic.generate_task('products', scale)
    if kind != 'products':
        data.x, data.y = data.x[:, :4], data.y % 2
    if kind == 'weighted':
        data.edge_index = data.edge_index[:, : data.num_edges // 2]
        data.edge_weight = torch.linspace(1, 2, data.num_edges)

    def recorded(*args, estimate=memory.estimate_bytes):
        estimates.append(sum(estimate(*args).values()))
        return estimate(*args)

    monkeypatch.setattr(memory, 'estimate_bytes', recorded)
    monkeypatch.setattr('bestow_pyg.sparse.edges._CHUNK_NUMBERS', 2**16)
    sizes(predicted_cells=2**16, max_affinity_entries=0)
    preset = Preset((MLP((16,), num_epochs=1),), num_folds=2)
    with scaled_size_rules(scale):
        trainer(preset=preset, device='cuda').fit(data)
    assert pretend.peak < estimates[0] < 2 * pretend.peak


def test_the_hosts_memory_is_checked_too(pretend, monkeypatch):
    monkeypatch.setattr(memory, 'free_host_bytes', lambda: 1000)
    spy = Spy()
    with pytest.raises(MemoryError, match='are free on cpu'):
        trainer([spy], device='cuda').fit(graph())
    assert not spy.training_sets
