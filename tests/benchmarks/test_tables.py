import pytest

from benchmarks import tables
from tests import miniatures


def test_tiny(tmp_path, monkeypatch):
    miniatures.shrink_presets(monkeypatch)
    table = tables.main(['--tiny', '--out', str(tmp_path)]).set_index('case')
    assert table.loc['European export', 'ratio'] == pytest.approx(1)
    assert 'link_nearest' in (tmp_path / 'tables.md').read_text()
