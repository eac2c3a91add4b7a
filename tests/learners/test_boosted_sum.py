import lightgbm
import numpy as np
import pytest

from bestow_pyg.learners.trees.boosted_sum import Trees


def boost(num_classes=1, **params):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1300, 4)).astype(np.float32)
    x[:, 0] = rng.integers(70, size=len(x))
    x[:, 3] *= rng.random(len(x)) < 0.5
    y = x[:, 0] % 3 + x[:, 1] * x[:, 2] + (x[:, 3] == 0)
    x[::7, :2] = np.nan
    if num_classes > 1:
        y = y.astype(int) % num_classes
        params |= {'objective': 'multiclass', 'num_class': num_classes}
    params |= {'verbosity': -1, 'num_threads': 1, 'min_data_per_group': 5}
    dataset = lightgbm.Dataset(x, y, categorical_feature=[0])
    booster = lightgbm.train(params, dataset, 8)
    # Gaps, levels and sizes that the trees have not seen.
    x[::5, 2:] = np.nan
    x[:6, :2] = np.array([-1, -0.5, 70, 1e12, np.inf, -np.inf])[:, None]
    return booster, x


@pytest.mark.parametrize('num_classes', [1, 3])
@pytest.mark.parametrize('params', [{}, {'min_data_in_leaf': 1000}])
def test_sums_equal_lightgbms_own(num_classes, params):
    booster, x = boost(num_classes, **params)
    trees = Trees.parse(booster.model_to_string())
    expected = booster.predict(x, raw_score=True).reshape(len(x), -1)
    np.testing.assert_array_equal(trees.sum(x, num_classes), expected)


def test_a_value_beside_a_threshold_goes_the_same_way():
    booster, x = boost()
    trees = Trees.parse(booster.model_to_string())
    near = [np.nextafter(trees.thresholds, end) for end in np.float32([-9, 9])]
    x[:, 1:] = np.resize([trees.thresholds, *near], len(x))[:, None]
    np.testing.assert_array_equal(trees.sum(x, 1)[:, 0], booster.predict(x))


@pytest.mark.parametrize(
    'params',
    [
        {'linear_tree': True},
        {'zero_as_missing': True},
        {'boosting': 'rf', 'bagging_freq': 1, 'bagging_fraction': 0.5},
    ],
)
def test_unusual_trees_are_left_to_lightgbm(params):
    assert Trees.parse(boost(**params)[0].model_to_string()) is None


def test_a_damaged_tree_is_left_to_lightgbm():
    text = boost()[0].model_to_string()
    assert Trees.parse(text.replace('left_child=', 'left_child=99', 1)) is None
