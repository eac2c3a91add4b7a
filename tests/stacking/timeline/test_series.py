"""Rows that are series keep their own levels and seasons."""

import numpy as np
import pandas as pd
import pytest

from bestow_pyg import (
    Predictor,
    StackedEnsemble,
    Table,
    read_database,
    read_tables,
)
from bestow_pyg.data.sizes import override_sizes
from bestow_pyg.tables import describe_schema
from tests.toys import trainer

pytestmark = pytest.mark.filterwarnings(
    'ignore::bestow_pyg.tables.TableWarning', 'ignore::bestow_pyg.ShiftWarning'
)
SHOPS, ITEMS, MONTHS, AHEAD = 4, 6, 48, 4


def sales():
    """Each item has a season, and sells 40% more when it is on offer."""
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product(
        map(range, (MONTHS, SHOPS, ITEMS)), names=['month', 'shop', 'item']
    ).to_frame(index=False)
    rows['date'] = pd.date_range('2020', periods=MONTHS, freq='MS')[rows.month]
    rows['offer'] = rng.random(len(rows)) < 0.2
    levels = rng.lognormal(4, 1, (SHOPS, ITEMS))[rows['shop'], rows['item']]
    seasons = rng.lognormal(0, 0.3, (ITEMS, 12))[rows['item'], rows.month % 12]
    rows['mean'] = levels * seasons * (1 + 0.4 * rows['offer'])
    rows['y'] = rows['mean'] * rng.normal(1, 0.03, len(rows))
    is_unborn = (rows['shop'] == 0) & (rows['month'] < 8 * rows['item'])
    rows = rows[~is_unborn & (rng.random(len(rows)) > 0.03)]
    return rows.reset_index(drop=True).rename_axis('id').reset_index()


ROWS = sales()
ASKED = (ROWS['month'] >= MONTHS - AHEAD).to_numpy()
GIVEN = ROWS.drop(columns=['month', 'mean']).assign(y=ROWS['y'].mask(ASKED))


def as_database(rows, like=None):
    tables = {
        'sales': rows,
        'shops': pd.DataFrame({'shop': range(SHOPS)}),
        'items': pd.DataFrame({'item': range(ITEMS)}),
    }
    if like:
        return read_database(tables, like=like)
    links = {'shop': 'shops', 'item': 'items'}
    tables['sales'] = Table(rows, key='id', time='date', links=links)
    return read_database(tables, table='sales', target='y')


def as_table(rows, like=None):
    if like:
        return read_tables(rows, like=like)
    return read_tables(rows, target='y', time='date')


def as_lone_table(rows, like=None):
    """Nothing says which columns name a series."""
    tables = {'sales': rows.drop(columns='id')}
    if like:
        return read_database(tables, like=like)
    return read_database(tables, target='y')


@pytest.fixture(scope='module', params=[as_database, as_table, as_lone_table])
def fitted(request, tmp_path_factory):
    """A table is taken for a large one, which has fewer learners."""
    read, folder = request.param, tmp_path_factory.mktemp('model')
    with override_sizes(
        many_dated_labels=10**6 if read is as_database else 100
    ):
        trainer(metric='mae').fit(read(GIVEN)).save(folder)
    model = StackedEnsemble.load(folder)
    return model, lambda rows: read(rows, model.table_options_)


def answers(table):
    return table[['prediction', 'lower', 'upper']].to_numpy()[: len(ROWS)]


def last_year():
    earlier = ROWS.assign(month=ROWS['month'] + 12)
    keys = ['shop', 'item', 'month']
    return ROWS[keys].merge(earlier, how='left', on=keys)['y']


def test_it_beats_last_year_by_far_and_says_so(fitted):
    model, read = fitted
    table = model.predict_table()
    errors = np.abs(answers(table)[:, 0] - ROWS['y'])[ASKED]
    assert errors.mean() < 0.7 * (last_year() - ROWS['y'])[ASKED].abs().mean()
    assert model.score_ == pytest.approx(errors.mean(), rel=0.4)
    assert next(iter(model.baselines_)).startswith('last season')
    assert model.score_ < 0.8 * model.baselines_['last season']
    again = model.predict_table(read(GIVEN))
    np.testing.assert_allclose(answers(again), answers(table), rtol=1e-4)


def test_the_last_season_is_the_same_month_a_year_earlier():
    model = trainer(['linear'], metric='mae')
    periods = model.backtest(as_table(ROWS[GIVEN.columns]), periods=1)
    scored = ROWS[-periods['rows'].item() :]
    previous = ROWS.groupby(['shop', 'item'])['y'].shift()
    expected = last_year().fillna(previous)[scored.index]
    is_new = expected.isna()
    assert is_new.sum() <= 3
    errors = (expected - scored['y']).abs()
    assert periods['last season'].item() == pytest.approx(errors.mean(), 0.05)


@pytest.mark.parametrize('month', [14, 41])
def test_no_row_sees_its_own_label_or_the_future(fitted, month):
    model, read = fitted
    rng, later = np.random.default_rng(1), ROWS['month'] > month
    other = GIVEN.assign(
        y=GIVEN['y'].mask(ROWS['month'] >= month, GIVEN['y'] * 3 + 1),
        offer=GIVEN['offer'] ^ later,
    )
    other = other[~later | (rng.random(len(other)) < 0.8)]
    before, after = (
        answers(model.predict_table(read(rows))) for rows in (GIVEN, other)
    )
    early = (~later).sum()
    np.testing.assert_allclose(after[:early], before[:early], rtol=1e-4)
    assert after[early : len(other), 0].mean() > 1.2 * before[early:, 0].mean()


