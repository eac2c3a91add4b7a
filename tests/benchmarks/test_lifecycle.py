from benchmarks import lifecycle
from tests import miniatures


def test_tiny(tmp_path, monkeypatch):
    miniatures.shrink_presets(monkeypatch)
    arguments = ['--tiny', '--time-limit', '300', '--out', str(tmp_path)]
    assert lifecycle.main(arguments)['coverage'].between(0.82, 0.98).all()
    assert 'best' in (tmp_path / 'lifecycle.md').read_text()
