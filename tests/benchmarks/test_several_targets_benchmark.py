import pytest

from benchmarks import several_targets
from tests import toys


@pytest.mark.slow
def test_tiny(tmp_path, monkeypatch):
    tasks = {'blogcatalog': 'multilabel', 'county_multi': 'regression'}
    monkeypatch.setattr(
        several_targets, 'load', lambda name: toys.several(tasks[name])
    )
    monkeypatch.setattr(several_targets, 'StackedEnsemble', toys.trainer)
    table = several_targets.main(['--out', str(tmp_path)])
    assert table['fits'].tolist() == [1, 1, 3]
    assert table['test f1_micro'][0] > 0.9
    assert (table['test r2'][1:] > 0.9).all()
    assert 'county_multi' in (tmp_path / 'several_targets.md').read_text()
