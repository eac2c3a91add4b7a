import pandas as pd
import pytest
import torch

from benchmarks import accuracy
from benchmarks.peers import correct_smooth, tuned_gnn
from benchmarks.peers.convolutions import Gcn
from benchmarks.peers.task import Task
from benchmarks.peers.tuned_gnn import Setting

START = Setting('gcn', 2, 32, 'layer', True, 0.0, 0.01, 0.0)


@pytest.fixture(autouse=True)
def small_search(monkeypatch):
    starts = [START, START._replace(kind='sage', norm='none')]
    monkeypatch.setattr(tuned_gnn, 'STARTS', starts)
    monkeypatch.setattr(accuracy, 'RESAMPLES', 3)
    monkeypatch.setattr(correct_smooth, 'SCALES', (0.0, 1.0))
    monkeypatch.setattr(correct_smooth, 'CORRECT_WEIGHTS', (0.8,))


def test_a_layer_is_convolution_plus_residual_then_norm_and_relu():
    task = Task.from_data(accuracy.tiny_graph('rmse'), 'rmse')
    network = tuned_gnn.Network(task, 3, START._replace(depth=1))
    x = torch.tensor(task.numbers())
    summed = network.layers[0](x) + network.residuals[0](x)
    centred = summed - summed.mean(1, keepdim=True)
    normed = centred / (centred.square().mean(1, keepdim=True) + 1e-5).sqrt()
    torch.testing.assert_close(network(x), network.head(normed.relu()))


def test_the_search_changes_one_field_of_the_best_and_resumes(tmp_path):
    task = Task.from_data(accuracy.tiny_graph('rmse'), 'rmse')
    first = tuned_gnn.search(task, tmp_path / 'log.csv', 2, epochs=5)
    trials = tuned_gnn.search(task, tmp_path / 'log.csv', 4, epochs=5)
    pd.testing.assert_frame_equal(trials[:2], first)
    settings = trials[list(Setting._fields)]
    assert not settings.duplicated().any()
    leader = settings.loc[first.error.idxmin()]
    assert (settings.loc[2] != leader).sum() == 1
    assert (trials.error_with_cs <= trials.error).all()


def test_the_benchmark_runs_the_best_trial_and_counts_every_trial(tmp_path):
    arguments = ['--tiny', '--methods', 'tuned', '--settings', '3']
    accuracy.main([*arguments, '--out', str(tmp_path)])
    trials = pd.read_csv(tmp_path / 'search_ring.csv')
    runs = pd.read_csv(tmp_path / 'accuracy_tiny.csv')
    least = trials[list(tuned_gnn.ERRORS)].min()
    assert runs.reported_score.tolist() == pytest.approx(least.tolist())
    assert runs.cpu_seconds[0] == pytest.approx(trials.cpu_seconds.sum())


def test_no_trial_is_wider_than_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tuned_gnn, 'STARTS', [START._replace(width=256)])
    # Only the width and the residual connections are left to change.
    monkeypatch.setattr(tuned_gnn, 'GRID', {'width': (32, 64)})
    monkeypatch.setattr(tuned_gnn, 'NORMS', {'layer': torch.nn.LayerNorm})
    monkeypatch.setattr(tuned_gnn, 'CONVOLUTIONS', {'gcn': Gcn})
    task = Task.from_data(accuracy.tiny_graph('rmse'), 'rmse')
    trials = tuned_gnn.search(task, tmp_path / 'log.csv', 2, 1, max_width=32)
    assert set(trials.width) == {32}
    more = tuned_gnn.search(task, tmp_path / 'log.csv', 3, 1, max_width=64)
    assert more.width.tolist() == [32, 32, 64]
