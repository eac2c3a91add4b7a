import pytest

from benchmarks import bestow_ablations
from tests import toys


@pytest.mark.slow
def test_tiny_run_shows_the_leak_that_bagging_closes(tmp_path, monkeypatch):
    monkeypatch.setattr(bestow_ablations, 'NETWORK', toys.NET)
    options = ['--tiny', '--out', str(tmp_path)]
    ablations, leakage = bestow_ablations.main(options)
    studies = {'steps', 'steps, no bagging', 'baseline'}
    assert set(ablations['study']) == studies | set(bestow_ablations.SWEEPS)
    assert ablations[['train', 'test']].stack().between(0.3, 1).all()
    on_training_nodes = leakage.groupby('mode')['train']
    assert on_training_nodes.min()['no bagging'] > 0.3
    assert on_training_nodes.max()['fold-consistent'] < 0.05
    assert leakage['test'].max() < 0.05
    assert '| bagging | 1 |' in (tmp_path / 'bestow_leakage.md').read_text()
    assert (tmp_path / 'bestow_leakage.png').stat().st_size > 0
