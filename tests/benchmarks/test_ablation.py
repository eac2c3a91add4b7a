import pandas as pd
import pytest

from benchmarks import ablation


@pytest.mark.slow
def test_ingredients_are_turned_off_one_at_a_time(tmp_path):
    ablation.main(['ingredients', '--tiny', '--out', str(tmp_path)])
    errors = pd.read_csv(tmp_path / 'ingredients.csv', index_col='without')
    names = ['nothing', *ablation.SWITCHES, *ablation.STACKERS]
    assert list(errors.index) == names
    # The ring has no wide features to smooth, but its labels travel.
    assert errors.test['smoothed features'] == errors.test['nothing']
    assert errors.test['label signals'] != errors.test['nothing']


@pytest.mark.slow
def test_shuffled_labels_and_rewired_edges_give_nothing(tmp_path):
    ablation.main(['honesty', '--tiny', '--out', str(tmp_path)])
    cases = pd.read_csv(tmp_path / 'honesty.csv')
    assert len(cases) == 3
    assert (cases.test / cases.baseline).between(0.9, 1.1).all()


def test_the_label_signals_are_turned_off_together(tmp_path):
    ablation.main(['signals', '--tiny', '--out', str(tmp_path)])
    errors = pd.read_csv(tmp_path / 'signals.csv', index_col='without').test
    assert errors.index[-1] == 'all three'
    assert errors.nunique() == 3
