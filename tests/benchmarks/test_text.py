import pandas as pd
import pytest

from benchmarks import text
from benchmarks.peers import correct_smooth
from tests import miniatures

pytest.importorskip('transformers')


@pytest.mark.slow
def test_each_method_runs_once_and_is_tabled(tmp_path, monkeypatch):
    monkeypatch.setattr(correct_smooth, 'SCALES', (1.0,))
    miniatures.shrink_presets(monkeypatch, smoothed_features=False)
    argv = ['--tiny', '--out', str(tmp_path)]
    text.main([*argv, '--methods', 'embedding', 'sage'])
    text.main(argv)
    runs = pd.read_csv(tmp_path / 'text_tiny.csv', index_col='method')
    assert sorted(runs.index) == sorted([*text.METHODS, 'sage+cs'])
    # The tiny graph's text names its class.
    assert (runs.loc[['tf-idf', 'frozen'], 'without_graph'] > 0.9).all()
    assert '| fine-tuned |' in (tmp_path / 'text_tiny.md').read_text()
