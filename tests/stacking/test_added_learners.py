import pytest

from bestow_pyg import Preset
from bestow_pyg.data.problem import Shape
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
