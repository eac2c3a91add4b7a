from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from bestow_pyg import Table, read_database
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


def purchases(is_dated):
    """A user's label is what they paid for one of two kinds of purchase."""
    rng = np.random.default_rng(0)
    bought = pd.DataFrame(
        {
            'user': rng.integers(300, size=3000),
            'item': rng.integers(20, size=3000),
            'is_gift': rng.integers(2, size=3000),
            'amount': rng.random(3000),
            'at': rng.uniform(0, 100, 3000),
        }
    )
    users = pd.DataFrame({'id': range(300), 'at': rng.uniform(100, 130, 300)})
    gifts = bought[bought['is_gift'] == 1]
    users['y'] = gifts.groupby('user')['amount'].sum()
    items = pd.DataFrame({'id': range(20), 'size': rng.random(20)})
    time, links = is_dated and 'at', {'user': 'users', 'item': 'items'}
    tables = {
        'users': Table(users, key='id', time=time),
        'items': Table(items, key='id'),
        'bought': Table(bought, key=(), links=links, time=time),
    }
    return read_database(tables, target='y')


@pytest.mark.parametrize('is_dated', [False, True])
def test_a_linked_column_is_shuffled_as_if_in_its_table(is_dated):
    data = purchases(is_dated)
    fitted = trainer().fit(data).fitted_
    dataset, plans = read_later_graph(fitted, data), fitted.stack.plan.paths
    matched = MatchedGraph.of(fitted, dataset, Resources(torch.device('cpu')))
    shuffles = list_shuffles(matched)
    assert any(step.part for x in plans.columns for step in x.path)
    for name, table, column in [
        (f'{dataset.typed.label(key)}.{column}', key, column)
        for key, _ in plans.schemas
        if key != 'users'
        for column in dataset.typed.store(key).features.names()
    ]:
        shuffle, store = (
            shuffles[name],
            dataset.typed.store(table),
        )
        found = shuffle(torch.Generator().manual_seed(0))
        order = torch.randperm(
            len(store), generator=torch.Generator().manual_seed(0)
        )
        store = replace(store, features=store.features.shuffled(column, order))
        typed = dataset.typed.with_store(table, store)
        expected = matched.with_dataset(dataset.with_typed(typed))
        torch.testing.assert_close(
            [x.values for x in found.graph.memo(PATH_COLUMNS, list)],
            [x.values for x in path_blocks(expected.graph, plans.columns)],
            equal_nan=True,
        )
        torch.testing.assert_close(
            found.predict().values, expected.predict().values
        )
