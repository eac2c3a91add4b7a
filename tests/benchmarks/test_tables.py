import pytest

from benchmarks import tables
from tests import miniatures


@pytest.mark.slow
def test_tiny(tmp_path, monkeypatch):
    miniatures.shrink_presets(monkeypatch)
    table = tables.main(['--tiny', '--out', str(tmp_path)]).set_index('case')
    assert table.loc['European export', 'ratio'] == pytest.approx(1)
    assert 'link_nearest' in (tmp_path / 'tables.md').read_text()


def test_speed(tmp_path):
    table = tables.main(['--speed', '--tiny', '--out', str(tmp_path)])
    assert (table['ratio'] > 0).all()
    assert 'pandas by hand' in (tmp_path / 'tables_speed.md').read_text()
