import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks import accuracy, accuracy_report
from benchmarks.peers import correct_smooth, trees
from benchmarks.stopwatch import Stopwatch


def run(folder, *methods):
    accuracy.main(['--tiny', '--out', str(folder), '--methods', *methods])
    return pd.read_csv(folder / 'accuracy_tiny.csv')


@pytest.mark.slow
def test_peers_learn_and_runs_add_up(tmp_path, monkeypatch):
    monkeypatch.setattr(accuracy, 'RESAMPLES', 3)
    monkeypatch.setattr(trees, 'FOLDS', 2)
    monkeypatch.setattr(trees, 'MAX_ROUNDS', 60)
    monkeypatch.setattr(correct_smooth, 'SCALES', (0.0, 1.0))
    monkeypatch.setattr(correct_smooth, 'CORRECT_WEIGHTS', (0.8,))
    first = run(tmp_path, 'lightgbm', 'sage')
    runs = run(tmp_path, 'sage', 'gcn', 'gat')
    pd.testing.assert_frame_equal(runs[:4], first)
    assert len(runs) == 8
    scores = runs.set_index('method').score
    spread = accuracy.tiny_graph('rmse').y.std().item()
    for peer in ('lightgbm', 'sage', 'gcn', 'gat'):
        assert scores[f'{peer}+cs'] < min(scores[peer], 0.7 * spread)
    assert '| gat+cs |' in (tmp_path / 'accuracy_tiny.md').read_text()
    assert (tmp_path / 'accuracy_tiny.png').stat().st_size

    again = run(tmp_path, 'sage', '--again')
    assert again.score[8:].tolist() == first.score[2:].tolist()
    latest = accuracy_report.read_runs(tmp_path / 'accuracy_tiny.csv')
    assert latest.index.tolist() == [0, 1, 4, 5, 6, 7, 8, 9]


def test_a_preset_learns_and_reports_its_own_score(tmp_path):
    fast = run(tmp_path, 'fast').iloc[0]
    assert fast.score < 0.7 * accuracy.tiny_graph('rmse').y.std().item()
    assert abs(fast.score - fast.reported_score) < 5 * fast.standard_error


def test_autogluon_needs_its_python(tmp_path, capsys):
    with pytest.raises(SystemExit):
        run(tmp_path, 'autogluon')
    assert 'needs --autogluon-python' in capsys.readouterr().err


def test_time_ratio_is_over_shared_splits():
    runs = pd.DataFrame(
        {
            'method': ['autogluon+cs', 'fast', 'fast'],
            'split': [0, 0, 1],
            'score': [5.0, 1.0, 2.0],
            'cpu_seconds': [40.0, 10.0, 30.0],
        }
    ).assign(
        graph='g', metric='rmse', threads=1, reported_score=0, wall_seconds=0
    )
    fast = accuracy_report.summarise(runs).iloc[1]
    assert (fast.splits, fast.score, fast.cpu_seconds) == ('0 1', 1.5, 20)
    assert fast.cpu_over_autogluon == 0.25


def test_standard_error_is_the_binomial_one():
    data = accuracy.tiny_graph('accuracy')
    right = (data.y == 0)[data.test_mask].float()
    expected = right.std(correction=0).item() / len(right) ** 0.5
    always_first = np.tile([1, 0, 0], (240, 1))
    got = accuracy.standard_error(data, 'accuracy', always_first)
    assert got == pytest.approx(expected, rel=0.15)


def test_stopwatch_counts_children_running_and_ended():
    work = (
        'import time\n'
        'while time.process_time() < 0.2: pass\n'
        'print(flush=True); input()'
    )
    watch, pipe = Stopwatch(), subprocess.PIPE
    command = [sys.executable, '-c', work]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as child:
        child.stdout.readline()
        running = watch.read()['cpu_seconds']
        child.communicate(b'\n')
    assert min(running, watch.read()['cpu_seconds']) > 0.15
