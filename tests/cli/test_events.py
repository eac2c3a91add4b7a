"""The commands on dated tables, and the labels that they make of events."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bestow_pyg import EventLabels, StackedEnsemble
from bestow_pyg.cli.sources import read_for_fit, read_like
from bestow_pyg.datasets import generate_shop
from tests.cli.running import BARE, QUICK, bestow, succeed

CHURN = '--events orders --by customer_id --horizon 60D --how none'
SHOP = generate_shop(60)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(tables, folder='db', **options):
    Path(folder).mkdir()
    for name, table in tables.items():
        table.to_csv(f'{folder}/{name}.csv', index=False, **options)


def ask(how, value=None, by='customer_id', horizon='60D', **flags):
    labels = EventLabels(
        'Orders', by=by, horizon=horizon, how=how, value=value
    )
    return read_for_fit({'nodes': 'db', **flags}, labels=labels)


@pytest.mark.parametrize(
    ('how', 'value', 'summary'),
    [
        ('none', None, lambda amounts: amounts.empty),
        ('any', None, lambda amounts: not amounts.empty),
        ('count', None, len),
        ('sum', 'Amount', pd.Series.sum),
        ('max', 'amount', pd.Series.max),
    ],
)
def test_labels_summarise_the_next_events(how, value, summary):
    write(SHOP, sep=';', decimal=',', date_format='%d.%m.%Y %H:%M:%S')
    read, orders = ask(how, value), SHOP['orders']
    customers = read.data['labels', 'customer_id', 'customers'].edge_index[1]
    starts = pd.to_datetime(read.rows.time.numpy(), unit='s')
    assert read.rows.task == (
        'binary' if how in ('any', 'none') else 'regression'
    )
    is_latest = starts == orders['ordered_at'].max()
    assert read.ids.index.tolist() == np.flatnonzero(is_latest).tolist()
    assert not read.rows.train_mask[is_latest].any()
    for row in np.flatnonzero(~is_latest)[::9]:
        own = orders[orders['customer_id'] == int(customers[row]) + 1]
        days = (own['ordered_at'] - starts[row]) / pd.Timedelta('1D')
        expected = summary(own['amount'][(days > 0) & (days <= 60)])
        assert float(read.rows.y[row]) == pytest.approx(
            float(expected), nan_ok=True
        )


@pytest.mark.parametrize(
    ('spell', 'horizon', 'seconds'),
    [
        (lambda t: t.dt.tz_localize('Asia/Tokyo'), '60D', 60 * 86_400),
        (lambda t: t.dt.date, '8 weeks', 56 * 86_400),
        (lambda t: (t - t.min()).dt.days, '60', 60),
    ],
)
def test_times_may_be_zoned_or_days_or_numbers(spell, horizon, seconds):
    orders = SHOP['orders']
    write({'orders': orders.assign(ordered_at=spell(orders['ordered_at']))})
    read = ask('any', horizon=horizon, time='ordered_at')
    assert (read.rows.known_at - read.rows.time == seconds).all()
    assert read.rows.time.max() == read.data['orders'].time.max()


def test_a_label_waits_for_a_value_that_is_known_later():
    write(SHOP)
    rows = ask('sum', 'amount', known_later=['amount'], known_at='9D').rows
    assert (rows.known_at - rows.time == 69 * 86_400).all()
    assert rows.known_at[rows.train_mask].max() <= rows.time.max()


@pytest.mark.parametrize('names', [list(SHOP), ['orders', 'tickets']])
def test_predict_answers_as_of_a_later_source(names):
    tables = {name: SHOP[name] for name in names}
    orders = tables['orders']
    end = orders['ordered_at'][orders['ordered_at'] < '2025-04-01'].max()
    earlier = {
        name: table[(table.select_dtypes('datetime') <= end).all(axis=1)]
        for name, table in tables.items()
    }
    write(earlier, 'earlier')
    write(tables, 'later')
    succeed(f'fit earlier {CHURN} {BARE}')
    succeed('predict run earlier --out again.csv')
    succeed('predict run later')
    fitted = pd.read_csv('run/predictions.csv')
    pd.testing.assert_frame_equal(pd.read_csv('again.csv'), fitted, atol=1e-5)
    assert {*fitted['as_of']} == {str(end)}

    table = pd.read_csv('predictions.csv', index_col='customer_id')
    last = orders.groupby('customer_id')['ordered_at'].max()
    assert sorted(table.index) == last.index.tolist()
    assert {*table['as_of']} == {str(last.max())}
    has_left = last < last.max() - pd.Timedelta('60D')
    chances = table['probability_1'].groupby(has_left).mean()
    assert chances[True] > chances[False] + 0.2


def test_a_later_file_of_events_may_have_another_name():
    write({'orders': SHOP['orders'], 'june': SHOP['orders'][:-50]})
    first = read_for_fit(
        {'nodes': 'db/orders.csv'},
        labels=EventLabels('orders', by='customer_id', horizon='60D'),
    )
    later = read_like({'nodes': 'db/june.csv'}, first.data.table_options)
    assert {*later.ids['as_of']} == {SHOP['orders']['ordered_at'].iloc[-51]}


@pytest.mark.parametrize(
    ('flags', 'status', 'message'),
    [
        ('', 2, '--target NAME, or --events'),
        ('--target age --horizon 3D', 2, '--horizon needs --events'),
        ('--events orders --by customer_id', 2, 'needs --by and --horizon'),
        (f'{CHURN} --target age', 2, 'leave out --target'),
        (f'{CHURN} --no-use-time', 2, 'leave out --no-use-time'),
        (f'{CHURN} --how median', 2, "got 'median'"),
        (f'{CHURN} --how sum', 2, 'needs --value'),
        (f'{CHURN} --horizon 900D', 1, 'longer than the data'),
        (f'{CHURN} --events sales', 1, "the table 'sales', but"),
        (f'{CHURN} --events products', 1, 'Name it with --time'),
        ('--events orders --by order_id --horizon 9D', 1, 'key of orders'),
    ],
)
def test_a_bad_question_is_named(flags, status, message):
    write(SHOP)
    result = bestow('fit', 'db', *flags.split())
    assert result[0] == status and message in result[2]


@pytest.fixture
def payments():
    """An amount follows its card's earlier ones. Its fee is known later."""
    rng = np.random.default_rng(0)
    card = rng.integers(0, 12, 240)
    amount = 10 * rng.normal(size=12)[card] + rng.normal(size=240)
    nodes = pd.DataFrame(
        {
            'id': range(240),
            'paid': pd.date_range('2024-01-01', periods=240),
            'card': card,
            'hour': rng.integers(0, 24, 240),
            'fee': amount / 10,
            'amount': np.where(np.arange(240) < 220, amount, np.nan),
        }
    )
    nodes.to_csv('nodes.csv', index=False)
    edges = nodes.assign(to=nodes.groupby('card')['id'].shift()).dropna(
        subset='to'
    )
    edges = edges.astype({'to': int}).rename(columns={'id': 'from'})
    edges[['from', 'to', 'paid', 'hour']].to_csv('edges.csv', index=False)
    return amount


