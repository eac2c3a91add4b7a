"""The stackers that read known labels off the graph for themselves."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_dense_adj

from bestow_pyg import Preset, StackedEnsemble
from bestow_pyg.data.problem import Shape
from bestow_pyg.learners import Kriging, LabelAttention
from bestow_pyg.learners.common.timer import Timer
from bestow_pyg.stacking.plan import Plan
from bestow_pyg.transforms import KFoldNodeSplit
from tests import toys
from tests.toys import Spy, graph, plain, trainer

QUICK = {'attention': LabelAttention(num_epochs=6), 'kriging': Kriging(8)}


@dataclass(frozen=True)
class GraphSpy(Spy):
    inner: LabelAttention = field(default=LabelAttention(num_epochs=1))

    scope: ClassVar = 'graph'


def top_training_set(data):
    spy = GraphSpy()
    trainer([['linear'], [spy]]).fit(data)
    return replace(spy.training_sets[0], timer=Timer())


def cliques(task='regression', seed=0):
    """In each clique, nodes of one kind share a label that no column tells."""
    generator = torch.Generator().manual_seed(seed)
    nodes = torch.arange(1200)
    clique, kind = nodes // 16, (nodes + seed) % 2
    y = torch.randn(150, generator=generator)[2 * clique + kind]
    part = torch.randperm(1200, generator=generator) % 5
    return Data(
        kind[:, None].float(),
        (clique == clique[:, None]).nonzero().T,
        y=y if task == 'regression' else (y > 0).long(),
        train_mask=part < 3,
        val_mask=part == 3,
        test_mask=part == 4,
    )


@pytest.mark.parametrize('name', QUICK)
def test_trusts_the_neighbours_that_are_alike(name, tmp_path):
    data, other = cliques(), cliques(seed=1)
    model = plain([QUICK[name]]).fit(data)
    # The mean of a clique's labels would miss by 0.7.
    assert toys.rmse(model, data) < 0.3
    model.save(tmp_path)
    loaded = StackedEnsemble.load(tmp_path).set_params(device='cpu')
    assert toys.rmse(loaded, other) < 0.3


def test_attention_tells_two_classes_apart():
    data = cliques('binary')
    assert toys.accuracy(plain([QUICK['attention']]).fit(data), data) > 0.9


@pytest.mark.parametrize('name', QUICK)
@pytest.mark.parametrize('case', ['no features', 'no edges', 'table', 'huge'])
def test_odd_inputs(name, case):
    data = toys.table_graph() if case == 'table' else graph()
    if case == 'no features':
        data.num_nodes, data.x = 240, None
    elif case == 'no edges':
        data.edge_index = data.edge_index[:, :0]
    elif case == 'huge':
        data.y *= 1e12
        data.edge_weight = torch.full([data.num_edges], 1e6)
    model = trainer([['linear'], [QUICK[name]]]).fit(data)
    assert not model.failures_
    score = model.leaderboard().query('layer == 2').score.item()
    assert score < 0.9 * data.y.std()


@pytest.mark.parametrize(
    ('name', 'task'), [('attention', 'multiclass'), ('kriging', 'binary')]
)
def test_another_task_is_refused(name, task):
    with pytest.raises(ValueError, match='needs a target of values'):
        plain([QUICK[name]]).fit(graph(task))


def test_attention_shows_a_node_nothing_of_its_folds_labels():
    data = KFoldNodeSplit(3)(graph())
    training_set, fold = top_training_set(data), data.fold_mask[:, 1]
    viewer = LabelAttention(num_epochs=1).fit(training_set).viewer
    data.y = data.y + 5 * fold
    (before,), (after,) = (
        viewer(training_set.rows),
        viewer(top_training_set(data).rows),
    )
    inside = fold[data.train_mask]
    for old, new in zip(before, after, strict=True):
        assert torch.equal(old[inside], new[inside])
    assert (before.pairs != after.pairs).flatten(1).any(1)[~inside].all()


def walk_cosines(data, steps):
    dense = to_dense_adj(data.edge_index)[0].double()
    dense = (dense + dense.T > 0) + torch.eye(len(dense)).double()
    root = dense.sum(1).sqrt()
    power = torch.linalg.matrix_power(dense / root / root[:, None], steps)
    power /= power.norm(dim=1, keepdim=True)
    return power @ power.T


@pytest.mark.parametrize(('probes', 'error'), [(4096, 1e-4), (120, 0.3)])
def test_kriging_is_the_conditional_mean(probes, error, sizes):
    sizes(probes=probes, kernel_cells=240 * 50)
    data = graph()
    training_set = top_training_set(data)
    weights = torch.zeros(12)
    weights[1], weights[3] = 0.6, 0.3
    model = replace(Kriging(0).fit(training_set), weights=weights, noise=0.5)
    problem = training_set.rows.whole
    answers = model.predict(replace(training_set.rows, index=problem.nodes))
    kernel = 0.6 * walk_cosines(data, 2) + 0.3 * walk_cosines(data, 8)
    for answer, seen in zip(
        answers[..., 0].T, problem.visible().T, strict=True
    ):
        y = problem.labels[seen].double()
        among = kernel[seen][:, seen] + 0.5 * torch.eye(len(y))
        mean = y.mean() + kernel[:, seen] @ among.inverse() @ (y - y.mean())
        assert (answer - mean).abs().max() < error


def test_kriging_gives_every_label_only_to_nodes_in_no_fold():
    data = graph()
    training_set = top_training_set(data)
    weights = 0.9 * (torch.arange(12) == 1)
    by_copy = replace(Kriging(0).fit(training_set), weights=weights, noise=0.5)
    problem = training_set.rows.whole
    rows, seen = replace(training_set.rows, index=problem.nodes), problem.known
    answers = replace(by_copy, reads_all_labels=True).predict(rows)
    torch.testing.assert_close(answers[seen], by_copy.predict(rows)[seen])
    kernel, y = 0.9 * walk_cosines(data, 2), problem.labels[seen].double()
    among = kernel[seen][:, seen] + 0.5 * torch.eye(len(y))
    mean = y.mean() + kernel[:, seen] @ among.inverse() @ (y - y.mean())
    assert (answers[..., 0] - mean[:, None])[~seen].abs().max() < 1e-4
    assert not Kriging(reads_all_labels=True).fold_consistent


def test_kriging_finds_the_noise():
    data = cliques()
    data.y += torch.randn(1200, generator=torch.Generator().manual_seed(1))
    model = Kriging().fit(top_training_set(data))
    assert model.noise == pytest.approx(1 / float(data.y.var()), abs=0.07)


def test_kriging_reads_a_sample_of_many_labels(sizes):
    sizes(max_kriged_labels=60)
    data = graph()
    assert toys.rmse(plain([Kriging(8)]).fit(data), data) < 0.5 * data.y.std()


@pytest.mark.parametrize(
    ('labels', 'classes', 'expected'),
    [
        (100, 0, {'kriging'}),
        (1000, 0, {'kriging', 'label_attention'}),
        (9000, 0, {'label_attention'}),
        (1000, 2, {'label_attention'}),
        (1000, 3, set()),
        (10**6, 0, set()),
    ],
)
def test_the_default_takes_them_where_they_repay(labels, classes, expected):
    shape = Shape(2 * labels, 10 * labels, labels, 8, classes, 5)
    names = {
        m.learner.name
        for m in Plan.make(Preset(), shape, chosen=False).members
    }
    assert names & {'kriging', 'label_attention'} == expected


@pytest.mark.parametrize('name', QUICK)
def test_in_the_first_layer_no_answer_uses_its_own_label(name):
    data = graph()
    model, known = trainer([QUICK[name]]).fit(data), data.train_mask
    node = int(known.nonzero()[0])
    data.x[-1] += 1
    before = model.predict(data, known_mask=known)
    data.y[node] += 10
    after = model.predict(data, known_mask=known)
    assert after[node] == before[node] and not torch.equal(after, before)


@pytest.mark.parametrize('name', QUICK)
def test_answers_with_no_known_label(name):
    data = graph()
    model = trainer(['linear', QUICK[name]]).fit(data)
    assert model.evaluate(data, data.train_mask)['rmse'] < 0.6 * data.y.std()
