import numpy as np
import pytest

from bestow_pyg.utils.ranges import find_keys, stable_order


@pytest.mark.parametrize('dtype', [np.int32, np.int64, float])
@pytest.mark.parametrize('bound', [5, 2**31 - 1])
def test_the_order_is_that_of_a_stable_sort(dtype, bound):
    keys = np.random.default_rng(0).integers(-bound, bound, 3000).astype(dtype)
    for each in keys, keys * 3:
        assert (stable_order(each) == np.argsort(each, kind='stable')).all()


@pytest.mark.parametrize('held', [[0, 2, 2, 7], [-3, 2], [4, 900]])
def test_a_key_is_found_at_its_first_place(held):
    keys = np.arange(-5, 20)
    expected = [held.index(x) if x in held else -1 for x in keys]
    assert find_keys(keys, np.array(held)).tolist() == expected
