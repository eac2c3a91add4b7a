import pytest

from benchmarks.interfaces import exports
from tests import miniatures


@pytest.mark.slow
def test_tiny(tmp_path, monkeypatch):
    miniatures.shrink_presets(monkeypatch)
    table = exports.main(['--tiny', '--out', str(tmp_path)]).set_index('case')
    row = table.loc['European export']
    assert row['test RMSE'] == pytest.approx(row['its test RMSE'])
    assert 'link_nearest' in (tmp_path / 'exports.md').read_text()
