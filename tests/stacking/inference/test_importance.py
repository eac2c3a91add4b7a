import pytest
import torch

from bestow_pyg import EventLabels, read_database
from bestow_pyg.datasets import generate_shop
from bestow_pyg.features.paths.columns import path_blocks
from bestow_pyg.features.structure import PATH_COLUMNS
from bestow_pyg.learners import Resources
from bestow_pyg.stacking.inference.causes.importance import list_shuffles
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph
from bestow_pyg.stacking.inference.reading import read_later_graph
from tests import toys
from tests.toys import plain, trainer


def importance(model, data, **options):
    table = model.feature_importance(data, data.test_mask, **options)
    assert table['importance'].is_monotonic_decreasing
    return table.set_index('column')['importance']


@pytest.mark.parametrize('directed', [False, True])
def test_the_columns_and_the_graph_that_matter_rank_first(directed):
    data = toys.table_graph()
    losses = importance(trainer(directed=directed).fit(data), data)
    assert losses.index[0] == '(graph)'
    assert min(losses['size'], losses['kind']) > 0.3
    assert abs(losses['noise']) < 0.1


def test_a_score_is_a_loss_too_and_an_unused_graph_costs_nothing():
    data = toys.graph('binary')
    model = plain().fit(data)
    losses = importance(model, data)
    assert losses.index[0] == 'x[0]' and losses['x[0]'] > 0.1
    assert losses['(graph)'] == pytest.approx(0, abs=1e-6)
    assert len(importance(model, data, columns=['x[1]'])) == 2
    with pytest.raises(ValueError, match='height'):
        importance(model, data, columns=['height'])


def test_a_shuffle_reuses_only_the_columns_that_it_leaves_alone():
    labels = EventLabels('orders', by='customer_id', horizon='60D')
    data = read_database(generate_shop(80), labels=labels)
    fitted = trainer().fit(data).fitted_
    dataset, plans = read_later_graph(fitted, data), fitted.stack.plan.paths
    matched = MatchedGraph.of(fitted, dataset, Resources(torch.device('cpu')))
    shuffles = list_shuffles(matched)
    assert 'orders.amount' in shuffles
    for name in (x for x in shuffles if '(' not in x):
        graph = shuffles[name](torch.Generator().manual_seed(0)).graph
        torch.testing.assert_close(
            [x.values for x in graph.memo(PATH_COLUMNS, list)],
            [x.values for x in path_blocks(graph, plans.columns)],
            equal_nan=True,
        )
