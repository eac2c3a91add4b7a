"""Nothing that a row receives is dated after its own time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data

from bestow_pyg import (
    ShiftWarning,
    StackedEnsemble,
    Table,
    read_database,
    read_tables,
)
from bestow_pyg.data.dataset import Dataset
from bestow_pyg.data.graphs.steps import LABEL_TABLE, EncodedGraph
from bestow_pyg.data.time.leads import with_cutoffs
from bestow_pyg.features.histories.history import read_history
from bestow_pyg.features.histories.scan import Queries
from bestow_pyg.features.paths import search
from bestow_pyg.features.paths.columns import table_stream
from bestow_pyg.features.paths.plan import HalfLives
from bestow_pyg.learners import Resources
from bestow_pyg.stacking.inference.matched_graph import MatchedGraph
from bestow_pyg.stacking.inference.reading import read_later_graph
from tests.toys import FULL, NET, TREES, Spy, same, trainer

pytestmark = pytest.mark.filterwarnings(
    'ignore::bestow_pyg.tables.TableWarning'
)
DAYS = 60
CPU = Resources(torch.device('cpu'))
# The answer must come from the stackers, which read every kind of input.
TOP_LAYER = replace(FULL, select_all_layers=False)
# A smaller seed is no simpler an example, and each try costs a fit.
SEEDED = settings(
    deadline=None, derandomize=True, database=None, phases=[Phase.generate]
)


def shop(seed, size=150, first=0, start=0):
    """Dated tables, with ties. A label follows its user's recent events."""
    rng, ids = np.random.default_rng(seed), np.arange(first, first + size)

    def times():
        return rng.integers(start, DAYS, size).astype(float)

    def users():
        return rng.integers(12, size=size)

    rows = pd.DataFrame(
        {'id': ids, 'at': times(), 'user': users(), 'peer': users()}
    )
    rows['kind'] = rng.choice(list('abc') if not first else list('cde'), size)
    rows['x'] = rng.normal(size=size)
    rows['y'] = rows['x'] + rows['user'] % 3 + rng.normal(0, 0.3, size)
    rows['outcome'] = rows['y'] + rng.normal(0, 0.1, size)
    rows['known'] = rows['at'] + rng.integers(0, 4, size)
    events = pd.DataFrame(
        {'id': ids, 'at': times(), 'user': users(), 'item': users()}
    )
    events['amount'] = np.where(
        rng.random(size) < 0.2, np.nan, rng.normal(size=size)
    )
    follows = pd.DataFrame(
        {'a': users(), 'b': users(), 'at': times(), 'w': rng.random(size)}
    )
    # The reader gets the lines without their event's time.
    lines = events[['id', 'at']].assign(
        event=rng.permutation(ids) // 2 * 2, owner=users(), w=rng.random(size)
    )
    lines['at'] = lines['event'].map(events.set_index('id')['at'])
    return {
        'rows': rows,
        'events': events,
        'follows': follows[: size // 4],
        'lines': lines,
    }


def read(tables, until=DAYS, **options):
    static = np.random.default_rng(0)
    rows = tables['rows']
    types = {'kind': 'category', 'user': 'category', 'peer': 'category'}
    lines = tables['lines'].drop(columns='at')
    data = read_database(
        {
            'rows': Table(
                rows.assign(
                    split=np.where(rows['known'] <= until, 'train', 'test')
                ),
                key='id',
                time='at',
                links={'user': 'users', 'peer': 'users'},
                known_later=['outcome'],
                known_at='known',
                column_types=types,
            ),
            'events': Table(
                tables['events'],
                key='id',
                time='at',
                links={'user': 'users', 'item': 'items'},
            ),
            'lines': Table(
                lines[lines['event'].isin(tables['events']['id'])],
                key='id',
                links={'event': 'events', 'owner': 'users'},
            ),
            'follows': Table(
                tables['follows'],
                key=(),
                time='at',
                links={'a': 'users', 'b': 'users'},
            ),
            'users': Table(
                pd.DataFrame({'id': range(12), 'age': static.random(12)}),
                key='id',
            ),
            'items': Table(
                pd.DataFrame(
                    {'id': range(12), 'price': static.random(12), 'at': -1.0}
                ),
                key='id',
                time='at',
            ),
            'likes': Table(
                pd.DataFrame(
                    static.integers(12, size=(20, 2)), columns=['u', 'i']
                ),
                key=(),
                links={'u': 'users', 'i': 'items'},
            ),
        },
        table='rows',
        target='y',
        task='regression',
        split='split',
        **options,
    )
    mirror = data['follows'].edge_index.flip(0)
    data['users', 'is followed by', 'users'].edge_index = mirror
    return data


def with_another_future(tables, time, seed):
    """All that is dated after ``time`` is changed, deleted or added to."""
    rng, changed = np.random.default_rng(seed), {}
    added = shop(seed + 1, 40, first=1000, start=time + 1)
    for name, table in tables.items():
        late = table['at'] > time
        table = table[~late | (rng.random(len(table)) < 0.6)].copy()
        for column in {'x', 'amount', 'w'} & set(table):
            table.loc[table['at'] > time, column] *= -50
        if name == 'rows':
            table.loc[table['known'] > time, ['y', 'outcome']] += 9.0
        changed[name] = pd.concat([table, added[name]], ignore_index=True)
    return changed


def by_id(model, data=None):
    return model.predict_table(data).set_index('id').sort_index()


@settings(SEEDED, max_examples=3)
@given(st.integers(0, 1000), st.integers(35, 45), st.integers(5, 55))
@pytest.mark.filterwarnings('ignore:.*has moved:bestow_pyg.ShiftWarning')
def test_the_future_moves_no_fit_and_no_earlier_prediction(seed, until, time):
    tables = shop(seed)
    rows = tables['rows'].set_index('id')
    model = trainer(['linear'], preset=TOP_LAYER).fit(read(tables, until))
    assert not model.failures_
    before = by_id(model, read(tables))
    after = by_id(model, read(with_another_future(tables, time, seed)))
    early = rows.index[rows['at'] <= time]
    np.testing.assert_allclose(after.loc[early], before.loc[early], atol=1e-5)
    later = after.index.intersection(rows.index).difference(early)
    assert not np.allclose(after.loc[later], before.loc[later], atol=1e-2)

    other = read(with_another_future(tables, until, seed), until)
    again = trainer(['linear'], preset=TOP_LAYER).fit(other)
    assert again.score_ == model.score_
    assert by_id(again, read(tables)).equals(before)


def forecast(tables, end):
    """The events and the labels stop at ``end``, and the rows go on."""
    rows, events = tables['rows'].copy(), tables['events']
    rows.loc[rows['known'] > end, ['y', 'outcome']] = np.nan
    return read(
        tables | {'rows': rows, 'events': events[events['at'] <= end]}, end
    )


@settings(SEEDED, max_examples=2)
@given(st.integers(0, 1000), st.integers(10, 35))
@pytest.mark.filterwarnings('ignore::bestow_pyg.ShiftWarning')
def test_a_row_that_trains_at_a_lead_receives_nothing_nearer(seed, time):
    tables = shop(seed)
    data = forecast(tables, 45)
    fitted = trainer(['linear'], preset=TOP_LAYER).fit(data).fitted_
    feeds = {LABEL_TABLE, ('rows', True), ('events', False)}
    assert feeds <= {*fitted.leads.feeds}

    def answers(data, cutoffs):
        dataset = read_later_graph(fitted, data)
        dataset = dataset.with_typed(replace(dataset.typed, cutoffs=cutoffs))
        return MatchedGraph.of(fitted, dataset, CPU).predict().values

    known, dataset = data['rows'].train_mask, read_later_graph(fitted, data)
    # With the tables' own seed, the leads would be drawn as the times were.
    graph = with_cutoffs(dataset, fitted.leads, known, ~known, seed + 1).typed
    for cutoffs in graph.cutoffs.values():
        assert ((cutoffs < graph.rows.times) | (cutoffs == np.inf)).all()
    rows, events = tables['rows'], tables['events']
    rows.loc[rows['known'] > time, ['y', 'outcome']] += 9.0
    events.loc[events['at'] > time, 'amount'] *= -50
    other = forecast(tables, 45)
    moved = answers(other, graph.cutoffs) - answers(data, graph.cutoffs)
    moved = moved.abs().numpy()[:, 0] > 1e-5
    seen = np.max([graph.cutoffs[x] for x in feeds], axis=0)
    seen = seen.clip(max=graph.rows.times)
    assert ((seen <= time) & (rows['at'] > time + 3)).any()
    assert not moved[seen <= time].any() and moved[seen > time].any()


def test_the_order_of_rows_changes_nothing():
    tables = shop(0)
    mixed = {
        name: x.sample(frac=1, random_state=0) for name, x in tables.items()
    }
    first, second = (
        by_id(trainer([TREES, NET]).fit(read(x, 45))) for x in (tables, mixed)
    )
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_a_row_receives_neither_its_own_label_nor_its_later_columns():
    tables = shop(0)
    tables['rows']['known'] = tables['rows']['at']
    model = trainer(preset=TOP_LAYER).fit(read(tables, 40))
    before, rows = by_id(model, read(tables)), tables['rows']
    tied = rows['at'] == 50
    rows.loc[tied, ['y', 'outcome']] += 9.0
    moved = (by_id(model, read(tables)) - before).abs().max(axis=1) > 1e-5
    assert tied.sum() > 1 and not moved[rows['at'] <= 50].any()
    assert moved[rows['at'] > 50].any()


def decayed_mean(values, times, rows=np.inf, time=np.inf):
    """By pandas. Rows of one time count as the latest of them."""
    newer = times.rank(method='min', ascending=False) - 1
    weights = (
        0.5 ** (newer / rows + (times.max() - times) / time) * values.notna()
    )
    return (
        (values * weights).sum() / weights.sum() if weights.sum() else np.nan
    )


def history_of(data, tables, far, half_lives):
    graph = EncodedGraph(Dataset.of(data, use_time=True).typed)
    paths = search.list_paths(search.find_steps(graph, False), 'rows')
    path = next(
        p for p in paths if p[0].name == 'user' and [s.far for s in p] == far
    )
    names = [
        column.origin.column for column in graph.columns(('events', False))
    ]
    stream = table_stream(graph, ('events', False), [names.index('amount')])
    queries = Queries(np.arange(150), tables['rows']['at'].to_numpy())
    return read_history(graph, path, stream, queries, half_lives)


def test_histories_equal_a_brute_force_version():
    tables = shop(1)
    history = history_of(
        read(tables), tables, ['users', 'events'], HalfLives((2.0,), (5.0,))
    )
    for row in tables['rows'].itertuples():
        past = tables['events'].query('user == @row.user and at <= @row.at')
        amount, at = past['amount'], past['at']
        weights = 0.5 ** ((row.at - at) / 5)
        expected = [
            decayed_mean(amount, at, rows=2),
            decayed_mean(amount, at, time=5),
            (amount * weights).sum(),
            weights.sum(),
            len(past),
            row.at - at.max(),
            row.at - at.min(),
        ]
        found = [
            *history.means()[row.Index, :, 0],
            history.sums[row.Index, 1, 0],
            history.counts[row.Index, 1],
            *history.totals[row.Index],
        ]
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize('dated', [True, False])
def test_a_second_hop_equals_a_brute_force_version(dated):
    tables = shop(1)
    data, events = read(tables), tables['events']
    far = (
        ['users', 'events', 'items', 'events']
        if dated
        else ['users', 'items', 'events']
    )
    means = history_of(
        data, tables, far, HalfLives((2.0,), carried=3.0)
    ).means()
    likes = pd.DataFrame(data['likes'].edge_index.T, columns=['user', 'item'])

    def of_item(item, time):
        past = events[(events['item'] == item) & (events['at'] <= time)]
        return decayed_mean(past['amount'], past['at'], rows=3)

    for row in tables['rows'][:25].itertuples():
        # A dated link asks at its own time, and an undated one at the row's.
        links = events if dated else likes.assign(at=row.at)
        links = links[(links['user'] == row.user) & (links['at'] <= row.at)]
        carried = pd.Series(
            map(of_item, links['item'], links['at']), links.index, float
        )
        expected = decayed_mean(carried, links['at'], rows=2)
        np.testing.assert_allclose(means[row.Index, 0, 0], expected, atol=1e-4)


def coin_flips(size=3000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {'id': range(size), 'user': rng.integers(size // 3, size=size)}
    )
    table['day'] = pd.Timestamp('2024') + pd.to_timedelta(table['id'], 'h')
    truth = pd.Series(rng.integers(2, size=size))
    table['previous'] = truth.groupby(table['user']).shift()
    table['y'] = truth.where(table['id'] < 0.75 * size)
    return table, truth


def test_coin_flips_score_a_half_though_no_time_is_declared():
    table, truth = coin_flips()
    options = {'target': 'y', 'link_by': ['user'], 'drop': ['user']}
    timeless = read_tables(table, time=False, **options)
    assert trainer([TREES]).fit(timeless).score_ > 0.65
    del timeless.timeless
    with pytest.raises(ValueError, match=r"look ahead.*time='day'"):
        trainer([TREES]).fit(timeless)
    model = trainer([TREES, 'linear']).fit(read_tables(table, **options))
    future = table['y'].isna()
    chance = model.predict_table().filter(like='probability').iloc[:, 1]
    assert abs(model.score_ - 0.5) < 0.07
    assert abs(roc_auc_score(truth[future], chance[future]) - 0.5) < 0.07
    assert model.score_source_ == 'the latest period'


def test_a_link_by_value_says_nothing_of_the_rows_to_come():
    table, _ = coin_flips(600)
    options = {
        'target': 'y',
        'link_by': ['user'],
        'drop': ['user'],
        'time': 'day',
    }
    model = trainer().fit(read_tables(table, **options))
    whole, early = (
        model.predict_table(
            read_tables(table[:end], like=model.table_options_)
        ).iloc[:200, -1]
        for end in (600, 200)
    )
    np.testing.assert_allclose(whole, early, atol=1e-5)
    assert model.predict_proba().isfinite().all()
    # A fit at any time has a node for each value that two rows have shared.
    graph = Dataset.of(read_tables(table, **options), use_time=True).typed
    for end in range(50, 600, 100):
        shared = (table['user'][:end].value_counts() > 1).sum()
        assert len(graph.until(graph.rows.times[end - 1])[1]) == end + shared


def chain(size=400, **more):
    """A node copies the label of the earlier node that it links to."""
    generator, nodes = torch.Generator().manual_seed(0), torch.arange(size)
    y = torch.randn(20, generator=generator)[nodes % 20]
    y += 0.1 * torch.randn(size, generator=generator)
    edges = torch.stack([nodes[:-20], nodes[20:]])
    x = torch.randn(size, 2, generator=generator)
    return Data(
        x, edges, y=y, train_mask=nodes < 300, **{'time': nodes} | more
    )


def test_the_latest_period_chooses_and_then_all_labels_train():
    data, spy = chain(known_at=10), Spy()
    model = trainer([['linear'], [spy]], n_jobs=1).fit(data)
    assert model.held_out_.nodes.tolist() == list(range(240, 300))
    # Those of times 231 to 239 became known after the period began.
    assert [len(each.labels) for each in spy.training_sets] == [231] * 3 + [
        300
    ] * 3
    assert model.score_ < 0.3 < model.score_without_graph_
    assert any('use_time=False' in note for note in model.notes_)


def test_predict_replays_the_labels_that_the_fit_never_read(tmp_path):
    data = chain()
    trainer().fit(data).save(tmp_path)
    model, test = StackedEnsemble.load(tmp_path), torch.arange(400) >= 330
    with pytest.warns(ShiftWarning, match='further ahead than the fit'):
        same(model.predict(data, known_mask=data.train_mask), model.predict())
    error = (model.predict(data) - data.y)[test].square().mean().sqrt()
    assert model.evaluate(data, test)['rmse'] == pytest.approx(float(error))
    assert error < 0.3
    assert (model.predict() - data.y)[
        test
    ].square().mean().sqrt() > 1.5 * error


def test_an_edge_is_visible_from_its_own_time():
    data = chain(edge_time=torch.arange(380) + 20)
    model = trainer().fit(data)
    data.edge_time[330] += 1
    moved = (
        model.predict(data)
        - model.predict(chain(edge_time=torch.arange(380) + 20))
    ).abs()
    assert moved[350] > 1e-3 and moved[:350].max() < 1e-6


@pytest.mark.parametrize('options', [{'use_time': False}, {'preset': 'paper'}])
@pytest.mark.filterwarnings(
    'ignore:.*labelled neighbours:bestow_pyg.ShiftWarning'
)
def test_time_can_be_ignored(options):
    data, plain = chain(), chain(time=None)
    first, second = (
        trainer(['linear'], **options).fit(x) for x in (data, plain)
    )
    assert torch.equal(first.predict(data), second.predict())


def test_a_backtest_scores_each_period_from_its_past():
    data, model = chain(), trainer()
    table = model.backtest(data, periods=2)
    assert table['period'].tolist() == [200, 300]
    assert table['rows'].tolist() == [100, 100]
    assert (table['score'] < table['score_without_graph'] / 3).all()
    assert table['coverage'].between(0.75, 1).all()
    last = model.fit(data).evaluate(data, ~data.train_mask)['rmse']
    assert table['score'].iloc[-1] == pytest.approx(last)
    with pytest.raises(ValueError, match='needs a time'):
        model.backtest(chain(time=None))
    with pytest.raises(ValueError, match='fewer periods'):
        model.backtest(chain(time=torch.arange(400) // 100))


def test_one_fit_can_score_every_period():
    data, model = chain(), trainer()
    table = model.backtest(data, periods=2, refit=False)
    early = torch.arange(400) < 200
    model.fit(data, train_mask=early, val_mask=torch.zeros_like(early))
    last = model.evaluate(data, torch.arange(400) >= 300)['rmse']
    assert table['score'].iloc[-1] == pytest.approx(last)


def test_importance_can_keep_the_other_rows_answers():
    data = chain()
    model, late = trainer().fit(data), ~data.train_mask
    whole, quick = (
        model.feature_importance(data, late, rerun_others=x).set_index(
            'column'
        )
        for x in (True, False)
    )
    assert quick.index[0] == whole.index[0]
    assert quick['importance'].iloc[0] == pytest.approx(
        whole['importance'].iloc[0], rel=0.3
    )


def test_a_backtest_takes_minus_one_for_no_class():
    data = chain()
    data.y = (data.y > 0).long().masked_fill(~data.train_mask, -1)
    table = trainer().backtest(data, periods=1)
    # The rows are scored as far ahead as the 100 unlabelled ones are.
    assert table['rows'].tolist() == [150] and table['score'][0] > 0.8


ZONES = ['2024-01-01T00:00', '2024-01-02T00:00Z'] * 200


@pytest.mark.parametrize(
    ('parts', 'message'),
    [
        ({'known_at': torch.arange(400) - 1}, "before their row's time"),
        ({'time': torch.zeros(400)}, 'a single period'),
        ({'known_at': 1000}, 'Shorten the horizon'),
        ({'time': ZONES}, 'but none in row'),
        (
            {'time': ZONES[:1] * 400, 'edge_time': ZONES[1:2] * 380},
            'order is unknown',
        ),
        ({'time': torch.arange(7)}, 'one time for each'),
        ({'time': None, 'known_at': 3}, 'known_at but no time'),
    ],
)
def test_bad_times_are_refused(parts, message):
    with pytest.raises(ValueError, match=message):
        trainer().fit(chain(**parts))


def test_only_later_rows_validate():
    data, rows = chain(), torch.arange(400)
    order = data.time.argsort().argsort()

    def fit(train, val):
        return trainer().fit(data, train_mask=train, val_mask=val)

    mixed = fit(rows % 2 == 0, rows % 2 == 1)
    assert mixed.score_source_ == 'the latest period'
    assert mixed.score_ == fit(rows >= 0, None).score_
    late = order >= 300
    few = late | (order % 50 == 0)
    assert fit(~few, few).score_ == fit(~late, late).score_
    data.test_mask = rows % 4 == 3
    assert (
        fit(rows % 2 == 0, rows % 4 == 1).score_source_ == 'validation nodes'
    )


def test_what_would_look_ahead_is_warned_of():
    data = chain()
    with pytest.warns(UserWarning, match='kriging.*see the future'):
        trainer(['linear', 'kriging']).fit(data)
    data.table = pd.DataFrame({'paid': 3 * data.y + data.x[:, 0] / 20})
    with pytest.warns(UserWarning, match=r"'paid'.*known_later"):
        trainer().fit(data)
