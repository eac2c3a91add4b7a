import os
from functools import partial

import numpy as np
import pandas as pd
import pytest

from benchmarks import histories, timed
from benchmarks.peers import boosting, synthesis
from benchmarks.peers.synthesis import synthesise
from bestow_pyg import Table, read_database
from tests import miniatures


def habits(replays=True, size=1800):
    """Each user repeats one outcome. Those of the test period are new."""
    visits = pd.DataFrame({'id': range(size)})
    is_late = visits['id'] >= size * 0.7
    visits['user'] = visits['id'] // 6 + 1000
    visits['day'] = pd.Timestamp('2024') + pd.to_timedelta(visits['id'], 'D')
    users = pd.DataFrame({'user': visits['user'].unique()[::-1]})
    users['age'] = users['user'] - 980
    habit = np.random.default_rng(0).integers(2, size=len(users))
    visits['buys'] = habit[visits['user'] - 1000]
    visits['split'] = np.where(visits['id'] < size / 2, 'train', 'val')
    visits.loc[is_late, 'split'] = 'test'
    tables = {
        'users': Table(users, key='user'),
        'visits': Table(
            visits,
            key='id',
            time='day',
            links={'user': 'users'},
            known_at='2D',
        ),
    }
    read = partial(read_database, tables, target='buys', split='split')
    return timed.Case(tables, 'visits', 'buys', 'roc_auc', replays, read)


def test_only_a_rolling_task_replays_the_test_labels(monkeypatch, tmp_path):
    miniatures.shrink_presets(monkeypatch, learners=('linear',))
    monkeypatch.setattr(boosting, 'LEAVES', (4,))
    tasks = {
        'rolling': habits,
        'frozen': partial(habits, False),
        'coins': partial(timed.coin_flips, True, 1500),
    }
    monkeypatch.setattr(timed, 'TASKS', tasks)
    table = timed.main(f'--methods default lightgbm --out {tmp_path}'.split())
    scores = table.set_index(['task', 'method'])['test']
    assert scores['rolling', 'default'] > 0.85
    assert scores.drop(('rolling', 'default')).max() < 0.7


def test_the_joined_table_has_the_parents_columns_and_no_label():
    task = habits(replays=False).for_peers()
    joined = task.joined()
    assert joined['user.age'].tolist() == [20 + n // 6 for n in range(1800)]
    assert set(joined) == {'user.age', 'user._row', '_hour', '_weekday'}
    labels = task.frames['visits'].columns['buys']
    assert labels.isna().tolist() == [False] * 1260 + [True] * 540


def test_our_histories_cover_the_test_rows_and_their_earlier_labels():
    case = habits()
    columns = np.hstack(
        [
            block.values.reshape(1800, -1)
            for block in histories.build(case.read())
        ]
    )
    scores = [case.score('test', x) for x in np.nan_to_num(columns).T]
    assert 0.85 < max(scores) < 1


@pytest.fixture
def python():
    if not (found := os.environ.get('BESTOW_FEATURETOOLS_PYTHON')):
        pytest.skip('set BESTOW_FEATURETOOLS_PYTHON to one with featuretools')
    return found


def test_featuretools_sees_each_label_from_when_it_is_known(python):
    case = habits(size=24)
    columns = synthesise(case.for_peers(), python).columns
    visits = case.tables['visits'].source
    expected = visits.groupby('user')['buys'].shift(2)
    np.testing.assert_array_equal(columns['users.MEAN(visits.buys)'], expected)


def test_approximate_counts_only_the_past_over_two_links(python, monkeypatch):
    monkeypatch.setattr(synthesis, 'MAX_CUTOFFS', 12)
    task = habits(size=24).for_peers()
    links = task.frames['visits'].links
    links['host'] = links['user']
    found = synthesise(task, python)
    assert found.note == 'approximate=4 days'
    times = task.frames['visits'].times['_time']
    first = times.groupby(links['user'][1]).transform('min')
    expected = ((times.dt.floor('4D') - first).dt.days + 1).clip(0)
    counts = found.columns['users[user].COUNT(visits[user])']
    np.testing.assert_array_equal(counts, expected)


def test_featuretools_needs_its_python(capsys):
    with pytest.raises(SystemExit):
        timed.main([])
    assert '--featuretools-python' in capsys.readouterr().err
