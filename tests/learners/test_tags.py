"""A user's learner declares tags, and the trainer treats it as a built-in."""

import ast
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import torch

from bestow_pyg import Preset, StackedEnsemble, learners, stacking
from bestow_pyg.learners import (
    GRAPH,
    LABELS,
    Learner,
    LightGBM,
    Linear,
    Shape,
    storable,
)
from bestow_pyg.stacking.plan import Plan
from bestow_pyg.transforms import KFoldNodeSplit
from tests.toys import Spy, graph, plain, trainer

SHAPE = Shape(2000, 8000, 1000, width=5, num_classes=0, num_copies=5)


@storable('tests.neighbour_mean')
@dataclass(frozen=True)
class NeighbourMean(Learner):
    """Each copy averages the neighbours' labels that it may see."""

    name = 'neighbour mean'
    scope = 'graph'
    general = False
    needs = LABELS

    def fit(self, lesson):
        return self

    def predict(self, rows):
        problem = rows.whole
        edges = torch.zeros(len(problem.known), len(problem.known))
        source, target, _ = problem.graph.adjacency.edges()
        edges[target.long(), source.long()] = 1
        return self.mean(problem, edges.fill_diagonal_(0))[rows.index, :, None]

    def mean(self, problem, edges):
        seen = problem.visible().float()
        total = edges @ (seen * problem.labels[:, None])
        return total / (edges @ seen).clamp(min=1)


class ByRow(NeighbourMean):
    """Every copy gives a node the mean over the labels outside its fold.

    No node gets its own label, but its neighbours in other folds do.
    """

    def mean(self, problem, edges):
        copies = super().mean(problem, edges)
        own = (copies * problem.folds.shares).sum(1, keepdim=True)
        return own.expand_as(copies)


def tagged(base, **tags):
    return type('Own', (base,), tags)()


def stacker_inputs(learner, data):
    spy = Spy()
    model = trainer([[learner], [spy]]).fit(data)
    assert not model.failures_
    return np.nan_to_num(spy.training_sets[0].rows.matrix())


def gets_its_label_back(learner):
    """Whether a fold's labels reach that fold's inputs in the next layer."""
    data = KFoldNodeSplit(3)(graph())
    before, fold = stacker_inputs(learner, data), data.fold_mask[:, 1]
    data.y = data.y + 5 * fold
    changed = (stacker_inputs(learner, data) != before).any(1)
    inside = fold[data.train_mask].numpy()
    assert changed[~inside].any()
    return changed[inside].any()


@pytest.mark.parametrize('needs', [LABELS, vars(Learner)['needs']])
def test_a_learner_that_reads_labels_or_the_graph_is_safe_by_default(needs):
    assert not gets_its_label_back(tagged(ByRow, needs=needs))


def test_the_tag_is_what_prevents_the_leak():
    assert gets_its_label_back(tagged(ByRow, fold_consistent=True))


def test_a_fold_consistent_learner_is_propagated_without_a_leak():
    declared = tagged(NeighbourMean, fold_consistent=True)
    widths = [
        stacker_inputs(learner, graph()).shape[1]
        for learner in (NeighbourMean(), declared)
    ]
    assert widths[1] - widths[0] == len(Preset().keep_steps) - 1
    assert not gets_its_label_back(declared)


@pytest.mark.parametrize(
    'tags', [{'scope': 'graph'}, {'needs': GRAPH}, {'needs': LABELS}]
)
def test_a_dated_fit_leaves_out_a_learner_that_reads_the_graph(tags):
    preset = Preset(learners=('linear', tagged(Spy, **tags)))
    with pytest.warns(UserWarning, match="'spy' is left out.*the future"):
        plan = Plan.make(preset, replace(SHAPE, is_dated=True), chosen=True)
    assert {member.learner for member in plan.members} == {Linear()}


def planned(learner, shape, layer=1):
    preset = Preset(learners=((learner, 'linear'), (learner,)))
    return Plan.make(preset, shape, chosen=False).layer(layer)


@pytest.mark.parametrize(
    ('cost', 'expected'),
    [
        ('heavy', {'mlp'}),
        ('batched', {'spy'}),
        ('light', {'spy', 'linear'}),
        ('unknown', {'spy', 'linear'}),
    ],
)
def test_the_cost_class_decides_who_runs_on_a_large_graph(cost, expected):
    large = replace(SHAPE, num_nodes=10**7, num_classes=40)
    members = planned(tagged(Spy, cost=cost), large)
    assert {member.learner.label() for member in members} == expected


def test_a_learner_says_where_it_suits_and_at_what_size():
    own = tagged(
        Spy,
        suits=lambda self, shape: shape.num_train >= 1000,
        resized=lambda self, shape, layer: replace(self, inner=Linear(layer)),
        own_features_only=True,
    )
    (top,) = planned(own, SHAPE, 2)
    assert top.learner.inner.alpha == 2 and top.own_features
    (top,) = planned(own, replace(SHAPE, num_train=999), 2)
    assert top.learner == Linear()


@pytest.mark.parametrize('learns', [True, False])
def test_a_learner_can_replace_the_affinity_signals(learns):
    learner = tagged(Spy, learns_affinity=learns)
    preset = Preset(learners=(learner,), affinity_signals=True)
    plan = Plan.make(preset, replace(SHAPE, num_train=5000), chosen=True)
    assert plan.preset.affinity_signals is not learns


def test_a_subclass_with_its_own_fit_inherits_no_promise():
    assert tagged(LightGBM).screening == 'allowed'
    assert tagged(LightGBM, fit=Spy.fit).screening == 'never'
    assert tagged(learners.Kriging).fold_consistent
    assert not tagged(learners.Kriging, fit=Spy.fit).fold_consistent


def test_a_misspelt_tag_is_refused():
    with pytest.raises(ValueError, match=r"scope = 'graphs'. Expected one of"):
        tagged(Spy, scope='graphs')


def test_a_storable_learner_is_saved_without_pickle(tmp_path):
    model, later = plain([NeighbourMean()]).fit(graph()), graph(size=246)
    model.save(tmp_path)
    loaded = StackedEnsemble.load(tmp_path)
    assert torch.equal(loaded.predict(later), model.predict(later))


def test_the_manuals_learners(tmp_path):
    page = Path(__file__).parents[2] / 'docs' / 'trainer.md'
    section = page.read_text().split('### Your own')[1].split('\n## ')[0]
    names = {}
    for code in re.findall(r'```python\n(.*?)```', section, re.S):
        exec(code, names)
    data = graph()
    plain([names['Mean']()]).fit(data).save(tmp_path)
    assert (
        StackedEnsemble.load(tmp_path).predict(data)[data.test_mask].std()
        < 1e-6
    )
    shown, dense = (
        plain([learner]).fit(data).predict()
        for learner in (names['NeighbourMean'](), NeighbourMean())
    )
    torch.testing.assert_close(shown, dense)
    assert not gets_its_label_back(names['NeighbourMean']())


def test_the_trainer_asks_for_no_learners_class():
    concrete = {x.__name__ for x in subclasses(Learner)}
    for path in Path(stacking.__file__).parent.rglob('*.py'):
        for node in ast.walk(ast.parse(path.read_text())):
            called = getattr(getattr(node, 'func', None), 'id', None)
            if called == 'isinstance':
                names = {getattr(x, 'id', None) for x in ast.walk(node)}
                assert not names & concrete, f'{path.name}:{node.lineno}'


def subclasses(cls):
    return [y for x in cls.__subclasses__() for y in (x, *subclasses(x))]
