import pytest
import torch

from bestow_pyg.learners import CatBoost, LightGBM
from tests.toys import graph, plain


def fit(learner):
    return plain([learner], num_folds=2).fit(graph('binary'))


def count_trees(learner):
    (bag,) = fit(learner).fitted_.stack.bags.values()
    return [model.text.count(b'\nTree=') for model in bag.models]


def test_lightgbm_aliases_win_over_our_defaults():
    main = {'learning_rate': 0.4, 'min_data_in_leaf': 15}
    by_alias, by_main, default = (
        fit(LightGBM(num_rounds=9, params=params)).predict_proba()
        for params in ({'eta': 0.4, 'min_child_samples': 15}, main, {})
    )
    assert torch.equal(by_alias, by_main)
    assert not torch.equal(by_alias, default)
    params = {'n_estimators': 7, 'early_stopping_rounds': 0}
    assert count_trees(LightGBM(params=params)) == [7, 7]


def test_lightgbm_maximises_a_score():
    data = graph('binary')

    def auc(learner):
        return fit(learner).evaluate(data, data.train_mask)['roc_auc']

    params = {'metric': 'auc'}
    assert min(count_trees(LightGBM(params=params))) > 1
    assert auc(LightGBM(params=params)) > auc(LightGBM(num_rounds=1))


def test_catboost_aliases_win_over_our_defaults():
    pytest.importorskip('catboost')
    params = {'eta': 0.5, 'max_depth': 2, 'n_estimators': 9, 'silent': True}
    by_alias = fit(CatBoost(params=params))
    by_field = fit(CatBoost(learning_rate=0.5, depth=2, num_rounds=9))
    assert torch.equal(by_alias.predict_proba(), by_field.predict_proba())


def test_catboost_gets_no_callback_on_a_gpu(monkeypatch):
    catboost = pytest.importorskip('catboost')
    real_fit, given = catboost.CatBoost.fit, []

    def on_the_cpu(model, *args, **options):
        given.append(options['callbacks'])
        model.set_params(task_type='CPU')
        return real_fit(model, *args, **options)

    monkeypatch.setattr(catboost.CatBoost, 'fit', on_the_cpu)
    fit(CatBoost(num_rounds=2, params={'task_type': 'GPU'}))
    assert given == [None, None]