DATED = (
    'fit nodes.csv edges.csv --target amount --drop card --time paid '
    '--known-at 1D --known-later fee --edge-time paid --edge-features hour'
)


def test_a_dated_table_is_backtested(payments):
    out, _ = succeed(f'{DATED} {QUICK} --backtest 2')
    succeed('predict run nodes.csv edges.csv')
    table = pd.read_csv('predictions.csv')
    assert (table['prediction'] - payments)[220:].abs().mean() < 4
    # The periods share out the later half of the 220 labelled days.
    periods = [('2024-04-20', '55'), ('2024-06-14', '55')]
    assert re.findall(r'(2024-\S+) +(\d+)', out) == periods
    page = Path('run/report.html').read_text('utf-8')
    assert re.findall(r'<section[^>]* id="(\w+)"', page) == [
        *('score', 'gain', 'backtest', 'scatter', 'importance'),
        *('columns', 'leaderboard', 'choices'),
    ]
    assert 'the latest period' in page and 'edges.hour' in page


def test_the_default_backtest_needs_time_to_spare(payments, monkeypatch):
    succeed(f'{DATED} {QUICK} --no-importance --out once')
    assert 'is of one fit, on' in Path('once/report.html').read_text('utf-8')
    monkeypatch.setattr('bestow_pyg.cli.backtesting.MAX_DEFAULT_SECONDS', 0)
    _, err = succeed(f'{DATED} {QUICK} --no-importance')
    assert 'pass --backtest 3' in err
    assert 'id="backtest"' not in Path('run/report.html').read_text('utf-8')


def test_time_can_be_ignored(payments):
    _, err = succeed(f'{DATED} {QUICK} --no-use-time --backtest 2')
    assert StackedEnsemble.load('run').score_source_ != 'the latest period'
    assert 'Warning: No backtest was run' in err
    succeed('predict run nodes.csv edges.csv')


def test_the_shop_demo_prints_the_command_that_repeats_it():
    out, err = succeed('demo shop --customers 60')
    assert 'generated' in out and not err
    assert float(re.search(r'ROC AUC +([\d.]+)', out)[1]) > 0.85
    page = Path('shop/report.html').read_text('utf-8')
    assert 'Predicting no orders in the next 30D' in page
    assert 'orders in the last 90 days' in page and 'id="backtest"' in page
    command = re.search(r'bestow (fit .*\\\n.*)', out)[1].replace('\\', '')
    succeed(f'{command} --no-importance --backtest 0')
    pd.testing.assert_frame_equal(
        pd.read_csv('run/predictions.csv'), pd.read_csv('shop/predictions.csv')
    )
