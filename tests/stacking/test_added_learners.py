from dataclasses import replace

import pytest

from bestow_pyg import Preset
from bestow_pyg.data.problem import Shape
from bestow_pyg.learners import LightGBM
from bestow_pyg.stacking.plan import Plan

SHAPE = Shape(2000, 8000, 1000, width=5, num_classes=70, num_copies=5)


def names(preset):
    members = Plan.make(preset, SHAPE, chosen=False).layer(1)
    return {member.learner.label() for member in members}


def test_no_size_rule_drops_an_added_learner():
    added = names(Preset().with_learner('extra_trees'))
    assert added == names(Preset()) | {'extra_trees'}
    assert 'lightgbm' not in added


def test_one_that_cannot_apply_is_named():
    with pytest.warns(UserWarning, match="'text' is left out"):
        assert names(Preset().with_learner('text')) == names(Preset())


def test_only_the_presets_learners_are_cheaper_without_the_graph():
    own = LightGBM(num_rounds=321)
    shape = Shape(2000, 8000, 1000, width=5, num_classes=0, num_copies=5)

    def first_layer(shape):
        plan = Plan.make(Preset().with_learner(own), shape, chosen=False)
        trees = [m for m in plan.layer(1) if m.learner.name == 'lightgbm']
        return [(m.learner.num_rounds, m.blendable) for m in trees]

    informed = [(250, True), (321, True)]
    assert first_layer(shape) == [(100, False), (321, False), *informed]
    assert first_layer(replace(shape, num_entries=0)) == 2 * informed


@pytest.mark.parametrize(
    ('width', 'alone'), [(256, 'sparse_linear'), (260, 'lightgbm')]
)
def test_on_words_alone_a_ridge_takes_the_place_of_the_trees(width, alone):
    shape = Shape(2000, 8000, 1000, width, 4, 5, has_sparse=True)
    plan = Plan.make(Preset(), shape, chosen=False)
    names = [m.learner.name for m in plan.layer(1) if m.own_features]
    assert names == [alone, 'mlp', 'linear']


@pytest.mark.parametrize(
    ('labels', 'networks'), [(299, set()), (300, {'mlp', 'class_mlp'})]
)
def test_few_labels_on_wide_features_get_no_network_on_top(labels, networks):
    shape = Shape(2000, 8000, labels, 256, 4, 5, has_vectors=True)
    plan = Plan.make(Preset(), shape, chosen=False)
    names = {member.learner.name for member in plan.layer(2)}
    assert names == {'lightgbm', 'linear', 'extra_trees'} | networks
