import pytest

from benchmarks import trouble


@pytest.mark.slow
def test_tiny(tmp_path):
    arguments = ['--tiny', '--studies', 'tails', '--out', str(tmp_path)]
    table = trouble.main(arguments).set_index('case')
    negative = table['negative lower bounds']
    assert negative['log-normal, with no link'] > 0.2
    assert not negative[['log-normal', 'counts', 'mostly zero']].any()
    assert 'mostly zero' in (tmp_path / 'trouble.md').read_text()
