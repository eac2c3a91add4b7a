import pandas as pd
import pytest

from benchmarks.presets import checkouts


def test_times_are_summed_and_error_ratios_averaged():
    runs = pd.DataFrame(
        {
            'task': ['a', 'a', 'b', 'b'],
            'checkout': ['ours', 'theirs'] * 2,
            'metric': ['rmse', 'rmse', 'accuracy', 'accuracy'],
            'test': [3.0, 2.0, 0.9, 0.8],
            'CPU s': [1.0, 4.0, 2.0, 6.0],
        }
    )
    total = checkouts.summarise(runs).iloc[-1]
    assert total.tolist() == ['all', 3, 10, 0.3, pytest.approx(1.0)]


@pytest.mark.slow
def test_a_checkout_ties_with_itself(tmp_path):
    argv = [str(checkouts.HERE), '--tasks', 'ring', '--out', str(tmp_path)]
    assert checkouts.main(argv)['error ratio'].tolist() == [1, 1]