@pytest.mark.parametrize('averaged', [10, 10**6])
def test_a_predictor_agrees_as_labels_come_and_change(fitted, sizes, averaged):
    sizes(events_to_average=averaged)
    model, read = fitted
    early = ROWS['month'] < 38
    predictor = Predictor(model, read(GIVEN[early]))

    def check(rows):
        asked = rows['y'].isna().to_numpy()
        expected = answers(model.predict_table(read(rows)))[asked]
        # The second call reads the means that the first one kept.
        for _ in range(2):
            found = predictor.predict(rows[asked].drop(columns='y'))
            np.testing.assert_allclose(answers(found), expected, rtol=2e-3)

    # One series is new, and has no label yet.
    check(GIVEN.assign(y=GIVEN['y'].where(early)))
    predictor.update(GIVEN[~early & ~ASKED])
    check(GIVEN)
    revised = ROWS['month'].isin([33, 43]) & (ROWS['item'] < 3)
    rows = GIVEN.assign(y=GIVEN['y'] * (1 + revised))
    predictor.update(rows[revised])
    check(rows)


def test_a_predictor_follows_the_series_of_a_new_shop():
    model = trainer().fit(as_lone_table(GIVEN))
    old, like = GIVEN['shop'] < 3, model.table_options_
    rows = GIVEN.drop(columns='id')
    predictor = Predictor(model, as_lone_table(GIVEN[old], like))
    predictor.update(rows[~old & ~ASKED])
    found = predictor.predict(rows[~old & ASKED].drop(columns='y'))
    expected = model.predict_table()['prediction'][~old & ASKED]
    np.testing.assert_allclose(found['prediction'], expected, rtol=2e-3)


@pytest.mark.parametrize('read', [as_table, as_lone_table])
def test_a_series_may_be_named_by_three_columns(read):
    rows = GIVEN.assign(region=GIVEN['shop'] // 2, shop=GIVEN['shop'] % 2)
    model = trainer(metric='mae').fit(read(rows))
    errors = np.abs(model.predict_table()['prediction'] - ROWS['y'])[ASKED]
    assert errors.mean() < 0.7 * (last_year() - ROWS['y'])[ASKED].abs().mean()


def test_a_schema_file_keeps_the_links_of_the_series(tmp_path):
    tables, path = (
        {'sales': GIVEN.drop(columns='id')},
        tmp_path / 'schema.toml',
    )
    path.write_text(describe_schema(tables))
    data = read_database(tables, target='y', schema=path)
    assert data['shop values'].num_nodes == SHOPS
    assert data['item values'].num_nodes == ITEMS


def test_an_offer_is_among_the_reasons(fitted):
    model, read = fitted
    row = int(ROWS[ASKED & ROWS['offer'] & (ROWS['shop'] > 0)].index[0])
    reasons = model.explain(read(GIVEN), [row], top=50)
    gain = reasons.set_index('cause').loc['offer', 'contribution']
    assert gain == pytest.approx(ROWS['mean'][row] * 0.4 / 1.4, rel=0.6)


def test_too_few_months_to_validate_on_still_keep_their_season():
    months = np.arange(42)
    y = 100 + months + 30 * np.cos(months * np.pi / 6)
    dates = pd.date_range('2020', periods=42, freq='ME')
    rows = pd.DataFrame({'y': np.where(months < 36, y, np.nan), 'date': dates})
    with pytest.warns(UserWarning, match='none can be spared'):
        model = trainer().fit(read_tables(rows, target='y', time='date'))
    # Last year's values are 12 too low.
    assert (
        model.baselines_['last season, shifted']
        < model.baselines_['last season']
    )
    assert np.abs(model.predict_table()['prediction'] - y)[36:].mean() < 12


def test_series_that_are_mostly_zero_get_their_median():
    rates = np.where(ROWS['item'] < 4, 0.25, 1.3)
    counts = np.random.default_rng(0).poisson(rates)
    rows = GIVEN.assign(y=np.where(ASKED, np.nan, counts))
    data = read_tables(rows, target='y', time='date', task='regression')
    table = trainer(metric='mae').fit(data).predict_table()
    errors = np.abs(table['prediction'] - (rates > 1))[ASKED]
    # Their means are 0.25 and 0.3 away.
    assert errors.median() < 0.1


def test_one_daily_series_needs_no_links():
    days = np.arange(150)
    mean = 100 + 0.5 * days + np.array([0, 5, 3, 8, 25, 40, -30])[days % 7]
    y = np.where(days < 136, np.random.default_rng(0).normal(mean), np.nan)
    rows = pd.DataFrame({'y': y, 'date': pd.date_range('2024', periods=150)})
    model = trainer().fit(read_tables(rows, target='y', time='date'))
    errors = model.predict_table()['prediction'] - mean
    # Last week's values are 3.5 and 7 too low.
    assert errors[136:].abs().mean() < 2.5
