"""Explanations add up, and name the cause that was planted."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from bestow_pyg import (
    EventLabels,
    Predictor,
    Table,
    read_database,
    read_tables,
)
from bestow_pyg.datasets import generate_shop, generate_town
from bestow_pyg.stacking.inference.causes.wording import singular
from bestow_pyg.tables import TableWarning
from tests import toys
from tests.cli.running import BARE, succeed
from tests.serving.http import servers
from tests.serving.test_predictor import TOP_LAYER
from tests.serving.test_predictor_typed import library, read_library
from tests.stacking.timeline.test_time import read, shop
from tests.toys import graph, plain, trainer


def leading(table):
    causes = table[table['kind'].isin(['column', 'neighbour'])]
    return causes.groupby('id', sort=False).head(1)


def check_sums(table, model, data):
    answers = model.predict_table(data).set_index('id')
    starts = table['kind'] == 'base'
    sums = table.groupby(starts.cumsum())['contribution'].sum()
    bases = table[starts]
    expected = [
        answers.at[x] for x in zip(bases['id'], bases['cause'], strict=True)
    ]
    np.testing.assert_allclose(sums, expected, atol=1e-4)


def test_a_linear_models_contributions_are_slope_times_distance():
    x = torch.rand(300, 2, generator=torch.Generator().manual_seed(0))
    data = Data(x, y=3 * x[:, 0] - x[:, 1])
    table = plain().fit(data).explain(data, [5], top=2)
    assert table['kind'].tolist() == ['base', 'column', 'column', 'rest']
    causes = table.set_index('cause').loc[['x[0]', 'x[1]']]
    assert causes['value'].tolist() == x[5].tolist()
    expected = (x[5] - x.median(0)[0]) * torch.tensor([3, -1])
    np.testing.assert_allclose(causes['contribution'], expected, atol=0.03)
    assert abs(table['contribution'].iloc[-1]) < 1e-3


def test_the_neighbour_that_holds_the_cause_leads():
    data = graph(size=300)
    sources = torch.arange(300) % 20 == 0
    data.x[:, 0] = 10.0 * sources
    links = torch.zeros(300, 300).index_put_(
        tuple(data.edge_index), torch.tensor(1.0)
    )
    links = links.maximum(links.T)
    data.y = links @ data.x[:, 0] / links.sum(1) + data.x[:, 1] / 20
    rows = ((links @ sources.float() == 1) & ~sources).nonzero()[:5, 0]
    model = trainer().fit(data)
    table = model.explain(data, rows)
    check_sums(table, model, data)
    planted = (links[rows] * sources).argmax(1)
    assert leading(table)['cause'].tolist() == planted.tolist()
    assert (table.groupby('id').size() <= 7).all()


def test_a_neighbours_label_is_shown_and_a_rows_own_is_not_used():
    data = toys.table_graph()
    model, row = (
        trainer(preset=TOP_LAYER).fit(data),
        int(data.train_mask.nonzero()[0]),
    )
    table = model.explain(data, [row], top=20)
    assert {'size', 'noise'} <= {*table['cause']} and f'n{row}' not in {
        *table['cause']
    }
    for cause, value in table[table['kind'] == 'neighbour'][
        ['cause', 'value']
    ].to_numpy():
        node = int(cause[1:])
        assert value == (
            data.y[node].item() if data.train_mask[node] else None
        )
    assert abs(table['contribution'].iloc[-1]) < 0.5


@pytest.mark.parametrize('task', ['binary', 'multiclass', 'several'])
def test_probabilities_add_up(task):
    data = toys.several('multilabel') if task == 'several' else graph(task)
    model = trainer().fit(data)
    table = model.explain(data, [3, 4], top=2)
    check_sums(table, model, data)
    explained = table[table['kind'] == 'base']['cause'].tolist()
    assert (
        explained
        == {
            'binary': [f'probability_{model.fitted_.target.positive}'] * 2,
            'multiclass': [f'probability_{x}' for x in model.predict()[3:5]],
            'several': [
                f'probability_{x}' for x in data.get('target_names', [])
            ]
            * 2,
        }[task]
    )
    assert ('target' in table) == (task == 'several')


def test_texts_and_shared_values_go_by_the_users_names():
    rng = np.random.default_rng(0)
    topic, team = rng.integers(2, size=200), rng.integers(20, size=200)
    rows = pd.DataFrame(
        {'id': range(200), 'note': toys.texts(topic), 'team': team}
    )
    rows['y'] = 3.0 * topic + 2 * (team % 2) + rng.normal(0, 0.1, 200)
    data = read_tables(
        rows,
        target='y',
        link_by=['team'],
        drop=['team'],
        column_types={'note': 'text'},
    )
    table = trainer().fit(data).explain(data, rows['id'] == 0, top=2)
    assert {*table['cause'][1:3]} == {'note', f"'team'={team[0]}"}


def test_other_tables_columns_and_rows_are_named():
    books, writers, loans = library()
    loans.loc[0, 'days'] += 8
    books.loc[book := loans['book'][0], 'sales'] += 8
    data = read_library(books, writers, loans)
    model = trainer().fit(data)
    table = model.explain(data, [book], top=30)
    check_sums(table, model, data)
    assert {*table['cause'][1:4]} == {'loans.days', 'loans 0', 'writer'}
    age = writers.set_index('code')['age'][books['writer'][book]]
    assert table.set_index('cause')['value']['writers.age'] == age


def test_a_dated_row_is_explained_by_earlier_rows_alone():
    tables = shop(0, 300)
    rows = tables['rows']
    model, row = (
        trainer(preset=TOP_LAYER).fit(read(tables, 40)),
        rows['at'].sub(50).abs().idxmin(),
    )
    now, siblings = rows['at'][row], rows[rows['user'] == rows['user'][row]]
    latest = siblings[(siblings['known'] <= now) & (siblings['at'] < now)][
        'known'
    ].idxmax()
    rows.loc[latest, 'y'] += 100
    with pytest.warns(TableWarning, match='while the other labels'):
        data = read(tables, unlabelled=[])
    table = model.explain(data, [row], top=50)
    check_sums(table, model, data)
    earlier = table[table['kind'] == 'neighbour']
    earlier = earlier[earlier['cause'].isin(rows['id'])]
    seen = earlier.set_index('cause')['value']
    assert seen[latest] == pytest.approx(rows['y'][latest])
    assert (rows['at'][earlier['cause']] <= now).all()
    labelled = earlier.dropna(subset='value')['cause']
    assert (rows['known'][labelled] <= now).all()


def test_bad_arguments_are_refused():
    model = plain().fit(data := graph())
    with pytest.raises(ValueError, match='selects no node'):
        model.explain(data, data.y > 1e9)
    with pytest.raises(ValueError, match='top'):
        model.explain(data, [0], top=0)
    with pytest.raises(TypeError, match='For ids'):
        model.explain(data, ['7'])


def test_the_base_is_the_same_for_all_and_the_degree_is_a_cause():
    data = graph()
    hub = torch.stack([torch.zeros(12), torch.arange(1, 13)]).long()
    data.edge_index = to_undirected(torch.cat([data.edge_index, hub], 1))
    data.y = data.edge_index[0].bincount().float().log()
    table = trainer().fit(data).explain(data, [0, 50])
    assert table[table['kind'] == 'base']['contribution'].nunique() == 1
    assert leading(table).iloc[0].tolist()[2:4] == [
        '(degree)',
        round(data.y[0].exp().item()),
    ]


def test_a_sum_does_not_credit_its_column_with_the_count():
    books, writers, loans = library()
    loans['days'] = 10 + loans['days'] / 100
    books['sales'] = (
        loans.groupby('book').size().reindex(books['id'], fill_value=0)
        + books['pages'] / 9
    )
    data = read_library(books, writers, loans)
    table = (
        trainer().fit(data).explain(data, [books['sales'].idxmax()], top=30)
    )
    sizes = table.set_index('cause')['contribution']
    assert sizes['loans (count)'] > 3 and abs(sizes.get('loans.days', 0)) < 0.1


def descriptions(model, data, row):
    table = model.explain(data, [row], top=50, describe=True)
    return table.set_index('cause')['description'].dropna().to_dict()


def test_a_count_is_put_in_words():
    books, writers, loans = library()
    counts = loans.groupby('book').size().reindex(books['id'], fill_value=0)
    data = read_library(
        books.assign(sales=counts + books['pages']), writers, loans
    )
    model = trainer().fit(data)
    for count, words in {
        0: 'no loans',
        1: '1 loan',
        7: '7 loans',
    }.items():
        row = int(counts.eq(count).idxmax())
        assert descriptions(model, data, row)['loans (count)'] == words
    assert 'description' not in model.explain(data, [0])


def test_a_history_is_put_in_words_that_are_true():
    rng, start = np.random.default_rng(0), pd.Timestamp('2024')
    orders = pd.DataFrame(
        {'id': range(600), 'user': rng.integers(30, size=600)}
    )
    orders['at'] = start + pd.to_timedelta(rng.integers(300, size=600), 'D')
    rows = pd.DataFrame({'id': range(300), 'user': np.arange(300) % 30})
    rows['at'] = start + pd.to_timedelta(np.arange(300), 'D')

    def ages(row):
        own = orders['at'][orders['user'] == rows['user'][row]]
        days = (rows['at'][row] - own).dt.days
        return days[days >= 0]

    rows['y'] = [
        np.log1p(len(x)) + (0.5 ** (x / 20)).sum()
        for x in map(ages, rows.index)
    ]
    rows.loc[299, ['at', 'y']] = start + pd.Timedelta(days=900), np.nan
    keys = {'key': 'id', 'time': 'at', 'links': {'user': 'users'}}
    tables = {
        'rows': Table(rows, drop=['user'], **keys),
        'orders': Table(orders, **keys),
        'users': Table(pd.DataFrame({'id': range(30)}), key='id'),
    }
    data = read_database(tables, table='rows', target='y')
    with pytest.warns(UserWarning, match='further ahead than the fit'):
        model = trainer(num_layers=1).fit(data)
    words, days = descriptions(model, data, 250), ages(250)
    assert words['orders (count)'] == f'{len(days)} orders so far'
    for which, age in ('last', days.min()), ('first', days.max()):
        expected = f'{which} order {age} days ago'
        assert words[f'orders (time since the {which})'] == expected
    assert (days < 30).sum() == 1
    assert words['orders (recent count)'] == '1 order in the last 30 days'
    # For the last row the orders are out of date, and their counts estimates.
    assert not any('orders (' in x for x in descriptions(model, data, 299))


@pytest.fixture(scope='module')
def question():
    shop = generate_shop(120)
    labels = EventLabels('orders', by='customer_id', horizon='30D')
    data = read_database(shop, labels=labels)
    return shop, data, trainer(num_layers=1).fit(data)


def test_a_question_is_explained_by_the_users_tables_alone(question):
    shop, data, model = question
    asked = data['labels'].id_table
    row = asked.index[asked['customer_id'] == 1][-1]
    table = model.explain(data, [row], top=50, describe=True)
    answer = model.predict_table().loc[row]
    assert table.iloc[0, :2].to_dict() == answer[:2].to_dict()
    assert table['contribution'].sum() == pytest.approx(
        answer['probability_1'], abs=1e-4
    )
    causes = table['cause'].dropna()
    assert not causes.str.contains('labels|customers 1$').any()
    orders = shop['orders'].query('customer_id == 1')['ordered_at']
    days = (asked['as_of'][row] - orders) / pd.Timedelta(days=1)
    words = table.set_index('cause')['description']
    assert words['orders (recent count)'] == (
        f'{(days < 90).sum() or "no"} orders in the last 90 days'
    )
    earlier = data['labels'].y[(asked['customer_id'] == 1).to_numpy().copy()]
    latest = '; '.join(map(str, earlier.flip(0)[1:3].tolist()))
    assert f'latest first: {latest}' in words['(earlier outcomes)']


def test_a_questions_importances_are_counts_and_columns(question):
    _, data, model = question
    table = model.feature_importance(data, num_repeats=1, describe=True)
    assert not table['column'].str.contains('labels|graph').any()
    assert table['description'][0] == 'orders in the last 90 days'


@pytest.mark.parametrize(
    'table',
    ['orders order', 'deliveries delivery', 'boxes box', 'log log row'],
)
def test_one_row_of_a_table_has_a_name(table):
    name, expected = table.split(maxsplit=1)
    assert singular(name) == expected


def test_the_command_shows_words_and_its_file_keeps_the_cause(tmp_path):
    books, _, loans = library()
    counts = loans.groupby('book').size().reindex(books['id'], fill_value=0)
    source, run, out = (tmp_path / x for x in ('db', 'run', 'reasons.csv'))
    source.mkdir()
    books = books[['id', 'pages']].assign(sales=counts + books['pages'] / 9)
    books.to_csv(source / 'books.csv', index=False)
    loans = loans.rename(columns={'book': 'book_id'})
    loans.to_csv(source / 'loans.csv', index=False)
    succeed(f'fit --table books --target sales {BARE}', source, '--out', run)
    command = f'explain --id {counts.idxmax()}', run, source
    words = f'{counts.max()} loans'
    assert re.search(rf'\+[\d.]+ +{words} *\n', succeed(*command)[0])
    succeed(*command, '--out', out)
    values = pd.read_csv(out).set_index('cause')['value']
    assert values['loans (count)'] == words


@pytest.mark.filterwarnings('ignore::bestow_pyg.ShiftWarning')
def test_a_predictor_explains_new_dated_rows_as_the_model_would():
    case, asked = servers.shop(), {'describe': True, 'top': 8}
    tables = {name: x.source for name, x in case.tables.items()}
    sales = pd.DataFrame(case.new['rows'][:2]).astype({'at': 'M8[us]'})
    sales = sales.assign(
        customer=3, at=sales['at'] + pd.to_timedelta([0, 9], 'h')
    )
    visits = pd.DataFrame([servers.visit(3, 25, hour) for hour in (1, 2)])
    visits = visits.astype({'at': 'M8[us]'})
    predictor = Predictor(case.model, case.data)
    predictor.update({'visits': visits[:1]})
    found = predictor.explain({'sales': sales, 'visits': visits[1:]}, **asked)
    for name, rows in ('sales', sales), ('visits', visits):
        tables[name] = pd.concat([tables[name], rows], ignore_index=True)
    whole = read_database(tables, like=case.model.table_options_)
    expected = case.model.explain(
        whole, torch.arange(len(tables['sales']))[-2:], **asked
    )
    check_sums(found, case.model, whole)
    # The typical values are those of the graph before the new rows.
    found, expected = (
        x[x['kind'].isin(['column', 'neighbour'])] for x in (found, expected)
    )
    pd.testing.assert_frame_equal(found, expected, atol=0.06, rtol=0)
    assert found['description'].notna().any()


def test_a_predictor_names_new_neighbours_and_shared_values():
    nodes, edges = generate_town(150)
    nodes = nodes.assign(price=nodes['price'].mask(nodes.index >= 148))
    edges.loc[len(edges)] = nodes['id'][-2:].tolist()
    is_new = edges.isin(nodes['id'][-2:].tolist()).any(axis=1)
    data = read_tables(
        nodes[:-2], edges[~is_new], target='price', link_by='kind'
    )
    model = trainer().fit(data)
    predictor = Predictor(model, data)
    found = predictor.explain(nodes[-2:], edges[is_new], top=30)
    sums = found.groupby('id')['contribution'].sum().to_numpy()
    answers = predictor.predict(nodes[-2:], edges[is_new])['prediction']
    assert sums == pytest.approx(answers.to_numpy(), rel=1e-5)
    whole = read_tables(nodes, edges, like=model.table_options_)
    expected = model.explain(whole, torch.tensor([148, 149]), top=30)
    both = found.merge(expected, on=['id', 'kind', 'cause'])
    assert len(both) == len(found) == len(expected)
    assert both['value_x'].equals(both['value_y'])
    both = both[~both['cause'].isin(['prediction', '(degree)', None])]
    assert (both['contribution_x'] - both['contribution_y']).abs().max() < 3
